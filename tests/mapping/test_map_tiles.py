"""How large tiles are, where a raster lies, and what a model sees of a tile that has gaps."""

from contextlib import closing

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio import Affine

from rskg.classifiers import StudentClassifier
from rskg.core import InputError
from rskg.imagery import read_image
from rskg.mapping import Layout, inputs, make_map, train_on_tiles
from rskg.mapping.areas import AreaReader
from rskg.mapping.inputs import make_plan

PIXELS = np.random.default_rng(0).integers(1, 255, (3, 96, 96), dtype=np.uint8)


@pytest.fixture(scope="module")
def student(tiny_student):
    return StudentClassifier(tiny_student).prepare()


def metres(size, east=0):
    return Affine(size, 0, 500_000 + east, 0, -size, 4_000_000)


def chips(raster, tile):
    """Each tile's pixels with the bands first, or None, and the share of it that has data."""
    areas = make_plan(raster, Layout(tile)).areas
    with closing(AreaReader(areas)) as read:
        return [
            (chip.image and np.array(chip.image).transpose(2, 0, 1), chip.valid) for chip in read(range(len(areas)))
        ]


def only(rows, columns, pixels=PIXELS):
    kept = np.zeros_like(pixels)
    kept[:, rows, columns] = pixels[:, rows, columns]
    return kept


@pytest.mark.parametrize(
    ("rows", "columns", "number", "seen", "share"),
    [
        pytest.param(slice(None), slice(0, 35), 4, np.s_[:, 32:64, 3:35], 3 / 32, id="east"),
        pytest.param(slice(60, None), slice(None), 4, np.s_[:, 60:92, 32:64], 4 / 32, id="north"),
        pytest.param(slice(0, 66), slice(31, None), 6, np.s_[:, 34:66, 31:63], 2 / 1024, id="corner"),
    ],
)
def test_a_sliver_is_seen_with_the_ground_beside_it(write_raster, rows, columns, number, seen, share):
    pixels, valid = chips(write_raster("in.tif", only(rows, columns), nodata=0), 32)[number]
    np.testing.assert_array_equal(pixels, PIXELS[seen])
    assert valid == share


def test_a_sliver_of_a_large_tile_is_seen_at_the_usual_scale(write_raster):
    stripes = np.broadcast_to(np.where(np.arange(2048) // 64 % 2, 200, 50).astype(np.uint8), (3, 1024, 2048))
    (whole, _), (sliver, share) = chips(write_raster("in.tif", only(slice(None), slice(1152), stripes), nodata=0), 1024)
    assert np.abs(sliver.astype(int) - whole).mean() < 3  # it may be a pixel off
    assert share == 1 / 8


def test_a_strip_with_no_ground_beside_it_is_not_enlarged(write_raster):
    pixels, _ = chips(write_raster("in.tif", only(slice(None), slice(40, 48)), nodata=0), 32)[1]
    strip = PIXELS[:, :32, 40:48]
    np.testing.assert_array_equal(pixels, np.concatenate([strip, strip[..., ::-1]] * 2, axis=2))


@pytest.mark.parametrize(
    ("size", "tile"), [(0.01, 2048), (0.3, 512), (0.5, 256), (2, 64), (10, 32), (30, 32), (5e3, 32)]
)
def test_the_default_tile_follows_the_resolution(write_raster, size, tile):
    (grid,) = make_plan(write_raster("in.tif", PIXELS, transform=metres(size)), Layout()).areas.grids
    assert (grid.columns.tile, grid.rows.tile) == (tile, tile)


def test_the_default_tile_is_square_on_the_ground(write_raster):
    raster = write_raster("in.tif", PIXELS, crs="EPSG:4326", transform=Affine(1e-4, 0, 10, 0, -1e-4, 60))
    (grid,) = make_plan(raster, Layout()).areas.grids
    assert (grid.columns.tile, grid.rows.tile) == (64, 32)


def test_a_raster_with_no_place_has_tiles_of_256_pixels():
    assert make_plan(PIXELS, Layout()).areas.grids[0].rows.tile == 256


def test_a_note_gives_the_size_unless_the_user_did(write_raster, student):
    raster = write_raster("in.tif", PIXELS, transform=metres(10))
    result = make_map(raster, [], student)
    assert result.tiles == 9
    assert result.notes[-1].startswith("Tiles are 32 pixels, or 320 m.")
    assert make_map(raster, [], student, layout=Layout(32)).notes == student.notes


@pytest.mark.parametrize(("sizes", "count", "remembered"), [((10,), 9, "320m"), ((10, 30), 18, None)])
def test_a_student_learns_and_remembers_the_default_size(write_raster, monkeypatch, sizes, count, remembered):
    rasters = [write_raster(f"{size}.tif", PIXELS, transform=metres(size, east=1_000 * size)) for size in sizes]
    monkeypatch.setattr(
        "rskg.classifiers.distillation.training.train_dkd", lambda tiles, *_, tiling, **__: (tiles, tiling)
    )
    tiles, tiling = train_on_tiles(rasters, "beach,forest")
    assert [read_image(tile).size for tile in tiles] == [(32, 32)] * count
    assert tiling.get("tile") == remembered


@pytest.mark.parametrize("crs", ["EPSG:32633", "32633", "+proj=utm +zone=33 +datum=WGS84"])
def test_a_picture_with_a_world_file_takes_a_crs(rskg, tiny_student, tmp_path, crs):
    Image.fromarray(PIXELS.transpose(1, 2, 0)).save(tmp_path / "in.png")
    (tmp_path / "in.pgw").write_text("2\n0\n0\n-2\n500001\n3999999\n")
    options = ["--model", tiny_student, "--out", tmp_path / "map.tif", "--json"]
    result = rskg("map", tmp_path / "in.png", "--crs", crs, *options).json
    assert sum(area["square_metres"] for area in result["classes"]) == pytest.approx(192**2)
    with rasterio.open(tmp_path / "map.tif") as file:
        assert (file.crs.to_epsg(), file.transform) == (32633, metres(2))


def test_a_rasters_own_crs_stays(write_raster):
    rasters = [write_raster("own.tif", PIXELS), write_raster("none.tif", PIXELS, crs=None)]
    mosaics = make_plan(rasters, Layout(crs=32634)).areas.mosaics
    assert [mosaic.frame.crs.to_epsg() for mosaic in mosaics] == [32633, 32634]


@pytest.mark.parametrize(
    ("crs", "words"),
    [("utm 33?", "not a coordinate system"), ("", "EPSG:32633"), ("EPSG:5703", "for maps"), ("EPSG:4326", "don't fit")],
)
def test_a_wrong_crs_is_refused(write_raster, crs, words):
    with pytest.raises(InputError, match=words):
        make_plan(write_raster("in.tif", PIXELS, crs=None), Layout(crs=crs))


def test_a_crs_needs_a_position():
    with pytest.raises(InputError, match=r"no position.*world file"):
        make_plan(PIXELS, Layout(crs="EPSG:32633"))


def test_the_search_and_the_area_reach_the_sources(rskg, monkeypatch, tmp_path):
    calls = []

    def find_scenes(_rasters, _rendering, search, area):
        calls.append((search.collections, search.dates, search.cloud_cover, area.bounds))
        raise InputError("Nothing was found.")

    monkeypatch.setattr(inputs, "find_scenes", find_scenes)
    options = ["--collections", "a,b", "--dates", "2023-06", "--cloud-cover", 0, "--area", "-1,2,3,4"]
    rskg("map", "items.json", *options, "--out", tmp_path / "map.tif")
    assert calls == [("a,b", "2023-06", 0, (-1, 2, 3, 4))]
