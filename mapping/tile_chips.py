"""What a model is shown of a tile, also where the tile has gaps."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rasterio.windows import Window

from ..core.arrays import Indices
from ..imagery.chips import Chip
from ..imagery.rasters import Patch, Raster
from ..imagery.scaling import fill_gaps
from .grid import TileGrid

# A window with this much data stays where it is.
_ENOUGH_DATA = 0.99


def read_tile(raster: Raster, grid: TileGrid, number: int, longest_side: int) -> Chip:
    window, cell = grid.window(number), grid.cell(number)
    wanted = grid.in_area(cell)
    if not wanted.any():
        return Chip(raster.name, valid=0)
    patch = raster.read(window, longest_side)
    if patch.valid.shape == (window.height, window.width):
        top, left = cell.row_off - window.row_off, cell.col_off - window.col_off
        wanted = wanted & patch.valid[top : top + cell.height, left : left + cell.width]
    elif not raster.is_all_valid:
        # Shrinking can hide a few valid pixels, and each must get a label.
        wanted = wanted & raster.valid_pixels(cell)
    if not wanted.any():
        return Chip(raster.name, valid=0)
    if patch.valid.mean() < _ENOUGH_DATA:
        data = _bounds_of(wanted, cell)
        if (moved := _towards_data(raster, window, data, 3 * longest_side)) != window:
            patch = raster.read(moved, longest_side)
        if not patch.valid.any():
            patch = raster.read(data)
    return Chip(raster.name, Image.fromarray(without_gaps(patch)), np.count_nonzero(wanted) / wanted.size)


def _bounds_of(valid: NDArray[np.bool_], cell: Window) -> Window:
    top, bottom = np.flatnonzero(valid.any(axis=1))[[0, -1]].tolist()
    left, right = np.flatnonzero(valid.any(axis=0))[[0, -1]].tolist()
    return Window(cell.col_off + left, cell.row_off + top, right - left + 1, bottom - top + 1)


def _towards_data(raster: Raster, window: Window, data: Window, longest_side: int) -> Window:
    """Of the windows of this size that hold `data`, the nearest of those with the most valid pixels."""
    lefts = _starts(data.col_off, data.width, window.width, raster.width)
    tops = _starts(data.row_off, data.height, window.height, raster.height)
    if len(lefts) == len(tops) == 1:
        return window
    around = Window(int(lefts[0]), int(tops[0]), len(lefts) - 1 + window.width, len(tops) - 1 + window.height)
    valid = raster.read(around, longest_side).valid
    counts = _running_sums(valid, len(tops), around.height)
    counts = _running_sums(counts.T, len(lefts), around.width).T
    rows, columns = np.nonzero(counts == counts.max())
    nearest = np.hypot(lefts[columns] - window.col_off, tops[rows] - window.row_off).argmin()
    return Window(int(lefts[columns[nearest]]), int(tops[rows[nearest]]), window.width, window.height)


def _starts(start: int, size: int, tile: int, length: int) -> Indices:
    """Where along one side a tile can start, and still hold a run of pixels."""
    return np.arange(max(0, start + size - tile), min(start, length - tile) + 1)


def _running_sums(values: NDArray[np.generic], count: int, length: int) -> NDArray[np.int32]:
    """The sums down each of `count` tiles that are a pixel apart. The rows stand for `length` pixels."""
    totals = np.pad(values.cumsum(axis=0, dtype=np.int32), ((1, 0), (0, 0)))
    scale = len(values) / length
    rows = round((length - count + 1) * scale)
    starts = np.rint(np.arange(count) * scale).astype(np.intp).clip(max=len(values) - rows)
    return np.asarray(totals[starts + rows] - totals[starts])


def without_gaps(patch: Patch) -> NDArray[np.uint8]:
    """Data that is narrower than the tile is mirrored to fill it. Enlarged, it would look like other things."""
    data = fill_gaps(patch.rgb, patch.valid)
    rows, columns = np.subtract(patch.valid.shape, data.shape[:2]).tolist()
    return np.pad(data, ((0, rows), (0, columns), (0, 0)), mode="symmetric") if rows or columns else data
