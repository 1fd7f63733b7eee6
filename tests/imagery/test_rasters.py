import numpy as np
import pytest
import rasterio
from hypothesis import given, strategies as st
from PIL import Image
from rasterio.windows import Window

from rskg.core import ImageError, InputError, limits
from rskg.imagery import ImageBytes, Rendering, Scene, read_image
from rskg.imagery.folders import find_images
from rskg.imagery.products import gather_scenes
from rskg.imagery.rasters import Raster
from rskg.imagery.scaling import fit_scaling

BANDS = np.random.default_rng(0).integers(1, 256, size=(6, 20, 30), dtype=np.uint8)


def read(paths, bands=None, stretch=None):
    (scene,) = gather_scenes(paths if isinstance(paths, list) else [paths], Rendering.parse(bands, stretch))
    return np.asarray(read_image(scene)).transpose(2, 0, 1)


@pytest.mark.parametrize(
    ("dtype", "factor"), [("uint8", 1), ("uint16", 257), ("int16", 1), ("float32", 1 / 255), ("float64", 1)]
)
def test_a_picture_saved_deeper_reads_as_it_was(write_raster, dtype, factor):
    path = write_raster("a.tif", BANDS[:3].astype(dtype) * factor)
    np.testing.assert_array_equal(read(path), BANDS[:3])
    np.testing.assert_array_equal(read(ImageBytes("a", path.read_bytes())), BANDS[:3])


def test_a_16_bit_png_is_not_clipped(write_raster):
    np.testing.assert_array_equal(read(write_raster("a.png", BANDS[:3] * np.uint16(257), driver="PNG")), BANDS[:3])


@pytest.mark.parametrize(
    ("count", "options", "bands", "wanted"),
    [
        (1, {}, None, [0, 0, 0]),
        (6, {}, "4, 3,2", [3, 2, 1]),
        (6, {}, [5], [4, 4, 4]),
        (3, {"descriptions": ["Blue", "Green", "Red"]}, None, [2, 1, 0]),
        (3, {"descriptions": ["Band_1", "Band_2", "Band_3"]}, None, [0, 1, 2]),
        (5, {"descriptions": ["blue", "green", "red", "red edge", "NIR"]}, None, [2, 1, 0]),
        (5, {"descriptions": ["blue", "green", "red", "red edge", "NIR"]}, "nir,Red_Edge,G", [4, 3, 1]),
        (3, {"descriptions": ["SR_B02", "SR_B03", "SR_B04"]}, "b4,B3,B02", [2, 1, 0]),
        (4, {"colours": ["blue", "green", "red", "undefined"], "photometric": "minisblack"}, None, [2, 1, 0]),
        (4, {"colours": ["red", "green", "blue", "alpha"]}, None, [0, 1, 2]),
    ],
)
def test_bands_are_found(write_raster, count, options, bands, wanted):
    np.testing.assert_array_equal(read(write_raster("a.tif", BANDS[:count], **options), bands), BANDS[wanted])


@pytest.mark.parametrize(
    ("pixels", "descriptions"),
    [
        (BANDS, None),
        (BANDS[:2], None),
        (BANDS[:4].astype("uint16"), None),
        (BANDS[:3], ["B2", "B3", "B4"]),
        (BANDS[:3], ["nir", "red", "green"]),
    ],
)
def test_unclear_bands_are_asked_for(write_raster, pixels, descriptions):
    with pytest.raises(ImageError, match="--bands"):
        read(write_raster("a.tif", pixels, descriptions))


@pytest.mark.parametrize(
    ("bands", "stretch", "words"),
    [("1,2", None, "three"), ("1,2,9", None, "no band '9'"), ("1", "5,1", "stretch"), ("1", "a", "stretch")],
)
def test_bad_options_name_the_cause(write_raster, bands, stretch, words):
    with pytest.raises(InputError, match=words):
        read(write_raster("a.tif", BANDS), bands, stretch)


def test_a_file_a_band_is_one_scene_but_neighbouring_tiles_are_not(write_raster):
    paths = [write_raster(f"S2A_x_B0{n + 2}_10m.tif", BANDS[n : n + 1]) for n in range(3)]
    np.testing.assert_array_equal(read(paths), BANDS[[2, 1, 0]])
    np.testing.assert_array_equal(read(paths, "2,3,4"), BANDS[:3])
    coarse = write_raster("S2A_x_B11_10m.tif", BANDS[3:4, :10, :15], transform=rasterio.Affine(4, 0, 5e5, 0, -4, 4e6))
    np.testing.assert_array_equal(read([*paths, coarse], "B11,B3,B2")[0, ::2, ::2], BANDS[3, :10, :15])
    tiles = [
        write_raster(f"t_B{n}.tif", BANDS[:1], transform=rasterio.Affine(2, 0, 60 * n, 0, -2, 0)) for n in range(3)
    ]
    assert len(gather_scenes(tiles)) == 3


def test_scaling_is_one_for_the_scene_and_ignores_nodata(write_raster):
    values = (BANDS[:3] * np.linspace(3, 40, 30)).astype("int16")
    plain = Raster(Scene("a", (write_raster("a.tif", values),)))
    padded = np.pad(values, ((0, 0), (0, 40), (0, 0)), constant_values=-9999)
    with plain, Raster(Scene("b", (write_raster("b.tif", padded, nodata=-9999),))) as raster:
        assert raster.scaling == plain.scaling and raster.read().valid.sum() == 600
        np.testing.assert_array_equal(raster.read(Window(0, 0, 5, 5)).rgb, plain.read().rgb[:5, :5])
    np.testing.assert_array_equal(
        read(write_raster("c.tif", values), None, "0,10200"), np.rint(values / np.float32(10200) * 255)
    )


@given(st.floats(1e-3, 1e3), st.floats(-1e3, 1e3))
def test_scaling_keeps_order_and_ignores_units(gain, offset):
    values = np.sort(np.random.default_rng(0).gamma(2, 400, 500)) - 1000
    moved = gain * (values + offset) - 3e3 * gain
    levels = fit_scaling(values).apply(values).astype(int)
    assert (np.diff(levels) >= 0).all() and np.abs(fit_scaling(moved).apply(moved) - levels).max() <= 2


def test_transparent_pixels_are_left_out(tmp_path):
    pixels = np.dstack([*BANDS[:3], np.full((20, 30), 255, np.uint8)])
    pixels[:, 10:, 3] = 0
    Image.fromarray(pixels).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read(tmp_path / "a.png"), BANDS[:3, :, :10])


def test_an_upload_can_open_no_other_file(write_raster, tmp_path):
    secret = write_raster("secret.tif", BANDS[:1])
    source = f"<SimpleSource><SourceFilename>{secret}</SourceFilename></SimpleSource>"
    vrt = f'<VRTDataset rasterXSize="30" rasterYSize="20"><VRTRasterBand band="1">{source}</VRTRasterBand></VRTDataset>'
    with rasterio.open(write_raster("a.tif", BANDS[:1]), "r+") as file:
        file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=str(secret))
    for content in (vrt.encode(), b"II*\0" + vrt.encode(), (tmp_path / "a.tif").read_bytes()):
        for bands in (None, "1"):
            with pytest.raises(ImageError):
                read(ImageBytes("a.tif", content), bands)


def test_size_is_checked_before_pixels_are_read(write_raster, monkeypatch):
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 700)
    with pytest.raises(ImageError, match="too large"):
        read(write_raster("a.tif", BANDS.astype("float64")), "1")


def test_every_real_raster_is_read_or_asks_for_bands(data):
    scenes = {scene.name.rpartition("/")[2]: scene for scene in gather_scenes(find_images([data / "rasters"]).images)}
    with pytest.raises(ImageError, match=r"6 bands.*--bands"):
        read_image(scenes.pop("L7_ETMs.tif"))
    images = {name: read_image(scene) for name, scene in scenes.items()}
    assert len(images) == 8 and all(30 < np.mean(image) < 200 for name, image in images.items() if name != "lc.tif")
    assert next(i for n, i in images.items() if "LC08" in n).info["rskg rendering"].startswith("bands B4,B3,B2")
    for name, scene in scenes.items():
        with Raster(scene) as raster, rasterio.open(scene.parts[0]) as file:
            assert raster.read().valid.mean() == pytest.approx(np.mean(file.dataset_mask() > 0), abs=0.002), name
