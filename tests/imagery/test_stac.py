import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np
import pystac
import pytest
from shapely.geometry import box, mapping, shape

from rskg.core.errors import InputError
from rskg.imagery import stac
from rskg.imagery.rasters import Raster
from rskg.imagery.rendering import Rendering
from rskg.imagery.stac import StacSearch, is_stac, stac_scenes
from rskg.mapping import Layout, make_map
from rskg.mapping.inputs import make_plan
from rskg.mapping.pixels.survey import survey_rasters

COG = "image/tiff; application=geotiff; profile=cloud-optimized"
AREA = box(14.99, 36.14, 15.01, 36.15)
ELSEWHERE = box(20, 40, 21, 41)
# With this stretch, a pixel value of 300 is shown as 30.
STRETCH = (0, 2550)
VALUES = {"B02": 200, "B03": 300, "B04": 400, "B05": 500, "B06": 600, "B08": 800, "B11": 1100}


class Handler(BaseHTTPRequestHandler):
    """A STAC API with pages of two items, and a folder's files by range."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        url, site = urlsplit(self.path), self.server
        query = dict(parse_qsl(url.query))
        site.requests.append((url.path, query))
        if url.path == "/slow.json":
            site.finished.wait(10)
        elif url.path == "/api":
            self.send_json({"type": "Catalog", "links": [{"rel": "search", "href": f"{site.url}/api/search"}]})
        elif url.path == "/api/search":
            self.send_page(url.path, query, query.get("collections"))
        elif match := re.fullmatch(r"/api/collections/(\w+)/items", url.path):
            self.send_page(url.path, query, match[1])
        elif re.fullmatch(r"/api/collections/\w+", url.path):
            self.send_json({"type": "Collection", "links": [{"rel": "items", "href": f"{site.url}{url.path}/items"}]})
        elif (file := site.folder / url.path[1:]).is_file():
            self.send_range(file.read_bytes())
        else:
            self.send(404, b"No such thing")

    do_HEAD = do_GET

    def send_page(self, path, query, collections):
        area = box(*map(float, query["bbox"].split(",")))
        items = [item for item in self.server.items if shape(item["geometry"]).intersects(area)]
        items = [item for item in items if not collections or item["collection"] in collections.split(",")]
        start = int(query.get("token", 0))
        following = start + self.server.step
        link = {"rel": "next", "href": f"{self.server.url}{path}?{urlencode(query | {'token': following})}"}
        self.send_json(collection_of(*items[start : start + 2]) | {"links": [link] if following < len(items) else []})

    def send_json(self, document):
        self.send(200, json.dumps(document).encode())

    def send_range(self, content):
        if not (match := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")):
            return self.send(200, content)
        first, last = int(match[1]), min(int(match[2]), len(content) - 1)
        self.send(206, content[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(content)}"})

    def send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Accept-Ranges": "bytes", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)


@pytest.fixture
def site(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.folder = f"http://127.0.0.1:{server.server_port}", tmp_path
        server.items, server.requests, server.step, server.finished = [], [], 2, threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


@pytest.fixture
def files(write_raster):
    for name, value in VALUES.items():
        write_raster(f"{name}.tif", np.full((1, 32, 32), value, np.uint16), driver="COG")
    write_raster("SCL.tif", np.full((1, 32, 32), 4, np.uint8), driver="COG")
    write_raster("TCI.tif", flat(11, 22, 33), driver="COG")
    write_raster("naip.tif", flat(10, 20, 30, 40), driver="COG")


@pytest.fixture
def save(tmp_path):
    def write(document, name="item.json"):
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    return write


def flat(*values):
    return np.tile(np.array(values, np.uint8)[:, None, None], (1, 32, 32))


def item(assets, name="one", *, collection="s2", date="2023-07-01", cloud=None, place=AREA, properties=None):
    cover = {} if cloud is None else {"eo:cloud_cover": cloud}
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "collection": collection,
        "geometry": mapping(place),
        "bbox": place.bounds,
        "properties": {"datetime": f"{date}T10:00:00Z", **cover, **(properties or {})},
        "links": [],
        "assets": assets,
    }


def collection_of(*items):
    return {"type": "FeatureCollection", "features": items}


def asset(href, roles=("data",), **fields):
    return {"href": href, "type": COG, "roles": list(roles), **fields}


def band(href, name, common_name, **raster):
    return asset(href) | {"eo:bands": [{"name": name, "common_name": common_name}], "raster:bands": [raster]}


def earth_search(base="."):
    """The assets that must not be chosen come first."""
    colours = {"eo:bands": [{"name": colour, "common_name": colour} for colour in ("red", "green", "blue")]}
    keys = {"blue": "B02", "green": "B03", "red": "B04", "rededge1": "B05", "rededge2": "B06", "nir": "B08"}
    bands = {
        key: band(f"{base}/{name}.tif", key, key.rstrip("12"), scale=0.0001, offset=-0.1) for key, name in keys.items()
    }
    bands["scl"] = asset(f"{base}/SCL.tif")
    copies = {f"{key}-jp2": one | {"href": f"{base}/{key}.jp2", "type": "image/jp2"} for key, one in bands.items()}
    return {
        "thumbnail": asset(f"{base}/thumbnail.tif", ["thumbnail"], **colours),
        "granule_metadata": {"href": f"{base}/metadata.xml", "type": "application/xml", "roles": ["metadata"]},
        "visual": asset(f"{base}/TCI.tif", ["visual"], **colours),
        **copies,
        **bands,
    }


def only_scene(source, bands=None):
    (scene,) = stac_scenes(source, Rendering.parse(bands, STRETCH))
    return scene


def colour(scene):
    with Raster(scene) as raster:
        return raster.read().rgb[5, 5].tolist()


def names(source, search=None, area=AREA):
    return [scene.name for scene in stac_scenes(source, Rendering(), search, area)]


@pytest.mark.parametrize(
    ("path", "alone", "with_search"),
    [
        ("/a/item.json", True, True),
        ("/a/items.GeoJSON?key=1", True, True),
        ("/v1/collections/s2", True, True),
        ("/v1/collections/s2/items/one", True, True),
        ("/v1/search/", True, True),
        ("/v1", False, True),
        ("", False, True),
        ("/collections/s2/items/one/B04.TIF?key=a.json", False, False),
    ],
)
def test_a_url_is_known_by_its_path(site, path, alone, with_search):
    assert is_stac(site.url + path) is alone
    assert is_stac(site.url + path, StacSearch()) is alone
    assert is_stac(site.url + path, StacSearch(cloud_cover=0)) is with_search
    assert site.requests == []


def test_a_file_is_known_by_its_content(save, tmp_path):
    one = item({})
    assert is_stac(save(one))
    assert is_stac(str(save(collection_of(one), "items.geojson")))
    assert is_stac(pystac.Item.from_dict(one))
    assert is_stac(pystac.ItemCollection([]))
    assert not is_stac(save(collection_of({"type": "Feature", "geometry": mapping(AREA)}), "parcels.geojson"))
    assert not is_stac(save(["stac_version"]))
    assert not is_stac(tmp_path / "missing.json")
    assert not is_stac(np.zeros((4, 4, 3)))


def test_the_stac_libraries_are_imported_only_when_needed():
    program = "import sys, rskg.imagery.stac as s; s.is_stac('a.tif'); print({'pystac'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.usefixtures("files")
class TestAssets:
    def test_only_the_three_colours_are_opened(self, site, save):
        save(item(earth_search(site.url)))
        scene = only_scene(f"{site.url}/item.json")
        assert scene.parts == tuple(f"{site.url}/{name}.tif" for name in ("B04", "B03", "B02"))
        assert scene.product.band_names == ("red", "green", "blue")
        assert scene.product.identifier == "one"
        assert scene.product.clouds == (f"{site.url}/SCL.tif", "scl")
        assert colour(scene) == [40, 30, 20]
        opened = {path for path, _ in site.requests} - {"/item.json", "/SCL.tif"}
        assert opened == {"/B02.tif", "/B03.tif", "/B04.tif"}

    def test_local_assets_are_found_beside_their_item(self, save, tmp_path):
        scene = only_scene(save(item(earth_search())))
        assert scene.parts == (tmp_path / "B04.tif", tmp_path / "B03.tif", tmp_path / "B02.tif")
        assert scene.product.clouds == (tmp_path / "SCL.tif", "scl")
        assert not scene.any_format
        assert colour(scene) == [40, 30, 20]

    @pytest.mark.parametrize(
        ("bands", "expected", "parts"),
        [
            ("nir,red,green", [80, 40, 30], 3),
            ("B08,b4,B03", [80, 40, 30], 3),
            ("8,4,3", [80, 40, 30], 3),
            ("rededge2,rededge1,red", [60, 50, 40], 3),
            ("nir,red,red", [80, 40, 40], 2),
            ("nir", [80, 80, 80], 1),
        ],
    )
    def test_bands_are_chosen_by_any_of_their_names(self, save, bands, expected, parts):
        scene = only_scene(save(item(earth_search())), bands)
        assert len(scene.parts) == parts
        assert colour(scene) == expected

    def test_a_missing_band_lists_the_others(self, save):
        with pytest.raises(InputError, match=r"swir22,nir,red. Choose with --bands from: blue, green, red, rededge1"):
            only_scene(save(item(earth_search())), "swir22,nir,red")

    @pytest.mark.parametrize(("applied", "offset"), [(True, 0), (False, -0.1), (None, -0.1)])
    def test_an_offset_is_not_applied_twice(self, save, applied, offset):
        one = item(earth_search(), properties={"earthsearch:boa_offset_applied": applied})
        assert only_scene(save(one)).product.reflectance == (0.0001, offset)

    @pytest.mark.parametrize(("baseline", "offset"), [("03.01", 0), ("05.09", -0.1)])
    def test_numbered_keys_are_known_by_the_sensor(self, save, baseline, offset):
        assets = {name: asset(f"{name}.tif") for name in (*VALUES, "SCL")}
        one = item(assets, "S2B_MSIL2A_20230701T095029_R079_T33SWA", properties={"s2:processing_baseline": baseline})
        scene = only_scene(save(one))
        assert scene.product.reflectance == (0.0001, offset)
        assert colour(scene) == [40, 30, 20]
        assert colour(only_scene(save(one), "swir16,B08,red")) == [110, 80, 40]

    def test_landsat(self, save, tmp_path):
        keys = {"blue": "B02", "green": "B03", "red": "B04", "nir08": "B05"}
        assets = {
            key: band(f"{name}.tif", f"OLI_B{name[-1]}", key, scale=2.75e-5, offset=-0.2) for key, name in keys.items()
        }
        assets["lwir11"] = band("B11.tif", "TIRS_B10", "lwir11", scale=0.0034, offset=149)
        assets["qa_pixel"] = asset("SCL.tif", ["metadata", "cloud"])
        path = save(item(assets, "LC09_L2SP_188035_20230701_02_T1"))
        scene = only_scene(path, "nir,4,green")
        assert colour(scene) == [50, 40, 30]
        assert scene.product.band_names == ("nir", "red", "green")
        assert scene.product.reflectance == (2.75e-5, -0.2)
        assert scene.product.clouds == (tmp_path / "SCL.tif", "qa_pixel")
        assert only_scene(path, "lwir11").product.reflectance is None

    def test_stac_1_1_and_the_finest_copy_of_a_band(self, save):
        def described(href, common_name, gsd):
            return asset(href, gsd=gsd, bands=[{"eo:common_name": common_name}]) | {"raster:scale": 0.0002}

        assets = {
            "c_20m": described("B11.tif", "red", 20),
            "a_10m": described("B02.tif", "blue", 10),
            "b_10m": described("B03.tif", "green", 10),
            "c_10m": described("B04.tif", "red", 10),
        }
        scene = only_scene(save(item(assets)))
        assert scene.product.reflectance == (0.0002, 0)
        assert colour(scene) == [40, 30, 20]

    @pytest.mark.parametrize(
        ("order", "bands", "expected"),
        [
            ("red green blue nir", None, [10, 20, 30]),
            ("blue green red nir", None, [30, 20, 10]),
            ("red green blue nir", "nir,red,green", [40, 10, 20]),
            ("red green blue nir", "4,1,2", [40, 10, 20]),
            ("", "4,1,2", [40, 10, 20]),
        ],
    )
    def test_one_asset_with_several_bands(self, site, save, order, bands, expected):
        described = {"eo:bands": [{"common_name": name} for name in order.split()]}
        save(item({"image": asset("naip.tif", **described), "preview": asset("TCI.tif", ["overview"])}))
        (scene,) = stac_scenes(f"{site.url}/item.json", Rendering.parse(bands))
        assert scene.parts == (f"{site.url}/naip.tif",)
        assert colour(scene) == expected

    def test_the_visual_asset_is_the_fallback_or_a_choice(self, save):
        assets = earth_search()
        (chosen,) = stac_scenes(save(item(assets)), Rendering.parse("visual"))
        del assets["red"], assets["red-jp2"]
        (fallback,) = stac_scenes(save(item(assets)), Rendering())
        assert colour(chosen) == colour(fallback) == [11, 22, 33]
        assert fallback.product.reflectance is None

    def test_the_user_chooses_between_images_that_are_not_described(self, save):
        path = save(item({"before": asset("naip.tif"), "after": asset("TCI.tif")}))
        with pytest.raises(InputError, match="Choose with --bands from: before, after"):
            stac_scenes(path, Rendering())
        assert colour(stac_scenes(path, Rendering.parse("after"))[0]) == [11, 22, 33]

    def test_a_thumbnail_is_never_used(self, save):
        with pytest.raises(InputError, match=r"has no image that rskg reads.*Its assets are: thumbnail"):
            only_scene(save(item({"thumbnail": asset("TCI.tif", [])})))

    @pytest.mark.parametrize(("key", "kind"), [("Fmask", "fmask"), ("ortho_udm2", "udm2"), ("SCL_20m", "scl")])
    def test_cloud_masks(self, save, tmp_path, key, kind):
        scene = only_scene(save(item({key: asset("SCL.tif"), "image": asset("TCI.tif")})))
        assert scene.parts == (tmp_path / "TCI.tif",)
        assert scene.product.clouds == (tmp_path / "SCL.tif", kind)

    def test_pystac_objects(self, site, save):
        local = pystac.Item.from_file(save(item(earth_search())))
        remote = pystac.Item.from_file(f"{site.url}/item.json")
        assert colour(only_scene(local)) == [40, 30, 20]
        assert only_scene(pystac.ItemCollection([remote])).parts[0] == f"{site.url}/B04.tif"

    def test_an_item_that_was_downloaded_without_its_assets(self, site, save):
        one = item({"image": asset("gone/TCI.tif")})
        with pytest.raises(InputError, match="there is no such file"):
            only_scene(save(one))
        one["links"] = [{"rel": "self", "href": f"{site.url}/item.json"}]
        assert only_scene(save(one)).parts == (f"{site.url}/gone/TCI.tif",)

    @pytest.mark.parametrize("key", ["image", "scl"])
    @pytest.mark.parametrize("href", ["file://{folder}/TCI.tif", "/vsizip/{folder}/a.zip/TCI.tif"])
    def test_a_server_cannot_name_local_files(self, site, save, tmp_path, key, href):
        save(item({"image": asset("TCI.tif"), key: asset(href.format(folder=tmp_path))}))
        with pytest.raises(InputError, match=f"its asset '{key}'.* a URL"):
            only_scene(f"{site.url}/item.json")

    def test_a_path_from_a_server_stays_on_the_server(self, site, save, tmp_path):
        one = item({"image": asset(str(tmp_path / "TCI.tif"))})
        one["links"] = [{"rel": "self", "href": (tmp_path / "item.json").as_uri()}]
        save(one)
        assert only_scene(f"{site.url}/item.json").parts == (f"{site.url}{tmp_path}/TCI.tif",)


@pytest.fixture
def catalog(site):
    assets = earth_search(site.url)
    site.items = [
        item(assets, "unknown", date="2023-06-01"),
        item(assets, "cloudy", date="2023-07-15", cloud=80),
        item(assets, "hazy", date="2023-08-31", cloud=20),
        item(assets, "far", cloud=0, place=ELSEWHERE),
        item(assets, "landsat", collection="landsat", cloud=5),
        item(assets, "clear", date="2023-09-01", cloud=1),
    ]
    return site


@pytest.mark.parametrize("path", ["/api", "/api/search", "/api/collections/s2", "/api/collections/s2/items"])
def test_a_search_takes_every_page_and_puts_the_least_cloudy_first(catalog, path):
    assert names(catalog.url + path, StacSearch("s2")) == ["clear", "hazy", "cloudy", "unknown"]
    assert catalog.requests[-1][1]["token"] == "2"


@pytest.mark.usefixtures("files")
def test_the_pixels_of_a_search(catalog):
    scenes = stac_scenes(f"{catalog.url}/api", Rendering(stretch=STRETCH), StacSearch(cloud_cover=1), AREA)
    assert colour(scenes[0]) == [40, 30, 20]


def test_the_server_is_given_the_filters(catalog):
    names(f"{catalog.url}/api/search?key=1", StacSearch(["s2", "landsat"], "2023-06/2023-08-31"))
    assert catalog.requests[0][1] == {
        "key": "1",
        "bbox": "14.99,36.14,15.01,36.15",
        "collections": "s2,landsat",
        "datetime": "2023-06-01T00:00:00Z/2023-08-31T23:59:59.999999Z",
        "limit": "100",
    }


@pytest.mark.parametrize("kind", ["api", "file", "static", "object"])
@pytest.mark.parametrize(
    ("search", "expected"),
    [
        (StacSearch("landsat, other"), "landsat"),
        (StacSearch(cloud_cover=20), "clear landsat hazy unknown"),
        (StacSearch("s2", "2023-06-01/2023-08-31"), "hazy cloudy unknown"),
        (StacSearch(dates="2023-07"), "landsat cloudy"),
        (StacSearch(dates="2023-08-31T11:00:00+02:00/.."), "clear hazy"),
        (StacSearch("s2", "2023", 1), "clear unknown"),
    ],
)
def test_filters(catalog, save, kind, search, expected):
    path = save(collection_of(*catalog.items))
    sources = {
        "api": f"{catalog.url}/api",
        "file": path,
        "static": f"{catalog.url}/item.json",
        "object": pystac.ItemCollection.from_file(str(path)),
    }
    assert names(sources[kind], search) == expected.split()


def test_an_item_may_cover_a_period(site, save):
    period = {"datetime": None, "start_datetime": "2023-01-01T00:00:00Z", "end_datetime": "2023-12-31T00:00:00Z"}
    assert names(save(item(earth_search(site.url), properties=period)), StacSearch(dates="2023-05-05")) == ["one"]


def test_items_are_taken_once_and_named_apart(site):
    assets = earth_search(site.url)
    site.items, site.step = [item(assets), item(assets, "two"), item(assets, collection="other")], 1
    assert names(f"{site.url}/api") == ["s2/one", "two", "other/one"]


@pytest.mark.parametrize("path", ["/api", "/api/search", "/api/collections/s2"])
def test_a_search_needs_an_area(catalog, path):
    with pytest.raises(InputError, match="needs an area"):
        names(catalog.url + path, area=None)


def test_nothing_matches(catalog):
    with pytest.raises(InputError, match=r"no item that matches the area 14.99,36.14,15.01,36.15; the dates 2019\."):
        names(f"{catalog.url}/api", StacSearch(dates="2019"))


def test_too_many_items(catalog, monkeypatch):
    monkeypatch.setattr(stac, "MOST_ITEMS", 4)
    assert len(names(f"{catalog.url}/api", StacSearch("s2"))) == 4
    with pytest.raises(InputError, match="more than 4 items, which is the limit"):
        names(f"{catalog.url}/api")


def test_pages_that_never_end(catalog, monkeypatch):
    monkeypatch.setattr(stac, "MOST_LISTED", 10)
    catalog.step = 0
    with pytest.raises(InputError, match="lists more than 10 items"):
        names(f"{catalog.url}/api")


@pytest.mark.parametrize("dates", ["June", "2023-13", "2023-08/2023-06", "2021/2022/2023", "2023-02-30"])
def test_bad_dates(dates):
    with pytest.raises(InputError, match="such as 2023-06-01/2023-08-31"):
        StacSearch(dates=dates)


@pytest.mark.parametrize("cover", [-1, 101, float("nan")])
def test_bad_cloud_cover(cover):
    with pytest.raises(InputError, match="from 0 to 100"):
        StacSearch(cloud_cover=cover)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<html>", "isn't valid STAC"),
        ("[1]", "isn't valid STAC"),
        ('{"type": "Feature", "id": "a"}', "lacks the field 'assets'"),
        ('{"type": "Feature", "id": "a", "assets": {"red": 1}}', "isn't valid STAC"),
        ('{"type": "FeatureCollection", "features": []}', "holds no items"),
        ('{"type": "Catalog", "links": []}', "can't be searched"),
        ('{"type": "Catalog", "links": [{"rel": "search", "href": "file:///search"}]}', "can't be searched"),
    ],
)
def test_bad_answers(site, tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content)
    with pytest.raises(InputError, match=message):
        names(f"{site.url}/bad.json", area=None)


def test_an_error_gives_the_status_and_hides_the_query(site):
    with pytest.raises(InputError, match=r"missing.json answered with HTTP 404 \(No such thing\)"):
        names(f"{site.url}/missing.json?key=secret")


def test_a_server_that_does_not_answer(site, monkeypatch):
    monkeypatch.setattr(stac, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(InputError, match=r"didn't answer within 0\.1 s"):
        names(f"{site.url}/slow.json")


@pytest.mark.usefixtures("files")
class TestPixelMaps:
    @staticmethod
    def survey(source, bands=None):
        return survey_rasters(make_plan(source, Layout(bands=bands), for_pixels=True).areas)

    @pytest.mark.parametrize("bands", [None, "nir,red,green"])
    def test_every_band_of_reflected_light_is_read(self, site, save, bands):
        assets = earth_search(site.url) | {
            "swir16": band(f"{site.url}/B11.tif", "swir16", "swir16", scale=0.0001, offset=-0.1),
            "lwir11": band(f"{site.url}/heat.tif", "ST_B10", "lwir11", scale=0.003),
            "aot": asset(f"{site.url}/AOT.tif"),
        }
        save(item(assets, properties={"earthsearch:boa_offset_applied": True}))
        survey = self.survey(f"{site.url}/item.json", bands)
        with survey.tiles.open(0) as raster:
            found = dict(zip(survey.bands, 1e4 * raster.read(spectra=True).spectra[5, 5], strict=True))
        names = ["blue", "green", "red", "rededge", "rededge2", "nir", "swir16"]
        assert found == pytest.approx(dict(zip(names, VALUES.values(), strict=True)))

    def test_a_tile_map_opens_only_the_colours(self, site, save):
        save(item(earth_search(site.url)))
        make_plan(f"{site.url}/item.json", Layout(32))
        assert "/B08.tif" not in {path for path, _ in site.requests}

    def test_a_band_that_was_not_downloaded_is_left_out(self, save, tmp_path):
        (tmp_path / "B05.tif").unlink()
        assert self.survey(save(item(earth_search()))).bands == ["red", "green", "blue", "nir", "rededge"]

    def test_a_band_that_the_server_lacks_leaves_the_colours(self, site, save, tmp_path):
        (tmp_path / "B05.tif").unlink()
        plan = make_plan(save(item(earth_search(site.url))), Layout(), for_pixels=True)
        assert len(plan.areas.scenes[0].parts) == 3
        assert "another can't be read" in plan.notes[0]

    def test_an_item_on_a_server_is_mapped(self, site, save, tiny_encoders, monkeypatch):
        monkeypatch.setenv("RSKG_DETAIL_ENCODER", str(tiny_encoders["dinov2"]))
        save(item(earth_search(site.url)))
        result = make_map(f"{site.url}/item.json", [], "water,forest", encoder=tiny_encoders["siglip"])
        assert result.tiles == 32**2
        assert any("uses the bands red, green, blue, nir" in note for note in result.notes)


def test_a_search_is_mapped_from_its_least_cloudy_item(site, write_raster, tiny_student, tmp_path):
    for name, cloud, shade in (("beach", 15, (230, 200, 120)), ("forest", 2, (20, 110, 30))):
        assets = {}
        for key, value in zip(("red", "green", "blue"), shade, strict=True):
            pixels = np.random.default_rng(value).normal(value, 12, (1, 64, 64)).clip(1, 255) * 10
            write_raster(f"{name}/{key}.tif", pixels.astype(np.uint16), driver="COG")
            assets[key] = band(f"{site.url}/{name}/{key}.tif", key, key)
        site.items.append(item(assets, name, cloud=cloud))
    layout = Layout(32, stretch=STRETCH, area=AREA.bounds, search=StacSearch("s2", "2023-07", 20))

    result = make_map(f"{site.url}/api", tmp_path / "map.gpkg", model=tiny_student, layout=layout)

    areas = {one.label: one.square_metres for one in result.classes if one.count}
    assert areas == pytest.approx({"forest": 128**2}, rel=0.005)
