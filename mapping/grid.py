"""Cutting a raster into tiles."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rasterio.windows import Window

from ..core.arrays import Indices
from ..core.errors import InputError
from ..imagery.rasters import Raster
from .ground import pixel_metres

Length = int | str


@dataclass(frozen=True)
class Axis:
    """The tiles along one side. A tile's window is what the model sees, and its cell is the part of the map
    that it answers for. The cells cover the side exactly once."""

    length: int
    tile: int
    stride: int

    def __len__(self) -> int:
        return max(0, math.ceil((self.length - self.tile) / self.stride)) + 1

    def window(self, position: int) -> tuple[int, int]:
        """Its start and size. The last one moves inwards, so that the model sees a whole tile there too."""
        size = min(self.tile, self.length)
        return min(position * self.stride, self.length - size), size

    def cells_in(self, start: int, size: int) -> tuple[slice, Indices]:
        """The cells that a run of pixels crosses, and how many of its pixels each has."""
        lengths = np.diff(self.edges.clip(start, start + size))
        first, last = np.flatnonzero(lengths)[[0, -1]]
        return slice(first, last + 1), lengths[first : last + 1]

    @cached_property
    def edges(self) -> Indices:
        """Where tiles overlap, each keeps its middle."""
        inner = np.arange(1, len(self)) * self.stride + (self.tile - self.stride) // 2
        return np.array([0, *inner, self.length], dtype=np.int64)


@dataclass(frozen=True)
class TileGrid:
    """Tiles are numbered row by row."""

    rows: Axis
    columns: Axis

    def __len__(self) -> int:
        return len(self.rows) * len(self.columns)

    def window(self, number: int) -> Window:
        row, column = divmod(number, len(self.columns))
        (top, height), (left, width) = self.rows.window(row), self.columns.window(column)
        return Window(left, top, width, height)

    def cell(self, number: int) -> Window:
        left, top, right, bottom = self.cell_bounds(np.array(number)).tolist()
        return Window(left, top, right - left, bottom - top)

    def cell_bounds(self, numbers: Indices) -> Indices:
        """Left, top, right and bottom, along the first axis."""
        row, column = np.divmod(numbers, len(self.columns))
        xs, ys = self.columns.edges, self.rows.edges
        return np.stack([xs[column], ys[row], xs[column + 1], ys[row + 1]])


def lay_grid(raster: Raster, tile: Length, stride: Length | None = None) -> TileGrid:
    """A length is a number of pixels, or text such as '150m' or '2km'."""
    tiles, strides = _in_pixels(raster, tile), _in_pixels(raster, tile if stride is None else stride)
    if strides[0] > tiles[0] or strides[1] > tiles[1]:
        raise InputError("A stride longer than the tile would leave gaps in the map. Use a shorter one.")
    return TileGrid(Axis(raster.height, tiles[1], strides[1]), Axis(raster.width, tiles[0], strides[0]))


def _in_pixels(raster: Raster, length: Length) -> tuple[int, int]:
    """Across and down."""
    match = re.fullmatch(r"(\d{1,9})(?:px)?|(\d{1,9}(?:\.\d+)?)(k?m)", str(length).lower().replace(" ", ""))
    if not match or not float(match[1] or match[2]):
        raise InputError(f"'{length}' is not a length. Give pixels, such as 256, or metres, such as 150m.")
    if match[1]:
        return int(match[1]), int(match[1])
    if not (sizes := pixel_metres(raster)):
        raise InputError(f"{raster.name} has no coordinate system, so give lengths in pixels.")
    across, down = (round(float(match[2]) * (1000 if match[3] == "km" else 1) / size) for size in sizes)
    if min(across, down) < 1:
        raise InputError(f"{length} is less than a pixel of {raster.name}, which is {max(sizes):.3g} m.")
    return across, down
