"""Rasters that overlap make one mosaic. Ground that they share belongs to the first that has data there."""

import csv

import geopandas
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from PIL import Image
from rasterio import Affine

from rskg.classifiers import StudentClassifier
from rskg.core import InputError
from rskg.imagery.rasters import Raster
from rskg.mapping import Layout, make_map
from rskg.mapping.inputs import make_plan

BEACH, FOREST = (230, 200, 120), (20, 110, 30)
WEST, NORTH = 500_000, 4_000_000


@pytest.fixture(scope="module")
def student(tiny_student):
    return StudentClassifier(tiny_student).prepare()


@pytest.fixture
def plain(write_raster):
    """Write a square of one colour. `collar` is the metres of nodata on its east side."""

    def plain(name, colour, east=0, south=0, side=192, pixel=2, collar=0, **options):
        shape = (3, side // pixel, side // pixel)
        pixels = np.random.default_rng(0).normal(np.reshape(colour, (3, 1, 1)), 12, shape).clip(1, 255)
        pixels[:, :, (side - collar) // pixel :] = 0
        place = {"transform": Affine(pixel, 0, WEST + east, 0, -pixel, NORTH - south), "nodata": 0 if collar else None}
        return write_raster(name, pixels.astype(np.uint8), **place | options)

    return plain


def sizes(result):
    return {area.label: area.square_metres for area in result.classes if area.count}


@pytest.mark.parametrize("pixel", [1, 2, 3])
@pytest.mark.parametrize("collar", [0, 64])
def test_every_output_counts_shared_ground_once(rskg, plain, tiny_student, tmp_path, pixel, collar):
    rasters = [plain("a.tif", BEACH, collar=collar), plain("b.tif", FOREST, east=100, south=64, pixel=pixel)]
    outputs = [f"--out={tmp_path}/m.{suffix}" for suffix in ("csv", "gpkg", "tif", "png")]
    outcome = rskg("map", *rasters, "--model", tiny_student, "--tile", 32, "--json", *outputs)
    codes = np.full((128, 146), 255)
    codes[32:, 50:] = 2
    codes[:96, : 96 - collar // 2] = 0
    with rasterio.open(tmp_path / "m.tif") as file:
        assert file.transform == Affine(2, 0, WEST, 0, -2, NORTH)
        written, beach_colour = file.read(1), file.colormap(1)[0][:3]
    expected = pytest.approx({"beach": 4 * (written == 0).sum(), "forest": 4 * (written == 2).sum()})
    rows = csv.DictReader((tmp_path / "m.csv").read_text().splitlines())
    tiles = geopandas.read_file(tmp_path / "m.gpkg")

    np.testing.assert_array_equal(written, codes)
    assert {area["label"]: area["square_metres"] for area in outcome.json["classes"] if area["count"]} == expected
    assert {row["label"]: float(row["square_metres"]) for row in rows if int(row["count"])} == expected
    assert tiles.area.groupby(tiles.label).sum().to_dict() == expected
    assert tiles.union_all().area == pytest.approx(tiles.area.sum())
    assert len(tiles) == sum(area["count"] for area in outcome.json["classes"])
    picture = np.asarray(Image.open(tmp_path / "m.png"))
    painted = (picture == beach_colour).all(axis=2).sum()
    assert painted == pytest.approx((codes == 0).sum() * (1000 / 146) ** 2, rel=0.01)


@pytest.mark.parametrize("shift", [0, 0.5])
def test_a_later_raster_fills_the_gaps_on_the_first_ones_grid(write_raster, shift):
    first, second = np.random.default_rng(0).integers(1, 255, (2, 3, 64, 64), dtype=np.uint8)
    expected = np.zeros((3, 74, 84), np.uint8)
    expected[:, :64, :64] = second
    first[:, 5:30, 5:30] = 0
    np.copyto(expected[:, 10:, 20:], first, where=first > 0)
    place = Affine(2, 0, WEST - 40 + shift, 0, -2, NORTH + 20)
    rasters = [write_raster("a.tif", first, nodata=0), write_raster("b.tif", second, transform=place)]
    (mosaic,) = make_plan(rasters, Layout()).areas.mosaics
    with mosaic.open() as raster:
        patch = raster.read()
    assert raster.transform == Affine(2, 0, WEST - 40, 0, -2, NORTH + 20)
    np.testing.assert_array_equal(patch.rgb.transpose(2, 0, 1), expected)
    np.testing.assert_array_equal(patch.valid, expected.any(axis=0))


def test_only_rasters_that_overlap_share_a_file(plain, student, tmp_path):
    rasters = [
        plain(f"{name}.tif", BEACH, east=east) for name, east in (("a", 0), ("far", 900), ("b", 256), ("c", 128))
    ]
    result = make_map(rasters, tmp_path / "m.png", student, layout=Layout(32))
    assert result.files == [str(tmp_path / "m_a.png"), str(tmp_path / "m_far.png")]
    assert result.tiles == 21 + 9
    assert f"3 rasters overlap, so they make one mosaic on the grid of {rasters[0]}." in result.notes


def test_a_coarse_scene_is_not_drawn_in_a_drones_pixels(plain, write_raster):
    drone = write_raster("drone.tif", np.ones((3, 8, 8), np.uint8), transform=Affine(0.02, 0, WEST, 0, -0.02, NORTH))
    with pytest.raises(InputError, match="coarser raster first"):
        make_plan([drone, plain("satellite.tif", FOREST, side=3_000, pixel=30)], Layout())


@pytest.mark.parametrize(("crs", "pixel"), [(32634, 2), (3857, 2.5), (4326, 2e-5)])
@pytest.mark.parametrize("is_first", [False, True])
def test_rasters_in_different_coordinate_systems_share_ground(plain, student, tmp_path, crs, pixel, is_first):
    x, y = pyproj.Transformer.from_crs(32633, crs, always_xy=True).transform(WEST + 90, NORTH - 70)
    other = plain("b.tif", FOREST, crs=f"EPSG:{crs}", transform=Affine(pixel, 0, x, 0, -pixel, y))
    rasters = [plain("a.tif", BEACH, collar=30), other][:: -1 if is_first else 1]
    frame = geopandas.GeoSeries([shapely.box(x, y - 96 * pixel, x + 96 * pixel, y)], crs=crs).to_crs(32633)[0]
    ground = frame.union(shapely.box(WEST, NORTH - 192, WEST + 162, NORTH)).area

    result = make_map(rasters, tmp_path / "m.parquet", student, layout=Layout(32))

    # An edge of the second raster moves by up to half a pixel of the first.
    assert sum(sizes(result).values()) == pytest.approx(ground, rel=0.01)
    assert geopandas.read_parquet(tmp_path / "m.parquet").to_crs(32633).area.sum() == pytest.approx(ground, rel=0.01)


def test_rasters_across_the_antimeridian_share_ground(plain, student):
    rasters = []
    for crs, side in ((32660, 192), (32601, 64)):
        x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(180, 10)
        place = Affine(2, 0, x - side / 2, 0, -2, y + side / 2)
        rasters.append(plain(f"{crs}.tif", BEACH, side=side, crs=f"EPSG:{crs}", transform=place))
    assert sizes(make_map(rasters, [], student, layout=Layout(32))) == pytest.approx({"beach": 192**2})


def test_rasters_that_only_touch_keep_plain_tiles(plain, student, tmp_path):
    rasters = [plain("a.tif", BEACH), plain("b.tif", FOREST, east=192)]
    make_map(rasters, tmp_path / "m.gpkg", student, layout=Layout(32))
    assert list(geopandas.read_file(tmp_path / "m.gpkg").geom_type) == ["Polygon"] * 18


@pytest.mark.parametrize("step", [0, 2])
def test_a_deep_stack_opens_each_raster_a_few_times(plain, student, tmp_path, monkeypatch, step):
    rasters = [plain(f"{n}.tif", BEACH, east=n * step, side=64, collar=4) for n in range(40)]
    opened, open_raster = [], Raster.__init__
    monkeypatch.setattr(Raster, "__init__", lambda raster, scene: opened.append(scene) or open_raster(raster, scene))
    result = make_map(rasters, tmp_path / "m.geojson", student, layout=Layout(32))
    assert sum(sizes(result).values()) == pytest.approx(64 * (60 + 39 * step))
    assert len(opened) < 15 * len(rasters)


@pytest.mark.parametrize(
    ("west", "east", "expected"),
    [
        pytest.param(105, 135, {"beach": 30 * 50}, id="on both"),
        pytest.param(150, 190, {"forest": 40 * 50}, id="on the first one's collar"),
        pytest.param(10, 160, {"beach": 150 * 50}, id="across the collar"),
        pytest.param(105, 400, {"forest": 187 * 50}, id="partly on neither"),
    ],
)
def test_a_parcel_counts_the_ground_that_any_raster_has(plain, student, tmp_path, west, east, expected):
    rasters = [plain("a.tif", BEACH, collar=52), plain("b.tif", FOREST, east=100)]
    parcel = shapely.box(WEST + west, NORTH - 70, WEST + east, NORTH - 20)
    geopandas.GeoSeries([parcel], crs=32633).to_file(tmp_path / "parcels.gpkg")
    result = make_map(rasters, [], student, layout=Layout(polygons=tmp_path / "parcels.gpkg"))
    assert sizes(result) == pytest.approx(expected)


def test_rasters_whose_bounds_in_degrees_meet_need_not_overlap(plain):
    turned = Affine.translation(WEST, NORTH) @ Affine.rotation(45) @ Affine.scale(2, -2)
    x, y = pyproj.Transformer.from_crs(32633, 32634, always_xy=True).transform(WEST, NORTH + 130)
    corner = plain("b.tif", FOREST, side=32, crs="EPSG:32634", transform=Affine(2, 0, x, 0, -2, y))
    assert len(make_plan([plain("a.tif", BEACH, transform=turned), corner], Layout()).areas.mosaics) == 2
