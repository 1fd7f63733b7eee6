import numpy as np
import pytest
from hypothesis import given, strategies as st

from rskg.imagery.heat import locate, name_place


@given(height=st.integers(1, 9), width=st.integers(1, 9), seed=st.integers(0, 99), offset=st.floats(-5, 5))
def test_heat_runs_up_to_one_whatever_the_evidences_level(height, width, seed, offset):
    random = np.random.default_rng(seed)
    evidence, grid = random.normal(size=(height, width)), random.normal(size=(height, width, 8))
    heat = np.array(locate(evidence, grid))
    assert heat.min() >= 0
    assert heat.max() == 1
    np.testing.assert_allclose(locate(evidence + offset, grid), heat, atol=0.011)


def test_a_thing_that_fills_the_image_lights_all_of_it():
    heat = locate(3 + np.random.default_rng(0).normal(0, 0.05, (7, 7)), None)
    assert np.min(heat) > 0.8
    assert name_place(heat) == "most of the image"


def test_one_stray_cell_is_outvoted_by_the_cells_like_it():
    grid, evidence = np.zeros((6, 6, 4)), np.zeros((6, 6))
    grid[:, :3, 0], evidence[:, :3], evidence[0, 5] = 1, 3, 5
    heat = np.array(locate(evidence, grid))
    assert heat[:, :3].min() == 1
    assert heat[:, 3:].max() == 0


@pytest.mark.parametrize(
    ("cell", "place"), [((0, 0), "top left"), ((0, 6), "top right"), ((3, 3), "centre"), ((6, 3), "bottom")]
)
def test_a_place_is_named_by_its_row_and_column(cell, place):
    heat = np.zeros((7, 7))
    heat[cell] = 1
    assert name_place(heat.tolist()) == place
