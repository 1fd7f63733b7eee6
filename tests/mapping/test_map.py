import csv
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import geopandas
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from hypothesis import given, strategies as st
from PIL import Image
from rasterio import Affine

from rskg.classifiers import StudentClassifier, ZeroShotClassifier
from rskg.core import InputError
from rskg.mapping import Layout, journal, make_map
from rskg.mapping.grid import Axis

NAMES = ["beach", "desert", "forest", "harbor"]
COLOURS = np.array([(230, 200, 120), (220, 90, 30), (20, 110, 30), (20, 40, 160)])
PATTERN = np.array([[0, 1, 2], [3, 2, 0]])


def mosaic(pattern=PATTERN, side=32):
    pixels = COLOURS[pattern].repeat(side, axis=0).repeat(side, axis=1).transpose(2, 0, 1)
    return (pixels + np.random.default_rng(0).normal(0, 12, pixels.shape)).clip(1, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def student(tiny_student):
    return StudentClassifier(tiny_student).prepare()


@pytest.fixture
def zero_shot(tiny_dans, tiny_encoders, monkeypatch):
    monkeypatch.setenv("RSKG_SMALL_ENCODER", str(tiny_encoders["dinov2"]))
    return ZeroShotClassifier(model=tiny_dans["siglip"]).prepare(NAMES, method="dan")


def classes(path):
    with rasterio.open(path) as file:
        return file.read(1)


@given(st.integers(1, 300), st.integers(1, 80), st.integers(1, 80))
def test_cells_cover_each_pixel_once_and_lie_in_their_windows(length, tile, stride):
    axis = Axis(length, tile, min(stride, tile))
    assert axis.edges[0] == 0 and axis.edges[-1] == length and (np.diff(axis.edges) > 0).all()
    for position in range(len(axis)):
        start, size = axis.window(position)
        assert 0 <= start <= axis.edges[position] < axis.edges[position + 1] <= start + size <= length
        assert size == min(tile, length)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", Affine(2, 0, 5e5, 0, -2, 4e6)),
        ("EPSG:32633", Affine.translation(5e5, 4e6) @ Affine.rotation(30) @ Affine.scale(1, -3)),
        ("EPSG:4326", Affine(1e-4, 0, 10, 0, -1e-4, 60)),
        ("EPSG:3857", Affine(2, 0, 1e6, 0, 2, 8e6)),
        ("EPSG:2263", Affine(3, 0, 1e6, 0, -3, 2e5)),
    ],
)
def test_every_format_puts_each_label_on_its_ground(write_raster, student, tmp_path, crs, transform):
    paths = [tmp_path / f"map.{suffix}" for suffix in ("geojson", "gpkg", "parquet", "tif", "png", "csv")]
    raster = write_raster("in.tif", mosaic(), crs=crs, transform=transform)
    assert make_map(raster, paths, student, layout=Layout(tile=32)).tiles == 6
    for path in paths[:3]:
        frame = geopandas.read_parquet(path) if path.suffix == ".parquet" else geopandas.read_file(path)
        assert frame.crs == (4326 if path.suffix == ".geojson" else crs)
        for tile in frame.to_crs(crs).itertuples():
            assert tile.label == NAMES[PATTERN[tile.row, tile.col]] and 0.5 < tile.score <= 1
            assert ~transform * tile.geometry.centroid.coords[0] == pytest.approx(
                (32 * tile.col + 16, 32 * tile.row + 16), abs=0.01
            )
    with rasterio.open(paths[3]) as file:
        assert (file.crs, file.transform, file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"]) == (crs, transform, "COG")
        assert json.loads(file.tags()["labels"]) == NAMES and file.colormap(1)[0] != file.colormap(1)[1]
        assert "black 0" in file.tags()["rendering"]
        np.testing.assert_array_equal(file.read(1), PATTERN.repeat(32, axis=0).repeat(32, axis=1))
    beach = geopandas.read_file(paths[0]).query("label == 'beach'").geometry
    wanted = sum(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(shape)[0] for shape in beach)
    rows = {row["label"]: row for row in csv.DictReader(paths[5].read_text().splitlines())}
    assert float(rows["beach"]["square_metres"]) == pytest.approx(wanted, rel=0.002)
    assert Image.open(paths[4]).width > 600


@pytest.mark.parametrize("layout", [Layout(32), Layout("64m", "20 m"), Layout(1000), Layout(600, 300)])
def test_every_valid_pixel_is_covered_and_nodata_stays(write_raster, student, tmp_path, layout):
    pixels = mosaic(side=32 if layout.tile != 600 else 400)[:, :-7, :-29].copy()
    pixels[:, :40, :50] = pixels[:, :, -3:] = 0
    pixels[:, 5, 5] = 99
    result = make_map(write_raster("in.tif", pixels, nodata=0), tmp_path / "map.tif", student, layout=layout)
    np.testing.assert_array_equal(classes(tmp_path / "map.tif") != 255, pixels.any(axis=0))
    assert sum(c.square_metres for c in result.classes) == pytest.approx(4 * pixels.any(axis=0).sum())


def test_parcels_keep_their_attributes_in_any_crs(rskg, write_raster, tiny_student, tmp_path):
    # At 1 m, each parcel is large enough to be seen without its neighbours.
    raster = write_raster("in.tif", mosaic(side=64), transform=Affine(1, 0, 5e5, 0, -1, 4e6))
    corner = shapely.Polygon([(0, 0), (120, 0), (120, -8), (60, -8), (60, -60), (0, -60)]).intersection(
        shapely.box(0, -60, 62, 0)
    )
    shapes = [shapely.box(9000, 0, 9010, 10), corner, None, shapely.MultiPolygon([shapely.box(70, -120, 120, -70)])]
    frame = geopandas.GeoDataFrame({"Label": list("abcd"), "n": [1, None, 3, 4]}, geometry=shapes, crs=32633)
    frame = frame.set_geometry(frame.translate(5e5, 4e6))
    frame.to_crs(4326).to_file(tmp_path / "p.geojson")
    frame.to_crs(3857).to_parquet(tmp_path / "p.parquet")
    frame.to_crs(3035).to_file(tmp_path / "p.gpkg")
    for name in ("p.geojson", "p.parquet", "p.gpkg"):
        outcome = rskg(
            "map",
            raster,
            "--polygons",
            tmp_path / name,
            "--model",
            tiny_student,
            "--out",
            tmp_path / "o.gpkg",
            "--json",
        )
        assert (outcome.json["tiles"], outcome.json["without_data"]) == (2, 2)
        found = geopandas.read_file(tmp_path / "o.gpkg")
        assert list(found.rskg_label.fillna("")) == ["", "beach", "", "forest"] and list(found.Label) == list("abcd")
        assert list(found.coverage) == [0, 1, 0, 1] and list(found.n.isna()) == [False, True, False, False]
        assert found.to_crs(32633).geometry[1].hausdorff_distance(frame.geometry[1]) < 0.01


def test_a_folder_gives_one_layer_or_a_file_a_raster(write_raster, student, tmp_path):
    write_raster("in/north.tif", mosaic())
    write_raster("in/south.tif", mosaic(PATTERN[:1]), crs="EPSG:32634")
    for _ in range(2):  # the second run finds the first one's maps in the folder
        result = make_map(
            tmp_path / "in",
            [tmp_path / "in/m.tif", tmp_path / "in/m.png", tmp_path / "m.gpkg"],
            student,
            layout=Layout(32),
        )
        assert result.tiles == 9 and classes(tmp_path / "in/m_south.tif").shape == (32, 96)
    assert geopandas.read_file(tmp_path / "m.gpkg").raster.nunique() == 2


def test_a_cog_is_read_from_a_url(write_raster, student, tmp_path):
    class Ranges(SimpleHTTPRequestHandler):
        def do_GET(self):
            content = (tmp_path / "in.tif").read_bytes()
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            part = content[first : last + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            self.wfile.write(part)

    write_raster("in.tif", mosaic(), driver="COG")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Ranges, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        make_map(f"http://127.0.0.1:{server.server_port}/in.tif", tmp_path / "map.tif", student, layout=Layout(32))
        server.shutdown()
    np.testing.assert_array_equal(classes(tmp_path / "map.tif")[::32, ::32], PATTERN)


@pytest.mark.parametrize("collection", [False, True])
def test_the_fast_map_is_the_exact_one_with_fewer_calls(write_raster, zero_shot, tmp_path, collection):
    pattern = np.random.default_rng(0).choice(4, (25, 30), p=[0.5, 0.3, 0.19, 0.01])
    raster = write_raster("in.tif", mosaic(pattern))
    fast, exact = (
        make_map(raster, tmp_path / f"{e}.tif", zero_shot, layout=Layout(32), exact=e, collection=collection)
        for e in (False, True)
    )
    assert fast.by_large_model < 300 and exact.by_large_model == 750
    np.testing.assert_array_equal(classes(tmp_path / "True.tif")[::32, ::32], pattern)
    np.testing.assert_array_equal(classes(tmp_path / "False.tif"), classes(tmp_path / "True.tif"))


def test_classify_shares_the_fast_path(zero_shot):
    pattern = np.random.default_rng(0).integers(4, size=(400, 1))
    results = list(zero_shot.classify([*np.split(mosaic(pattern), 400, axis=1), np.zeros(0)], fast=True))
    assert [result.label for result in results[:-1]] == [NAMES[n] for n in pattern[:, 0]]
    assert {result.method for result in results[:-1]} == {"dan", "small"} and isinstance(results[-1], InputError)


@pytest.mark.parametrize("exact", [True, False])
def test_a_map_says_none_of_these_as_classify_does(write_raster, tiny_dans, zero_shot, tmp_path, exact):
    task = ZeroShotClassifier(model=tiny_dans["siglip"]).prepare("beach,forest", method="dan")
    pixels = mosaic(np.random.default_rng(0).integers(4, size=(400, 1)))
    result = make_map(write_raster("in.tif", pixels), tmp_path / "m.gpkg", task, layout=Layout(32), exact=exact)
    wanted = [one.none_score for one in task.classify(np.split(pixels, 400, axis=1))]
    found = geopandas.read_file(tmp_path / "m.gpkg").none_score
    assert np.abs(found - wanted).mean() < (0.001 if exact else 0.05)
    assert 0 < result.none_of_these == (found > 0.5).sum() < 400
    chances = [one.score * (1 - one.none_score) for one in task.classify(np.split(pixels, 400, axis=1))]
    assert np.abs(geopandas.read_file(tmp_path / "m.gpkg").score - chances).mean() < (0.001 if exact else 0.05)


def test_blocks_are_of_even_size(tmp_path):
    assert [len(block) for block in journal.Journal(tmp_path, 20_010, 2).pending(20_000)] == [10_005, 10_005]


def test_a_stopped_job_resumes_and_leaves_no_file(write_raster, student, tmp_path, empty_cache, monkeypatch):
    pattern, record, recorded = np.tile(PATTERN, (4, 3)), journal.Journal.record, []
    raster, out = write_raster("in.tif", mosaic(pattern)), tmp_path / "out/map.tif"

    def failing(self, number, *rest):
        recorded.append(number)
        if len(recorded) == 33:
            raise KeyboardInterrupt
        record(self, number, *rest)

    monkeypatch.setattr(journal.Journal, "record", failing)
    with pytest.raises(KeyboardInterrupt):
        make_map(raster, out, student, layout=Layout(32))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk"):
        patch.setattr("os.fsync", lambda _: Path("/no disk").read_bytes())
        make_map(raster, out, student, layout=Layout(32))
    assert not list(out.parent.iterdir())
    make_map(raster, out, student, layout=Layout(32))
    assert recorded[33:] == list(range(32, 72)) and not list(empty_cache.glob("maps-under-way/*"))
    np.testing.assert_array_equal(classes(out)[::32, ::32], pattern)


def test_mistakes_are_refused_before_anything_is_lost(rskg, write_raster, tmp_path):
    raster = write_raster("in.tif", mosaic())
    geopandas.GeoDataFrame(geometry=[shapely.box(0, 0, 1, 1)], crs=4326).to_file(tmp_path / "mine.gpkg", layer="roads")
    for options, words in [
        (["--out", raster], "is an input"),
        (["--out", tmp_path / "mine.gpkg"], "roads"),
        (["--out", tmp_path / "m.shp"], ".gpkg"),
        (["--out", tmp_path / "m.tif", "--stride", "300"], "gaps"),
        (["--out", tmp_path / "m.tif", "--tile", "0.5m"], "less than a pixel"),
        (["--out", tmp_path / "m.json", "--polygons", tmp_path / "mine.gpkg"], "overlaps"),
        ([], "--out"),
    ]:
        outcome = rskg("map", raster, *options)
        assert outcome.status == 2 and words in outcome.err


def test_an_open_or_foreign_file_is_never_replaced(write_raster, student, tmp_path):
    rasters = [write_raster("north.tif", mosaic()), write_raster("site_north.tif", mosaic(), crs="EPSG:32634")]
    write_raster("imagery.gpkg", mosaic(), driver="GPKG")
    make_map(rasters[0], tmp_path / "open.gpkg", student)
    (tmp_path / "open.gpkg-wal").touch()
    for name, words in (("site.tif", "is an input"), ("imagery.gpkg", "imagery"), ("open.gpkg", "QGIS")):
        with pytest.raises(InputError, match=words):
            make_map(rasters, tmp_path / name, student)


@pytest.mark.parametrize(("dtype", "fill", "nodata"), [("uint16", 0, None), ("float32", -9999, None), ("uint8", 7, 7)])
def test_margins_that_the_file_does_not_declare_are_nodata(write_raster, student, tmp_path, dtype, fill, nodata):
    pixels = np.pad(mosaic().astype(dtype), ((0, 0), (0, 0), (64, 0)), constant_values=fill)
    make_map(write_raster("in.tif", pixels), tmp_path / "m.tif", student, layout=Layout(32, nodata=nodata))
    np.testing.assert_array_equal(
        classes(tmp_path / "m.tif")[::32, ::32], np.pad(PATTERN, ((0, 0), (2, 0)), constant_values=255)
    )


def test_ground_is_counted_once(write_raster, student, tmp_path):
    for metres in (10, 20):
        pixels, transform = mosaic(side=320 // metres), Affine(metres, 0, 5e5, 0, -metres, 4e6)
        for band, plane in zip(("B04", "B03", "B02", "SCL"), [*pixels, pixels[0]], strict=True):
            write_raster(f"R{metres}m/T33SWV_20200101_{band}_{metres}m.tif", plane[None], transform=transform)
    result = make_map([tmp_path, tmp_path / "R10m"], [], student, layout=Layout(32))
    assert result.tiles == 6 and sum(c.square_metres for c in result.classes) == pytest.approx(6 * 320**2)
    world = write_raster("w.tif", mosaic(), crs="EPSG:4326", transform=Affine(3.75, 0, -180, 0, -180 / 64, 90))
    assert sum(c.square_metres for c in make_map(world, [], student, layout=Layout(32)).classes) == pytest.approx(
        5.1e14, rel=1e-3
    )


@pytest.mark.parametrize("crs", [None, 'LOCAL_CS["site",UNIT["metre",1]]', "EPSG:4326"])
def test_a_raster_that_is_not_on_the_earth_still_maps(write_raster, student, tmp_path, crs):
    result = make_map(write_raster("in.tif", mosaic(), crs=crs), tmp_path / "m.geojson", student, layout=Layout(32))
    assert (
        result.classes[0].square_metres is None
        and len(json.loads((tmp_path / "m.geojson").read_text())["features"]) == 6
    )


def test_awkward_attributes_and_feature_ids_are_kept(write_raster, student, tmp_path):
    shape = shapely.geometry.mapping(shapely.box(5e5 - 60, 4e6 - 60, 5e5 + 60, 4e6))
    feature = {
        "type": "Feature",
        "id": 101,
        "geometry": shape,
        "properties": {"fid": 1.5, "geom": "a", "Name": "b", "name": "c"},
    }
    crs = {"type": "name", "properties": {"name": "EPSG:32633"}}
    (tmp_path / "p.json").write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": [feature]}))
    make_map(
        write_raster("in.tif", mosaic()), tmp_path / "m.gpkg", student, layout=Layout(polygons=tmp_path / "p.json")
    )
    found = geopandas.read_file(tmp_path / "m.gpkg").iloc[0]
    assert list(found[["id", "fid", "rskg_geom", "Name", "rskg_name", "coverage"]]) == [101, 1.5, "a", "b", "c", 0.5]


def test_previews_need_no_model(rskg, write_raster, tiny_student, tmp_path):
    raster = write_raster("in/a.tif", mosaic()[[0, 0, 2, 1, 0]])
    assert rskg("map", raster, "--bands", "5,4,3", "--preview", tmp_path / "p.png").status == 0
    assert Image.open(tmp_path / "p.png").height > 224
    (line,) = rskg(
        "classify", raster, "--bands", "5,4,3", "--preview", tmp_path, "--model", tiny_student, "--json"
    ).lines
    assert line["rendering"].startswith("bands 5,4,3")
    np.testing.assert_array_equal(Image.open(tmp_path / "a.tif.preview.png"), mosaic().transpose(1, 2, 0))


@pytest.mark.real
def test_a_real_mosaic_is_mapped(real_encoder, data, write_raster, tmp_path):
    names = ["forest", "harbor", "parkinglot", "beach"]
    strip = np.hstack([Image.open(data / f"ucm/images/{name}/{name}77.jpg").resize((256, 256)) for name in names])
    half_metres = Affine(0.5, 0, 5e5, 0, -0.5, 4e6)
    raster = write_raster("in.tif", (strip.transpose(2, 0, 1) * 11.3 + 7000).astype("uint16"), transform=half_metres)
    task = ZeroShotClassifier(encoder=real_encoder).prepare(names)
    make_map(raster, tmp_path / "map.geojson", task, layout=Layout("auto"))
    assert list(geopandas.read_file(tmp_path / "map.geojson").label) == names
