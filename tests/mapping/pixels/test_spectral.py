"""Bands beyond the visible, which are read through the graph's facts."""

import numpy as np
import pytest
from rasterio import Affine

BANDS = ["red", "green", "blue", "nir", "swir16"]
TRUTH = np.tile(np.arange(100) // 53, (60, 1))


def categories(first, second):
    facts = {"zorp": first, "blick": second}
    return [{"name": name, "facts": [[name, "nir", nir], [name, "swir", "0.1 to 0.2"]]} for name, nir in facts.items()]


@pytest.fixture
def pixels():
    """Its halves look the same, and differ only in near infrared."""
    values = np.random.default_rng(0).normal(0, 30, (5, *TRUTH.shape)) + np.reshape([500, 600, 400, 0, 1500], (5, 1, 1))
    values[3] += np.where(TRUTH, 4_500, 1_500)
    return values.astype(np.uint16)


@pytest.fixture
def by_facts(mapped, tiny_siglip):
    def by_facts(rasters, first="0.12 to 0.18", second="0.42 to 0.48"):
        return mapped(rasters, None, categories=categories(first, second), encoder=tiny_siglip)

    return by_facts


def test_editing_a_spectral_fact_changes_the_map(write_raster, pixels, by_facts):
    raster = write_raster("in.tif", pixels, descriptions=BANDS)
    assert by_facts(raster).agreement(TRUTH) > 0.97
    assert by_facts(raster, "0.42 to 0.48", "0.12 to 0.18").agreement(1 - TRUTH) > 0.97


@pytest.mark.parametrize("shift", [0, 0.4])
def test_a_mosaic_takes_each_band_by_its_name(write_raster, ground, pixels, by_facts, shift):
    west = write_raster("west.tif", pixels[..., :40], descriptions=BANDS)
    place = ground.place @ Affine.translation(30 + shift, 0)
    east = write_raster("east.tif", pixels[::-1, :, 30:], descriptions=BANDS[::-1], transform=place)
    assert np.mean(by_facts([west, east]).classes[:, :100] == TRUTH) > 0.97


@pytest.mark.parametrize(("count", "left_out"), [(4, "swir16"), (3, "blue, green, nir, red, swir16")])
def test_rasters_with_different_bands_use_those_that_all_have(write_raster, pixels, by_facts, count, left_out):
    far = write_raster("far.tif", pixels[:count], descriptions=BANDS[:count], crs="EPSG:32634")
    found = by_facts([write_raster("in.tif", pixels, descriptions=BANDS), far])
    assert f"does without them: {left_out}." in found.notes
    fewer = write_raster("fewer.tif", pixels[:count], descriptions=BANDS[:count])
    np.testing.assert_array_equal(found.classes, by_facts([fewer, far]).classes)


def test_loose_band_files_of_two_resolutions_are_one_scene(write_raster, ground, pixels, by_facts, tmp_path):
    for band, plane in zip(("B04", "B03", "B02", "B08", "B11"), pixels, strict=True):
        step = 2 if band == "B11" else 1
        place = ground.place @ Affine.scale(step)
        write_raster(f"in/T33SWV_20200101T100000_{band}.tif", plane[None, ::step, ::step], transform=place)
    found = by_facts(tmp_path / "in")
    assert "uses the bands blue, green, red, nir, swir16." in found.notes
    assert found.agreement(TRUTH) > 0.97
