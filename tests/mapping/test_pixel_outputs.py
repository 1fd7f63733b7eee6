"""The files of a pixel map, written from classes that the tests make up."""

import csv
import resource
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from types import SimpleNamespace

import geopandas
import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.features
import shapely
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from rasterio import Affine
from rasterio.windows import Window
from scipy import ndimage

from rskg.core import InputError
from rskg.kg import load_graph
from rskg.kg.legends import Legend, LegendClass
from rskg.mapping import ClassArea, Layout
from rskg.mapping.inputs import make_plan
from rskg.mapping.outputs import regions
from rskg.mapping.outputs.formats import write_pixel_map
from rskg.mapping.outputs.key import make_key
from rskg.mapping.outputs.summary import rough_hectares

LEGEND = Legend(
    (
        LegendClass("woods", 3),
        LegendClass("oak", 311, "#80ff00", "woods"),
        LegendClass("pine", 312, "#00a600", "woods"),
        LegendClass("sea", 523, "#0046c8"),
    )
)
# Oak, pine, sea, unknown and nodata, in squares of 20 pixels.
CLASSES = np.array([[0, 0, 1, 2], [3, 0, 2, 2], [-1, 1, 1, 0]]).repeat(20, axis=0).repeat(20, axis=1)
CODES = np.array([311, 312, 523, 524, 65535])


@dataclass
class Source:
    classes: np.ndarray

    def __post_init__(self):
        self.percents = np.random.default_rng(0).integers(101, size=self.classes.shape, dtype=np.uint8)

    def read(self, window):
        return self.classes[window.toslices()].astype(np.int16), self.percents[window.toslices()]


@pytest.fixture(scope="module")
def key():
    return make_key(["oak", "pine", "sea"], load_graph(), legend=LEGEND)


@pytest.fixture
def write(write_raster, key, tmp_path):
    def write(*names, classes=CLASSES, examples=None, layout=None, **place):
        scene = write_raster("scene.tif", np.full((3, *classes.shape), 90, np.uint8), **place)
        plan = make_plan(scene, layout or Layout())
        return write_pixel_map([tmp_path / name for name in names], plan, [Source(classes)], key, "test", [examples])

    return write


def read_polygons(path):
    return geopandas.read_parquet(path) if path.suffix == ".parquet" else geopandas.read_file(path, layer=0)


@given(
    arrays(np.int16, array_shapes(min_dims=2, max_dims=2, max_side=14), elements=st.integers(-1, 2), fill=st.nothing()),
    st.integers(1, 5),
)
def test_each_connected_region_is_one_valid_polygon(classes, strip):
    source, extent = Source(np.pad(classes, ((2, 0), (3, 0)))), Window(3, 2, *classes.shape[::-1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(regions, "_STRIP_PIXELS", 1)
        patch.setattr(regions, "_FEWEST_ROWS", strip)
        batches = list(regions.dissolve(source, extent, SimpleNamespace(uniform=4.0)))
    found = [row for b in batches for row in zip(b.shapes, b.classes, b.mean_percents, b.square_metres, strict=True)]
    parts = [ndimage.label(classes == n) for n in range(3)]
    assert len(found) == sum(count for _, count in parts)
    for shape, number, percent, metres in found:
        inside = rasterio.features.geometry_mask([shape], classes.shape, Affine.translation(3, 2), invert=True)
        np.testing.assert_array_equal(inside, parts[number][0] == parts[number][0][inside][0])
        assert (classes[inside] == number).all()
        assert shape.is_valid
        assert metres == 4 * inside.sum() == 4 * shape.area
        assert percent == pytest.approx(source.percents[2:, 3:][inside].mean())


def test_noise_dissolves_into_the_polygons_that_gdal_finds():
    classes = (np.random.default_rng(0).random((200, 90)) < 0.62).astype(np.int16)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(regions, "_STRIP_PIXELS", 1)
        batches = regions.dissolve(Source(classes), Window(0, 0, 90, 200), SimpleNamespace(uniform=1.0))
        found = np.concatenate([batch.shapes for batch in batches])
    wanted = [shapely.geometry.shape(shape) for shape, _ in rasterio.features.shapes(classes)]
    assert shapely.is_valid(found).all()
    assert sorted((s.bounds, s.area, s.length) for s in found) == sorted((s.bounds, s.area, s.length) for s in wanted)


def test_the_geotiff_holds_the_legends_codes_names_and_colours(write, tmp_path):
    write("map.tif")
    with rasterio.open(tmp_path / "map.tif") as file:
        np.testing.assert_array_equal(file.read(1), CODES[CLASSES])
        assert file.nodata == 65535
        assert file.colormap(1)[312] == (0, 166, 0, 255)
        names = {name: label for name, label in file.tags(1).items() if name.startswith("CLASS_")}
        assert names == {"CLASS_311": "oak", "CLASS_312": "pine", "CLASS_523": "sea", "CLASS_524": "unknown"}
    with rasterio.open(tmp_path / "map.confidence.tif") as file:
        np.testing.assert_array_equal(file.read(1), np.where(CLASSES < 0, 255, Source(CLASSES).percents))


@pytest.mark.filterwarnings("ignore:.*given matrix")
def test_the_map_of_a_plain_picture_has_no_transform_either(write, tmp_path):
    write("map.tif", crs=None, transform=Affine.identity())
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning):
        rasterio.open(tmp_path / "map.tif").close()


def test_overviews_hold_only_real_codes(write, tmp_path):
    write("map.tif", classes=np.random.default_rng(0).choice([0, 2], (30, 4200)))
    with rasterio.open(tmp_path / "map.tif", overview_level=1) as file:
        assert set(np.unique(file.read())) == {311, 523}


@pytest.mark.parametrize("count", [2, 40_000])
def test_examples_are_kept_in_the_maps_coordinates(write, tmp_path, count):
    points = shapely.points(np.random.default_rng(0).random((count, 2)) * 60)
    for _ in range(2):  # it is still known for a map, however long the tag is
        write("map.tif", examples=points)
        points = points[::-1]
    with rasterio.open(tmp_path / "map.tif") as file:
        kept = shapely.get_coordinates(shapely.from_wkt(file.tags()["rskg_examples"]))
    np.testing.assert_allclose(kept, shapely.get_coordinates(points[::-1]) * [2, -2] + [5e5, 4e6], rtol=0, atol=1e-6)


def test_areas_count_pixels_and_roll_up(write, tmp_path):
    written = write("areas.csv")
    assert [(c.label, c.code, c.count, c.square_metres) for c in (*written.classes, *written.parents)] == [
        ("oak", 311, 1600, 6400),
        ("pine", 312, 1200, 4800),
        ("sea", 523, 1200, 4800),
        ("unknown", 524, 400, 1600),
        ("woods", 3, 2800, 11200),
    ]
    rows = list(csv.DictReader((tmp_path / "areas.csv").read_text().splitlines()))
    assert [(row["parent"], row["kind"]) for row in rows[::4]] == [("woods", "class"), ("", "parent")]
    assert "unknown" not in [c.label for c in write(classes=CLASSES.clip(max=2)).classes]


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", Affine.translation(5e5, 4e6) @ Affine.rotation(30) @ Affine.scale(1, -3)),
        ("EPSG:4326", Affine(0.05, 0, 10, 0, -0.05, 75)),
        ("EPSG:3857", Affine(3000, 0, 1e6, 0, -3000, 9e6)),
    ],
)
@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "parquet"])
def test_polygons_and_areas_are_true_on_the_ellipsoid(write, tmp_path, crs, transform, suffix):
    written = write(f"map.{suffix}", classes=CLASSES.repeat(6, axis=0), crs=crs, transform=transform)
    frame = read_polygons(tmp_path / f"map.{suffix}")
    assert sorted(frame.code) == [311, 311, 312, 312, 523, 524]
    assert set(frame.parent[frame.code < 500]) == {"woods"}
    assert frame.is_valid.all()
    assert list(frame.confidence) == pytest.approx([0.5] * 6, abs=0.03)
    outlines = frame.to_crs(crs).segmentize(abs(transform.e)).to_crs(4326)
    wanted = [abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(shape)[0]) for shape in outlines]
    assert list(frame.square_metres) == pytest.approx(wanted, rel=1e-3)
    sums = frame.groupby("label").square_metres.sum().to_dict()
    assert {c.label: c.square_metres for c in written.classes} == pytest.approx(sums)


def test_part_of_a_scene_lies_where_it_should(write, tmp_path):
    box = geopandas.GeoSeries([shapely.box(500_080, 3_999_920, 500_160, 3_999_960)], crs=32633)
    box.to_file(tmp_path / "area.gpkg")
    write("map.tif", "map.gpkg", "map.png", layout=Layout(area=tmp_path / "area.gpkg"))
    with rasterio.open(tmp_path / "map.tif") as file:
        assert (file.read(1, masked=True)[2:-2, 2:-2] == 523).all()
    assert read_polygons(tmp_path / "map.gpkg").query("label == 'sea'").geometry.item().covers(box[0])


def test_an_empty_map_has_every_file(write, tmp_path):
    written = write(*(f"m.{s}" for s in ("tif", "png", "csv", "gpkg", "geojson", "parquet")), classes=CLASSES * 0 - 1)
    assert [c.count for c in written.classes] == [0, 0, 0]
    assert len(read_polygons(tmp_path / "m.gpkg")) == 0


def test_a_geopackage_is_replaced_until_the_user_saves_a_style_in_it(write, tmp_path):
    write("map.gpkg", "areas.csv")
    write("map.gpkg", "areas.csv", classes=CLASSES.T)
    with closing(sqlite3.connect(tmp_path / "map.gpkg")) as database, database:
        assert "0,166,0,255" in database.execute("SELECT styleQML FROM layer_styles").fetchone()[0]
        database.execute("UPDATE layer_styles SET styleQML = '<qgis/>'")
    with pytest.raises(InputError, match="layer_styles"):
        write("map.gpkg")


def test_the_picture_shows_each_class_in_its_colour_and_share(write, key, tmp_path):
    write("map.png")
    pixels = np.asarray(Image.open(tmp_path / "map.png"))
    counts = np.array([(pixels == c.colour).all(axis=2).sum() for c in key.with_unknown])
    assert counts / counts.sum() == pytest.approx(np.array([4, 3, 3, 1]) / 11, abs=0.005)


@pytest.mark.parametrize("room", [0.05, 0.5, 0.9, 0.999])
def test_a_full_disk_leaves_the_earlier_map(write_raster, key, tmp_path, room):
    plan = make_plan(write_raster("scene.tif", np.full((3, 1100, 1100), 90, np.uint8)), Layout())
    source, paths = Source(np.zeros((1100, 1100), int)), [tmp_path / "out/map.tif"]
    write_pixel_map(paths, plan, [source], key, "first")
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room * max(map(len, before.values()))), limits[1]))
    try:
        with pytest.raises(InputError, match="disk full"):
            write_pixel_map(paths, plan, [source], key, "second")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


@pytest.mark.parametrize(
    ("hectares", "text"),
    [(115.27, "115"), (12_345.6, "12,300"), (47.61, "48"), (99.7, "100"), (3.04, "3.0"), (0.01234, "0.012")],
)
def test_hectares_are_rounded(hectares, text):
    assert rough_hectares(ClassArea("sea", 1, hectares * 1e4, 1)) == text
