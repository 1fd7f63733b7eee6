"""Whatever the raster is like, each pixel that has data gets a class, and no other does."""

import numpy as np
import pytest
import rasterio
import rasterio.features
import shapely
from PIL import Image
from rasterio import Affine

from rskg.mapping import Layout, make_map, preview
from rskg.mapping.pixels import encoding, painting

NODATA = 255


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 300), (531, 2), (257, 263)])
@pytest.mark.parametrize("limits", [(10**6, 10**7), (0, 0)], ids=["stride 1", "stride 4"])
def test_a_raster_of_any_shape_is_covered(write_raster, ground, mapped, monkeypatch, shape, limits):
    monkeypatch.setattr(encoding, "_STRIDES_UP_TO", limits)
    found = mapped(write_raster("in.tif", ground.picture(ground.quarters(*shape))))
    assert found.classes.shape == shape
    assert found.classes.max() <= 4
    assert found.percents.min() >= 20
    assert found.result.tiles == shape[0] * shape[1]


def test_words_alone_find_the_classes(write_raster, ground, mapped):
    truth = np.arange(4).reshape(2, 2).repeat(256, axis=0).repeat(256, axis=1)  # a harbor must fill a window
    found = mapped(write_raster("in.tif", ground.picture(truth)))
    assert found.agreement(truth) > 0.85
    assert found.result.unit == "pixels"
    assert sum(item.square_metres for item in found.result.classes) == pytest.approx(4 * truth.size)


def test_a_raster_without_data_gives_an_empty_map(write_raster, mapped):
    found = mapped(write_raster("in.tif", np.zeros((3, 40, 50), np.uint8), nodata=0))
    assert (found.classes == NODATA).all()
    assert found.result.without_data == 2_000
    assert "No pixel has data" in found.notes


GAPS = {
    "collar": lambda rows, columns: rows + columns < 70,
    "scattered": lambda rows, _: np.random.default_rng(0).random(rows.shape) < 0.3,
    "stripes": lambda rows, _: rows % 4 == 0,
    "all but a line": lambda _, columns: columns != 33,
    "all but a pixel": lambda rows, columns: (rows != 21) | (columns != 33),
}


@pytest.mark.parametrize("gap", GAPS)
@pytest.mark.parametrize("metres", [2, 0.04])
def test_gaps_stay_gaps_and_change_no_class(write_raster, ground, mapped, draw, gap, metres):
    truth = ground.quarters(*((90, 110) if metres == 2 else (400, 530)))
    is_gap, place = GAPS[gap](*np.indices(truth.shape)), Affine(metres, 0, 5e5, 0, -metres, 4e6)
    raster = write_raster("in.tif", ground.picture(truth) * ~is_gap, nodata=0, transform=place)
    truth[is_gap] = -1
    found = mapped(raster, examples=draw(ground.clicks(truth), place=place))
    np.testing.assert_array_equal(found.classes == NODATA, is_gap)
    assert found.agreement(truth) > 0.85


def test_one_flat_colour_is_one_class(write_raster, mapped):
    assert len(np.unique(mapped(write_raster("in.tif", np.full((3, 70, 70), 90, np.uint8))).classes)) == 1


@pytest.mark.parametrize("kind", ["grey", "paletted", "float"])
def test_other_kinds_of_pixel_are_mapped(write_raster, ground, truth, mapped, draw, kind):
    picture = ground.picture(truth)
    pixels = {"grey": picture[1:2], "paletted": truth[None].astype(np.uint8), "float": picture / np.float32(1e3)}[kind]
    raster = write_raster("in.tif", pixels)
    if kind == "paletted":
        with rasterio.open(raster, "r+") as file:
            file.write_colormap(1, dict(enumerate(map(tuple, ground.colours))))
    assert mapped(raster, examples=draw(ground.clicks(truth, 5))).agreement(truth) > 0.85


def test_the_place_on_the_earth_changes_no_class(write_raster, ground, truth, scene, mapped):
    picture = ground.picture(truth)
    degrees = write_raster("degrees.tif", picture, crs="EPSG:4326", transform=Affine(2e-5, 0, 10, 0, -2e-5, 40))
    array = mapped(picture.transpose(1, 2, 0))
    assert array.result.classes[0].square_metres is None
    np.testing.assert_array_equal(mapped(degrees).classes, mapped(scene).classes)


@pytest.mark.parametrize(
    "shape",
    [shapely.box(421, 183, 540, 290), shapely.LineString([(3, 5), (890, 490)]).buffer(0.8)],
    ids=["box", "thin"],
)
def test_only_the_area_is_mapped(write_raster, ground, mapped, draw, shape):
    truth = ground.quarters(500, 900)
    inside = rasterio.features.geometry_mask([shape], truth.shape, Affine.identity(), invert=True)
    examples = draw(ground.clicks(np.where(inside, truth, -1)) + ground.clicks(np.where(inside, -1, truth)))
    layout = Layout(area=draw([("area", shape)]))
    found = mapped(write_raster("in.tif", ground.picture(truth)), layout=layout, examples=examples)
    assert found.result.tiles == inside.sum()
    assert np.mean(found.classes[found.classes != NODATA] == truth[inside]) > 0.85
    assert "12 example(s) that lie outside the area" in found.notes


@pytest.mark.parametrize(("metres", "limits"), [(2, (10**6, 10**7)), (2, (0, 10**7)), (2, (0, 0)), (0.1, (0, 10**7))])
def test_blocks_leave_no_seams(write_raster, ground, mapped, monkeypatch, metres, limits):
    truth = np.random.default_rng(0).integers(4, size=(7, 9)).repeat(23, axis=0).repeat(19, axis=1)
    pixels = ground.picture(truth)
    pixels[:, 50:60, 30:90] = 0
    raster = write_raster("in.tif", pixels, nodata=0, transform=Affine(metres, 0, 5e5, 0, -metres, 4e6))
    monkeypatch.setattr(encoding, "_STRIDES_UP_TO", limits)
    whole = mapped(raster)
    monkeypatch.setattr(painting, "_LONGEST_BLOCK", 53)
    in_blocks = mapped(raster)
    np.testing.assert_array_equal(in_blocks.classes, whole.classes)
    np.testing.assert_allclose(in_blocks.percents, whole.percents, atol=1)


@pytest.mark.parametrize("limits", [(0, 10**7), (0, 0)], ids=["stride 2", "stride 4"])
def test_edges_follow_the_image_between_the_labelled_pixels(scene, truth, ground, mapped, draw, monkeypatch, limits):
    monkeypatch.setattr(encoding, "_STRIDES_UP_TO", limits)
    assert mapped(scene, examples=draw(ground.clicks(truth, 10))).agreement(truth) > 0.99


def test_a_large_job_shows_the_large_encoder_a_sample(write_raster, ground, mapped, draw, monkeypatch):
    monkeypatch.setattr(encoding, "_SAMPLED_WINDOWS", 4)
    monkeypatch.setattr(encoding, "_FINE_CELLS_UP_TO", 0)
    monkeypatch.setattr(encoding, "_STRIDES_UP_TO", (0, 0))
    truth = ground.quarters(700, 1_030)
    found = mapped(write_raster("in.tif", ground.picture(truth)), examples=draw(ground.clicks(truth)))
    assert found.result.by_large_model <= 4 + 6 + 2  # of the 15 smallest, and all the larger ones
    assert found.agreement(truth) > 0.95


def test_a_mosaic_is_mapped_as_the_scene_that_it_was_cut_from(write_raster, ground, truth, scene, mapped):
    picture = ground.picture(truth)
    west = write_raster("west.tif", picture[..., :70])
    east = write_raster("east.tif", picture[..., 50:], transform=ground.place @ Affine.translation(50, 0))
    np.testing.assert_array_equal(mapped([west, east]).classes, mapped(scene).classes)


def test_rasters_apart_share_their_examples(write_raster, ground, truth, scene, mapped, draw):
    far = write_raster("far.tif", ground.picture(truth[::-1]), crs="EPSG:32634")
    # The examples rename every colour, so the words alone would get the far raster all wrong.
    renamed = (truth + 1) % 4
    assert mapped([far, scene], examples=draw(ground.clicks(renamed, 10))).agreement(renamed[::-1]) > 0.85


def test_every_format_is_written(scene, task, tmp_path):
    paths = [tmp_path / f"map.{suffix}" for suffix in ("gpkg", "geojson", "parquet", "png", "csv")]
    assert make_map(scene, paths, task).files == [str(path) for path in paths if path.stat().st_size]


def test_a_preview_has_the_toned_colours_and_no_grid(write_raster, tmp_path, caplog):
    dim = np.random.default_rng(0).integers(20, 60, (3, 600, 1_300), dtype=np.uint8)
    with caplog.at_level("INFO", "rskg"):
        preview(raster := write_raster("in.tif", dim), tmp_path / "pixels.png")
    assert "Tiles" not in caplog.text
    preview(raster, tmp_path / "tiles.png", layout=Layout("auto"))
    pixels, tiles = (np.asarray(Image.open(tmp_path / f"{name}.png"))[26:] for name in ("pixels", "tiles"))
    assert (tiles == (255, 255, 0)).all(axis=2).any()
    assert not (pixels == (255, 255, 0)).all(axis=2).any()
    assert pixels[:600, :1_300].mean() > 1.5 * dim.mean()
    assert pixels[-200:, :200].mean() == pytest.approx(pixels[:600, :1_300].mean(), abs=2)
