"""A map as pixels. The writers read tile maps and pixel maps alike through this."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window, subdivide

from ...core.arrays import Indices
from ...imagery.rasters import Raster
from ..grid import TileGrid

NO_DATA = -1
#: The side of a GeoTIFF's blocks.
BLOCK = 512
_BLOCKS_ACROSS = 8


class ClassRaster(Protocol):
    """The finished map of one mosaic."""

    def read(self, window: Window) -> tuple[NDArray[np.int16], NDArray[np.uint8]]:
        """Each pixel's class, and the confidence in percent. The window is in the mosaic's pixels.

        A class is a position in the labels, or the number of labels for `unknown`. It is `NO_DATA` where the
        mosaic has no data, and outside the map's area.
        """


def windows_of(extent: Window) -> list[Window]:
    """It in parts that fit in memory, row by row."""
    return list(subdivide(extent, BLOCK, BLOCK * _BLOCKS_ACROSS))


@dataclass(frozen=True)
class PaintedTiles(ClassRaster):
    """Each pixel that has data takes its tile's answer."""

    raster: Raster
    grid: TileGrid
    answers: NDArray[Any]

    def read(self, window: Window) -> tuple[NDArray[np.int16], NDArray[np.uint8]]:
        rows, heights = self.grid.rows.cells_in(window.row_off, window.height)
        columns, widths = self.grid.columns.cells_in(window.col_off, window.width)
        cells = self.answers.reshape(len(self.grid.rows), -1)[rows, columns]
        classes = cells["label"].astype(np.int16).repeat(widths, axis=1).repeat(heights, axis=0)
        percents = np.rint(100 * np.nan_to_num(cells["score"])).astype(np.uint8)
        percents = percents.repeat(widths, axis=1).repeat(heights, axis=0)
        is_partial = (cells["valid"] > 0) & (cells["valid"] < 1)
        if is_partial.any():
            classes[~self.grid.in_area(window)] = NO_DATA
        if not self.raster.is_all_valid:
            for run in _runs(is_partial, heights, widths):
                source = Window(window.col_off + run.col_off, window.row_off + run.row_off, run.width, run.height)
                classes[run.toslices()][~self.raster.valid_pixels(source)] = NO_DATA
        return classes, percents


def _runs(chosen: NDArray[np.bool_], heights: Indices, widths: Indices) -> Iterator[Window]:
    """The pixels of each run of chosen cells along a row. Reading only these leaves the rest of a raster unread."""
    tops, lefts = np.cumsum([0, *heights]).tolist(), np.cumsum([0, *widths]).tolist()
    for row, line in enumerate(chosen):
        for first, stop in np.flatnonzero(np.diff(line, prepend=False, append=False)).reshape(-1, 2):
            yield Window(lefts[first], tops[row], lefts[stop] - lefts[first], tops[row + 1] - tops[row])
