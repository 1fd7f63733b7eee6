"""Which bands count as reflectance, and how their values become it."""

import numpy as np
import pytest
import rasterio
from hypothesis import given, strategies as st

from rskg.imagery.bands import Band
from rskg.imagery.rasters import Raster
from rskg.imagery.rendering import Rendering
from rskg.imagery.scenes import as_scene
from rskg.imagery.spectra import fit_spectrum
from rskg.mapping.sources import find_scenes

ROLES = ["blue", "green", "red", "nir", "swir16"]
BANDS = [Band(0, number, role, "undefined", role) for number, role in enumerate(ROLES, 1)]
COVERS = {
    "water": [0.04, 0.05, 0.03, 0.015, 0.008],
    "forest": [0.02, 0.05, 0.025, 0.35, 0.15],
    "soil": [0.1, 0.14, 0.19, 0.27, 0.36],
}
UNITS = {"floats": (1, 0), "ten thousandths": (1e-4, 0), "with 1000": (1e-4, -0.1), "Landsat": (2.75e-5, -0.2)}
NOISE = np.random.default_rng(0).integers(1, 255, (13, 24, 24))


def reflectance(covers, seed=0):
    """A row a band."""
    means = np.repeat([COVERS[cover] for cover in covers], 200, axis=0).T
    return means * np.random.default_rng(seed).uniform(0.85, 1.15, means.shape)


def stored(shares, units):
    scale, offset = UNITS[units]
    return shares.astype(np.float32) if scale == 1 else np.rint((shares - offset) / scale).astype(np.uint16)


def spectrum_of(source, bands=None):
    (scene,) = find_scenes(source, Rendering.parse(bands))
    with Raster(scene) as raster:
        return raster.fit_spectrum()


def read_back(spectrum, values):
    return spectrum.reflectance(values[:, None])[0].T


@given(st.sets(st.sampled_from(list(COVERS)), min_size=1), st.sampled_from(list(UNITS)), st.integers(0, 9))
def test_usual_units_are_recognised(covers, units, seed):
    if covers == {"soil"}:  # with nothing dark, ten thousandths can't be told from those with 1000
        covers |= {"water"}
    shares = reflectance(sorted(covers), seed)
    values = stored(shares, units)
    np.testing.assert_allclose(read_back(fit_spectrum(BANDS, values, None, False), values), shares, atol=1e-4)


@given(st.floats(300, 600), st.floats(0, 40))
def test_counts_are_estimated_whatever_their_gain_and_haze(gain, haze):
    shares = reflectance(COVERS)[:4]  # 8 bits with short-wave infrared are taken for Landsat's, whose gains differ
    counts = np.rint(gain * shares + haze).clip(0, 255).astype(np.uint8)
    spectrum = fit_spectrum(BANDS[:4], counts, None, False)
    assert not spectrum.has_units
    np.testing.assert_allclose(read_back(spectrum, counts)[2:], shares[2:], atol=0.03)


def test_counts_of_open_water_are_not_stretched_into_land():
    counts = np.rint(600 * reflectance(["water"]) + 8).astype(np.uint8)
    assert read_back(fit_spectrum(BANDS, counts, None, False), counts)[3].max() < 0.05


@pytest.mark.parametrize("units", [*UNITS, "tags"])
def test_a_sentinel_2_scene_has_the_same_reflectance_in_any_units(data, write_raster, units):
    (scene,) = find_scenes(sorted((data / "multispectral/sentinel2_amazon").glob("*.tif")), Rendering())
    with Raster(scene) as raster:
        names, bands = raster.fit_spectrum().names, raster.fit_spectrum().bands
        shares = (raster._stack.read(None, (raster.height, raster.width), bands).clip(min=1_001) - 1_000.0) / 1e4
    values = np.rint((shares + 0.3) / 5e-5).astype(np.uint16) if units == "tags" else stored(shares, units)
    path = write_raster("in.tif", values, descriptions=names)
    if units == "tags":
        with rasterio.open(path, "r+") as file:
            file.scales, file.offsets = [5e-5] * len(names), [-0.3] * len(names)
    np.testing.assert_allclose(spectrum_of(path).reflectance(values), np.moveaxis(shares, 0, -1), atol=1e-4)


def test_gaps_in_any_band_and_an_overview_that_misses_the_data_change_no_units(write_raster):
    values = np.zeros((5, 600, 1_200), np.uint16)
    values[:, :, 2] = stored(reflectance(COVERS), "with 1000")
    values[4, :50] = 0
    spectrum = spectrum_of(write_raster("in.tif", values, descriptions=ROLES, nodata=0))
    assert (spectrum.scales[0], spectrum.offsets[0]) == UNITS["with 1000"]


@pytest.mark.parametrize(
    ("descriptions", "others"),
    [
        (["B8", "B8A", "B10", "B11", "SCL", "AOT", "QA60", "MSK_CLDPRB"], ["nir", "swir16", "b8a"]),
        (["nir", "nir08", "Red Edge", "NDVI", "elevation", "ST_B10", "thermal"], ["nir", "nir08", "rededge"]),
        (["NIR", "cloud_mask_2020", "swir1"], ["nir", "swir16"]),
    ],
)
def test_masks_indices_and_heat_are_no_bands(write_raster, descriptions, others):
    pixels = NOISE[: 3 + len(descriptions)].astype(np.uint16)
    path = write_raster("in.tif", pixels, descriptions=["red", "green", "blue", *descriptions])
    assert spectrum_of(path).names == ["red", "green", "blue", *others]


@pytest.mark.parametrize("colours", [None, ["red", "green", "blue", "alpha"]])
def test_a_picture_has_no_spectrum(write_raster, colours):
    pixels = np.concatenate([NOISE[:3], 255 * (NOISE[:1] > 9)])[: 4 if colours else 3].astype(np.uint8)
    with Raster(as_scene(write_raster("in.tif", pixels, colours=colours))) as raster:
        assert raster.fit_spectrum() is None


@pytest.mark.parametrize(
    ("count", "shown", "numbers"),
    [
        (4, None, {"red": 1, "green": 2, "blue": 3, "nir": 4}),
        (4, "4,1,2", {"red": 1, "green": 2, "blue": 3, "nir": 4}),
        (4, "3,2,1", {"blue": 1, "green": 2, "red": 3, "nir": 4}),
        (7, "3,2,1", {"blue": 1, "green": 2, "red": 3, "nir": 4, "swir16": 5, "swir22": 7}),
    ],
)
def test_unnamed_bands_take_their_usual_roles(write_raster, count, shown, numbers):
    spectrum = spectrum_of(write_raster("in.tif", NOISE[:count].astype(np.uint8)), shown)
    assert {name: band.number for name, band in zip(spectrum.names, spectrum.bands, strict=True)} == numbers


@pytest.mark.parametrize(
    ("pattern", "bands", "names"),
    [
        ("LC08_L1TP_191031_20240310_20240311_02_T1_B{}.TIF", range(1, 12), "coastal blue green red nir swir16 swir22"),
        ("LT05_L1TP_191031_19900310_20200311_02_T1_B{}.TIF", range(1, 8), "blue green red nir swir16 swir22"),
        (
            "LC09_L2SP_191031_20240310_20240311_02_T1_{}.TIF",
            ["SR_B2", "SR_B3", "SR_B4", "SR_B5", "SR_B6", "ST_B10", "ST_QA", "QA_RADSAT"],
            "blue green red nir swir16",
        ),
        (
            "S2B_MSIL2A_20240312T101629_N0510_R065_T32TQM_20240312T141234.SAFE/T32TQM_20240312T101629_{}.tif",
            ["B02_10m", "B03_10m", "B04_10m", "B08_10m", "B04_20m", "B8A_20m", "B11_20m", "AOT_10m", "WVP_10m"],
            "blue green red nir swir16 b8a",
        ),
        (
            "S2B_32TQM_20240312_0_L2A/{}.tif",
            ["red", "green", "blue", "nir", "nir08", "rededge1", "swir16", "aot"],
            "blue green red nir swir16 nir08 rededge1",
        ),
    ],
    ids=["Landsat 8", "Landsat 5", "Landsat level 2", "SAFE", "Earth Search"],
)
def test_a_product_gives_its_bands_of_reflected_light(write_raster, tmp_path, pattern, bands, names):
    for band in bands:
        write_raster(pattern.format(band), 8_000 + NOISE[:1].astype(np.uint16))
    assert sorted(spectrum_of(tmp_path).names) == sorted(names.split())
