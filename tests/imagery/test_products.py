"""Products as providers deliver them: each gives one scene, in the colours of its reflectance."""

import io
import json
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pyproj
import pytest
import rasterio.shutil
from fastapi.testclient import TestClient
from hypothesis import given, strategies as st
from PIL import Image
from rasterio import Affine
from rasterio.windows import Window

from rskg.api.app import create_app
from rskg.api.live import LiveModels
from rskg.core import ImageError, InputError, limits
from rskg.imagery import ImageBytes, Rendering, read_image
from rskg.imagery.bands import Band, choose_bands, with_roles
from rskg.imagery.folders import expand_sources, gather_classes
from rskg.imagery.rasters import Raster
from rskg.mapping.sources import find_scenes

REFLECTANCE = np.random.default_rng(0).uniform(0.02, 0.28, (3, 32, 48))
COLOURS = 255 * ((REFLECTANCE - 0.005) / 0.295) ** 0.6
SAFE = "S2B_MSIL2A_20240312T101629_N0510_R065_T32TQM_20240312T141234.SAFE"
LANDSAT = "LC09_L2SP_191031_20240310_20240311_02_T1"
HLS = "HLS.L30.T32TQM.2024070T095000.v2.0"
PLANET = "20240312_094512_33_24b5"
CLOUD = np.zeros((1, 32, 48), np.uint8)
CLOUD[:, :8] = 1


@pytest.fixture
def write(write_raster, tmp_path):
    def write(name, pixels, metres=10, **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        options |= {"driver": "JP2OpenJPEG", "QUALITY": 100, "REVERSIBLE": True} if name.endswith("jp2") else {}
        pixels = pixels.reshape(-1, *pixels.shape[-2:])
        return write_raster(name, pixels, transform=Affine(metres, 0, 5e5, 0, -metres, 4e6), **options)

    return write


def counts(scale=1e-4, offset=0.0, dtype=np.uint16):
    return np.rint((REFLECTANCE - offset) / scale).astype(dtype)


def safe(write, root):
    images = f"{SAFE}/GRANULE/L2A_T32TQM_A036600_20240312T101900/IMG_DATA"
    for band, plane in zip(("B04", "B03", "B02"), counts(offset=-0.1), strict=True):
        write(f"{images}/R10m/T32TQM_20240312T101629_{band}_10m.jp2", plane)
        write(f"{images}/R20m/T32TQM_20240312T101629_{band}_20m.jp2", plane[::2, ::2], 20)
        write(f"{images}/../QI_DATA/MSK_DETFOO_{band}.jp2", CLOUD + 2)
    write(f"{images}/R20m/T32TQM_20240312T101629_SCL_20m.jp2", 4 + 5 * CLOUD[:, ::2, ::2], 20)
    write(f"{images}/R10m/T32TQM_20240312T101629_TCI_10m.jp2", COLOURS.astype(np.uint8))
    Image.new("RGB", (60, 20), "blue").save(root / SAFE / "banner.png")
    return root / SAFE


def landsat(write, root):
    for band, plane in zip("432", counts(2.75e-5, -0.2), strict=True):
        write(f"in/{LANDSAT}_SR_B{band}.TIF", plane)
    write(f"in/{LANDSAT}_QA_PIXEL.TIF", 21_824 + 16 * CLOUD.astype(np.uint16))
    write(f"in/{LANDSAT}_ST_B10.TIF", counts()[0])
    Image.new("RGB", (60, 60)).save(root / f"in/{LANDSAT}_thumb_small.jpeg")
    return root / "in"


def hls(write, root):
    for band, plane in zip(("B04", "B03", "B02", "SZA"), [*counts(dtype=np.int16), counts()[0]], strict=True):
        write(f"in/{HLS}.{band}.tif", plane)
    write(f"in/{HLS}.Fmask.tif", 64 + 2 * CLOUD)
    return root / "in"


def earth_search(write, root):
    for name, plane in zip(("red", "green", "blue", "AOT"), [*counts(), counts()[0]], strict=True):
        write(f"S2B_32TQM_20240312_0_L2A/{name}.tif", plane)
    write("S2B_32TQM_20240312_0_L2A/SCL.tif", 4 - CLOUD)
    Image.new("RGB", (60, 60)).save(root / "S2B_32TQM_20240312_0_L2A/thumbnail.jpg")
    return root / "S2B_32TQM_20240312_0_L2A"


def planet(write, root):
    write(f"in/{PLANET}_3B_AnalyticMS_SR_clip.tif", counts()[[2, 1, 0, 0]])
    write(f"in/{PLANET}_3B_udm2_clip.tif", CLOUD * (np.arange(8) == 5)[:, None, None])
    return root / "in"


@pytest.mark.parametrize("form", ["folder", "zip", "tar", "gztar", "upload"])
@pytest.mark.parametrize("product", [safe, landsat, hls, earth_search, planet])
def test_a_product_is_one_scene_without_its_clouds(product, form, write, tmp_path):
    source = folder = product(write, tmp_path)
    if form != "folder":
        source = shutil.make_archive(tmp_path / "download", form.replace("upload", "zip"), tmp_path, folder.name)
    if form == "upload":
        source = ImageBytes("download.zip", (tmp_path / "download.zip").read_bytes())
    before = sorted(tmp_path.iterdir())
    (scene,) = expand_sources(source)
    with Raster(scene) as raster:
        patch = raster.read()
    np.testing.assert_allclose(patch.rgb.transpose(2, 0, 1), COLOURS, atol=1)
    np.testing.assert_array_equal(patch.valid, CLOUD[0] == 0)
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize("product", [safe, landsat])
def test_classify_map_and_the_service_read_a_product_alike(product, write, rskg, tiny_student, tiny_encoders, tmp_path):
    archive = Path(shutil.make_archive(tmp_path / "download", "zip", tmp_path, product(write, tmp_path).name))
    classified = rskg("classify", archive, "--model", tiny_student, "--json").json
    mapped = rskg("map", archive, "--model", tiny_student, "--out", tmp_path / "map.csv", "--json").json
    live = LiveModels(models=[tiny_student], encoder=str(tiny_encoders["siglip"]))
    client = TestClient(create_app(live), base_url="http://127.0.0.1")
    (served,) = client.post("/v1/classify", files={"image": (archive.name, archive.read_bytes())}).json()["results"]
    assert served["predictions"] == classified["predictions"]
    assert list(mapped["renderings"].values()) == [classified["rendering"]]
    assert sum(row["square_metres"] for row in mapped["classes"]) == pytest.approx(24 * 48 * 10**2)


def test_three_band_urls_are_one_scene(write, tmp_path):
    class Ranges(SimpleHTTPRequestHandler):
        def do_GET(self):
            content = (tmp_path / self.path[1:].partition("?")[0]).read_bytes()
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            part = content[first : last + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            self.wfile.write(part)

    earth_search(write, tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Ranges, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        folder = f"http://127.0.0.1:{server.server_port}/S2B_32TQM_20240312_0_L2A"
        (scene,) = find_scenes([f"{folder}/{band}.tif?key={band}" for band in ("blue", "green", "red")], Rendering())
        with Raster(scene) as raster:
            np.testing.assert_allclose(raster.read().rgb.transpose(2, 0, 1), COLOURS, atol=1)
        server.shutdown()


def test_a_stac_item_goes_through_both_commands(write, rskg, tiny_student, tmp_path):
    folder = earth_search(write, tmp_path)
    assets = {band: {"href": f"{band}.tif", "eo:bands": [{"common_name": band}]} for band in ("red", "green", "blue")}
    item = {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": "one",
        "geometry": None,
        "properties": {},
        "assets": assets,
    }
    (path := folder / "item.json").write_text(json.dumps(item))
    assert (
        rskg("classify", path, "--model", tiny_student, "--json", "--preview", tmp_path / "seen").json["image"] == "one"
    )
    assert rskg("map", path, "--model", tiny_student, "--out", tmp_path / "map.csv", "--json").json["tiles"] == 2


def test_the_metadatas_offset_outranks_the_name(write, tmp_path):
    xml = '<BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE><BOA_ADD_OFFSET band_id="3">-500</BOA_ADD_OFFSET>'
    (safe(write, tmp_path) / "MTD_MSIL2A.xml").write_text(xml)
    for source in (tmp_path / SAFE, shutil.make_archive(tmp_path / "download", "zip", tmp_path, SAFE)):
        assert next(expand_sources(source)).product.reflectance == pytest.approx((1e-4, -0.05))


def test_a_chip_looks_the_same_alone_as_in_its_scene(write):
    images = []
    for name, pixels in (("scene.tif", counts(offset=-0.1)), ("chip.tif", counts(offset=-0.1)[:, :4, :4])):
        with rasterio.open(path := write(name, pixels), "r+") as file:
            file.scales, file.offsets = [1e-4] * 3, [-0.1] * 3
        images.append(np.asarray(read_image(path)))
    np.testing.assert_array_equal(images[0][:4, :4], images[1])
    stretched = read_image(next(expand_sources(path, Rendering.parse(None, "0,0.5"))))
    np.testing.assert_allclose(stretched, 510 * REFLECTANCE[:, :4, :4].transpose(1, 2, 0), atol=1)


def test_chips_that_were_cut_from_a_product_all_stay(write_raster, tmp_path):
    for chip in range(3):
        for band, plane in zip("432", counts(2.75e-5, -0.2), strict=True):
            write_raster(
                f"{LANDSAT}_B{band}_chip{chip}.tif", plane[None], transform=Affine(30, 0, 9e3 * chip, 0, -30, 0)
            )
    assert [len(scene.parts) for scene in expand_sources(tmp_path)] == [3, 3, 3]


@pytest.mark.parametrize("pattern", ["{}_field.tif", "2024_{}_corrected.TIF", "red_river_{}.tif", "Sentinel-2/{}.tiff"])
def test_the_band_may_stand_anywhere_in_the_name(write, tmp_path, pattern):
    for band, plane in zip(("B4", "B3", "B2"), COLOURS.astype(np.uint8), strict=True):
        write(pattern.format(band), plane, metres=1)
    (scene,) = expand_sources(tmp_path, Rendering.parse(None if "Sentinel" in pattern else "4,3,2"))
    np.testing.assert_array_equal(read_image(scene), COLOURS.astype(np.uint8).transpose(1, 2, 0))


def test_a_files_own_band_name_outranks_its_file_name(write, tmp_path):
    for band, colour, plane in zip("234", ("red", "green", "blue"), COLOURS.astype(np.uint8), strict=True):
        write(f"LC08_B{band}.tif", plane, metres=1, descriptions=[colour])
    (scene,) = expand_sources(tmp_path)
    np.testing.assert_array_equal(read_image(scene), COLOURS.astype(np.uint8).transpose(1, 2, 0))


def named_bands(names, path=""):
    return with_roles([Band(0, number, name, "undefined") for number, name in enumerate(names, 1)], path)


@pytest.mark.parametrize(
    ("names", "path", "wanted"),
    [
        ("B2 B3 B4 B8 B8A B11", "", [6, 4, 3]),
        ("SR_B4 SR_B5 SR_B6", "landsat_9/a.tif", [3, 2, 1]),
        ("B3 B4 B5", "sentinel2/LT05_a.tif", [3, 2, 1]),
        ("green_i red nir08 SWIR1", "", [4, 3, 2]),
    ],
)
def test_infrared_is_known_by_role(names, path, wanted):
    assert [b.number for b in choose_bands(named_bands(names.split(), path), ["swir16", "nir", "red"], "")] == wanted


@given(
    st.lists(st.sampled_from(["B1", "B2", "B3", "B4", "B5", "VV", "VH", "nir", "red"]), min_size=2, unique=True)
    | st.integers(2, 14).map(lambda count: [""] * count)
)
def test_the_advice_in_an_error_works_on_that_file(names):
    bands = named_bands(names)
    try:
        choose_bands(bands, (), "a.tif")
    except ImageError as error:
        choices = [text.split()[0].rstrip(".") for text in str(error).split("--bands ")[1:]]
        assert choices
        for choice in choices:
            assert len(choose_bands(bands, Rendering.parse(choice).bands, "a.tif")) in (1, 3)


def test_netcdf_variables_are_bands(write, tmp_path):
    rasterio.shutil.copy(write("a.tif", counts()), tmp_path / "cube.nc", driver="netCDF")
    (scene,) = expand_sources(tmp_path / "cube.nc", Rendering.parse("Band3,Band2,Band1", "0,2550"))
    np.testing.assert_allclose(read_image(scene), (1000 * REFLECTANCE[::-1]).clip(max=255).transpose(1, 2, 0), atol=1)


def test_a_world_file_takes_its_coordinate_system_from_the_prj(tmp_path):
    Image.new("RGB", (40, 20), "green").save(tmp_path / "a.png")
    (tmp_path / "a.pgw").write_text("2\n0\n0\n-2\n400001\n299999\n")
    (tmp_path / "a.prj").write_text(pyproj.CRS(27700).to_wkt("WKT1_ESRI"))
    with Raster(next(expand_sources(tmp_path))) as raster:
        assert (pyproj.CRS(raster.crs).to_epsg(), raster.transform @ (0, 0)) == (27700, (400_000, 300_000))


def test_a_cut_off_archive_and_one_that_unpacks_too_large_are_refused(monkeypatch):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.tif", bytes(10_000))
    with pytest.raises(InputError, match="Download it again"):
        list(expand_sources(ImageBytes("a.zip", content.getvalue()[:-30])))
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 9_999)
    with pytest.raises(InputError, match="uploaded archive"):
        list(expand_sources(ImageBytes("a.zip", content.getvalue())))


def test_classes_in_unknown_units_share_one_scaling(write, tmp_path):
    for name, factor in (("dark", 0.3), ("pale", 1)):
        write(f"{name}/a.tif", (factor * counts()).astype(np.uint16))
    dark, pale = (read_image(scenes[0]) for scenes in gather_classes(tmp_path).values())
    assert dark.info == pale.info
    assert 20 < np.mean(dark) < 0.6 * np.mean(pale)


@pytest.mark.parametrize(("metres", "is_cleared"), [(30, True), (0.5, False)])
def test_haze_is_taken_off_a_satellites_counts_and_not_off_an_aerial_photo(write, metres, is_cleared):
    hazy = (100 * REFLECTANCE + np.array([12, 20, 55])[:, None, None]).astype(np.uint8)
    seen = np.asarray(read_image(write("a.tif", hazy, metres))).transpose(2, 0, 1)
    assert np.array_equal(seen, hazy) != is_cleared
    assert (np.ptp(seen.mean(axis=(1, 2))) < 8) == is_cleared


def test_open_water_is_not_taken_for_haze(write):
    sea = (np.array([10, 50, 90])[:, None, None] + REFLECTANCE * np.array([10, 60, 80])[:, None, None]).astype(np.uint8)
    np.testing.assert_array_equal(read_image(write("a.tif", sea)), sea.transpose(1, 2, 0))


@pytest.mark.parametrize(("stretch", "colour"), [("0,0.3", "white"), ("20000,30000", "black")])
def test_a_stretch_that_blanks_the_image_is_refused(write, stretch, colour):
    with pytest.raises(ImageError, match=f"all {colour} with that stretch.* to 27"):
        read_image(next(expand_sources(write("a.tif", counts()), Rendering.parse(None, stretch))))


def test_a_collar_is_no_data_but_a_white_roof_is(write):
    pixels = COLOURS.astype(np.uint8).repeat(50, axis=2)
    pixels[:, :, :300], pixels[:, :, -200:], pixels[:, 10:20, 1000:1100] = 255, 0, 255
    with Raster(next(expand_sources(write("a.tif", pixels, metres=1)))) as raster:
        valid = np.hstack([raster.valid_pixels(Window(left, 0, 600, 32)) for left in range(0, 2400, 600)])
    np.testing.assert_array_equal(
        valid, np.broadcast_to((np.arange(2400) >= 300) & (np.arange(2400) < 2200), (32, 2400))
    )
