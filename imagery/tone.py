"""Brightening dim imagery. The encoders learnt from photographs, and tell dark things apart poorly."""

import math

import numpy as np
from numpy.typing import NDArray

from .scaling import Scaling

_PERCENTILES = (0.1, 99.7)
# A scene that is all water or all forest is dark in its own right, so there is a limit to each step.
_HIGHEST_BLACK, _LOWEST_WHITE, _STRONGEST_GAMMA = 30.0, 160.0, 0.6
_FOOTROOM = 0.8
_MIDDLE_GREY = 0.4
_THICKEST_HAZE, _NARROWEST_RANGE, _HAZE_FOOTROOM, _HAZE_GAMMA = 70.0, 64.0, 4.0, 0.8


def fit_tone(sample: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The new level for each of the 256. All three bands share it, so that colours keep their meaning."""
    levels = np.arange(256, dtype=np.uint8)
    if not sample.size:
        return levels
    dark, bright = np.percentile(sample, _PERCENTILES).tolist()
    black, white = min(_FOOTROOM * dark, _HIGHEST_BLACK), max(bright, _LOWEST_WHITE)
    median = min(max((float(np.median(sample)) - black) / (white - black), 1e-3), _MIDDLE_GREY)
    return Scaling(black, white, max(math.log(_MIDDLE_GREY) / math.log(median), _STRONGEST_GAMMA)).apply(levels)


def without_haze(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """One image with each band's dark level taken off, and one gain. Its texture shows, and its true colour is lost."""
    dark, bright = np.percentile(rgb[::4, ::4], (0.5, 99.5), axis=(0, 1))
    haze = np.minimum(dark, _THICKEST_HAZE)
    white = max(float((bright - haze).max()), _NARROWEST_RANGE)
    scaling = Scaling(-_HAZE_FOOTROOM, white, _HAZE_GAMMA, tuple(haze.tolist()))
    levels = scaling.apply(np.tile(np.arange(256, dtype=np.uint8), (3, 1)))
    return levels[np.arange(3), rgb]
