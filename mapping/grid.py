"""Cutting a raster into tiles."""

import math
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import rasterio.features
import shapely
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.windows import Window

from ..core.arrays import Indices
from ..core.errors import InputError
from ..imagery.rasters import Raster
from .frames import Frame
from .ground import pixel_metres

Length = int | str

#: In pixels, for a raster with no place on the Earth.
UNPLACED_TILE = 256
# A tile of 100 to 200 m shows about one scene. Of coarse pixels, a model needs more than that holds.
_LEAST_METRES = 100
_FEWEST_PIXELS = 32
_MOST_PIXELS = 2_048
_BATCH = 20_000


@dataclass(frozen=True)
class Axis:
    """The tiles along one side. A tile's window is what the model sees, and its cell is the part of the map
    that it answers for. The cells cover the mapped pixels exactly once."""

    length: int
    tile: int
    stride: int
    #: Where the mapped pixels start and stop, if they are not the whole side. The windows stay where they are.
    span: tuple[int, int] | None = None

    def __len__(self) -> int:
        return len(self.edges) - 1

    def window(self, position: int) -> tuple[int, int]:
        """Its start and size. The last one moves inwards, so that the model sees a whole tile there too."""
        size = min(self.tile, self.length)
        return min((self._cell_at(self.start) + position) * self.stride, self.length - size), size

    def cells_in(self, start: int, size: int) -> tuple[slice, Indices]:
        """The cells that a run of pixels crosses, and how many of its pixels each has."""
        lengths = np.diff(self.edges.clip(start, start + size))
        first, last = np.flatnonzero(lengths)[[0, -1]]
        return slice(first, last + 1), lengths[first : last + 1]

    @property
    def start(self) -> int:
        return self.span[0] if self.span else 0

    @property
    def stop(self) -> int:
        return self.span[1] if self.span else self.length

    @cached_property
    def edges(self) -> Indices:
        cells = np.arange(self._cell_at(self.start), self._cell_at(self.stop - 1))
        return np.array([self.start, *((cells + 1) * self.stride + self._margin), self.stop], dtype=np.int64)

    @property
    def _margin(self) -> int:
        """Where tiles overlap, each keeps its middle."""
        return (self.tile - self.stride) // 2

    def _cell_at(self, pixel: int) -> int:
        """Counted along the whole side."""
        last = max(0, math.ceil((self.length - self.tile) / self.stride))
        return min(max(0, (pixel - self._margin) // self.stride), last)


@dataclass(frozen=True)
class TileGrid:
    """Tiles are numbered row by row."""

    rows: Axis
    columns: Axis
    #: In the raster's pixels. Only those whose middles lie in it are mapped. None is all of them.
    area: Any = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.rows) * len(self.columns)

    @property
    def extent(self) -> Window:
        """The part of the raster that the map covers."""
        rows, columns = self.rows, self.columns
        return Window(columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start)

    def over(self, frame: Frame) -> "TileGrid":
        """Tiles of the same size on a larger raster."""
        return TileGrid(replace(self.rows, length=frame.height), replace(self.columns, length=frame.width))

    def cut_to(self, area: Any, extent: Window) -> "TileGrid":
        rows, columns = extent.toranges()
        return TileGrid(replace(self.rows, span=rows), replace(self.columns, span=columns), area)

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

    def in_area(self, window: Window, shape: tuple[int, int] | None = None) -> NDArray[np.bool_]:
        """For each pixel of a window, or of a copy of it with that height and width."""
        height, width = shape or (window.height, window.width)
        if self.area is None:
            return np.broadcast_to(True, (height, width))  # it takes no memory, however large a tile is
        (top, bottom), (left, right) = window.toranges()
        part = shapely.clip_by_rect(self.area, left - 1, top - 1, right + 1, bottom + 1)
        if part.is_empty:
            return np.zeros((height, width), dtype=bool)
        place = Affine(window.width / width, 0, left, 0, window.height / height, top)
        return np.asarray(rasterio.features.geometry_mask([part], (height, width), place, invert=True))

    def outside_area(self) -> Indices:
        """The numbers of the tiles that lie within the area's bounds, but don't touch it."""
        outside = [np.zeros(0, dtype=np.int64)]
        if self.area is not None:
            for start in range(0, len(self), _BATCH):
                numbers = np.arange(start, min(start + _BATCH, len(self)))
                # Around the middles of each cell's pixels.
                boxes = shapely.box(*self.cell_bounds(numbers) + np.array([[0.49], [0.49], [-0.49], [-0.49]]))
                tree = shapely.STRtree(boxes)
                outside.append(np.delete(numbers, tree.query(self.area, "intersects")))
        return np.concatenate(outside)


def default_tile(raster: Raster) -> Length:
    """The size that suits its resolution. In pixels it is a power of two, as a file's blocks are."""
    if not (sizes := pixel_metres(raster)):
        return UNPLACED_TILE
    pixels = _FEWEST_PIXELS
    while pixels * max(sizes) < _LEAST_METRES and pixels < _MOST_PIXELS:
        pixels *= 2
    return np.format_float_positional(pixels * max(sizes), precision=4, fractional=False, trim="-") + "m"


def lay_grid(raster: Raster, tile: Length, stride: Length | None = None) -> TileGrid:
    """A length is a number of pixels, or text such as '150m' or '2km'."""
    tiles, strides = _in_pixels(raster, tile), _in_pixels(raster, tile if stride is None else stride)
    if strides[0] > tiles[0] or strides[1] > tiles[1]:
        raise InputError(
            f"A stride longer than the tile, which is {min(tiles)} pixels, would leave gaps in the map. "
            "Use a shorter one, or a larger tile."
        )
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
