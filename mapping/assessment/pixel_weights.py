"""How much each pixel of a class raster counts."""

import math
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from ...imagery.rasters import Raster
from ..frames import Frame
from ..outputs.pixel_areas import PixelAreas


class PixelWeights:
    """A pixel's area in square metres. Where the raster isn't placed on the Earth, each pixel counts as 1."""

    def __init__(self, frame: Frame) -> None:
        with np.errstate(invalid="ignore"):
            self._areas = PixelAreas(cast(Raster, frame), Window(0, 0, frame.width, frame.height))
        uniform = self._areas.uniform
        self.is_on_earth = uniform is None or math.isfinite(uniform)
        self._uniform = uniform if self.is_on_earth else 1.0

    def within(self, window: Window) -> NDArray[np.float64]:
        if self._uniform:
            return np.broadcast_to(self._uniform, (window.height, window.width))
        return self._areas.within(window)

    def totals(self, window: Window, groups: NDArray[Any], count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """The pixels and the area of each of `count` groups. `groups` has a number for each pixel of the window."""
        pixels = np.bincount(groups.ravel(), minlength=count)[:count]
        if self._uniform:
            return pixels, pixels * self._uniform
        return pixels, np.bincount(groups.ravel(), self.within(window).ravel(), count)[:count]
