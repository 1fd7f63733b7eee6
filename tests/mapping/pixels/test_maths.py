"""Interpolation, upsampling and windows, against formulas that are written out."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.ndimage import map_coordinates

from rskg.imagery.rasters import Patch
from rskg.imagery.tone import fit_tone
from rskg.mapping.pixels import painting, views
from rskg.mapping.pixels.features import Surroundings
from rskg.mapping.pixels.interpolation import interpolate

PLACES = st.lists(st.floats(-2, 9), min_size=1, max_size=5).map(np.array)


@given(st.integers(1, 6), st.integers(1, 6), PLACES, PLACES)
def test_interpolation_is_scipys(height, width, rows, columns):
    grid = np.random.default_rng(0).normal(size=(height, width, 2)).astype(np.float32)
    places = np.meshgrid(rows - 0.5, columns - 0.5, indexing="ij")
    wanted = np.dstack([map_coordinates(grid[..., n], places, order=1, mode="nearest") for n in range(2)])
    np.testing.assert_allclose(interpolate(grid, rows, columns), wanted, atol=1e-5)


@given(st.integers(2, 9), st.integers(2, 9), st.sampled_from([2, 4]), st.integers(0, 99))
def test_upsampling_is_a_vote_by_nearness_and_colour(height, width, step, seed):
    random = np.random.default_rng(seed)
    rgb = random.integers(0, 60, (height, width, 3), dtype=np.uint8)
    rows, columns = (painting._lattice(0, length, step, length) for length in (height, width))
    shares = random.dirichlet(np.ones(3), (len(rows), len(columns))).astype(np.float32)
    around = Surroundings(0, 0, 0, Patch(rgb, np.ones((height, width), bool)))
    best, _ = painting._upsampled(shares, around, rows, columns, step)
    for y, x in np.ndindex(height, width):
        votes = np.zeros(3)
        for down, across in np.ndindex(2, 2):
            row, column = y // step + down, x // step + across
            nearness = (1.05 - abs(y / step - row)) * (1.05 - abs(x / step - column))
            difference = np.mean((rgb[y, x].astype(float) - rgb[rows[row], columns[column]]) ** 2)
            votes += shares[row, column] * nearness / (1 + difference / painting._COLOUR_REACH**2)
        assert votes[best[y, x]] == pytest.approx(votes.max(), rel=1e-4)


@given(st.integers(1, 5_000), st.sampled_from([(256, 8, 4), (512, 16, 4), (256, 1, 0)]), st.data())
def test_windows_cover_every_pixel_of_a_span(length, kind, data):
    start = data.draw(st.integers(0, length - 1))
    stop = data.draw(st.integers(start + 1, length))
    starts, pixels = views._starts(length, (start, stop), 0, *kind), np.arange(start, stop)
    own = starts[views.Level(0, kind[0], starts, starts).nearest(starts, pixels)]
    assert ((own <= pixels) & (pixels < own + kind[0])).all()


@given(st.integers(0, 255), st.integers(0, 255))
def test_toning_keeps_the_order_of_levels(first, second):
    tone = fit_tone(np.linspace(first, second, 99).astype(np.uint8)).astype(int)
    assert (np.diff(tone) >= 0).all()
    assert (tone[0], tone[-1]) == (0, 255)
