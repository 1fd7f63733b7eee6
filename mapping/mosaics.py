"""Scenes that overlap, read as one raster. Each pixel comes from the first scene that has data there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from ..core.arrays import Indices
from ..core.errors import InputError
from ..imagery.rasters import Patch, Raster
from ..imagery.scenes import Scene
from .frames import Coordinates, Frame, Move

#: The scenes that one reader keeps open. A process may open only so many files.
MOST_OPEN = 8
# Between coordinate systems, only every so many pixels are moved exactly.
_EXACT_EVERY = 32
# In pixels.
_ROUNDING = 1e-3


@dataclass(frozen=True)
class Mosaic:
    """One scene, or several that overlap."""

    scenes: Sequence[Scene]
    #: The first scene's grid, made large enough for them all.
    frame: Frame
    #: Each scene's own.
    frames: Sequence[Frame]
    #: Each scene's left, top, right and bottom, in the mosaic's pixels.
    bounds: Indices

    @property
    def name(self) -> str:
        return self.scenes[0].name

    def open(self) -> Raster:
        return Raster(self.scenes[0]) if len(self.scenes) == 1 else MosaicRaster(self)

    def fineness(self, position: int) -> float:
        """About how many of a scene's pixels lie along one of the mosaic's."""
        left, top, right, bottom = self.bounds[position].tolist()
        frame = self.frames[position]
        return math.sqrt(frame.width * frame.height / max(1, (right - left) * (bottom - top)))


def join_scenes(scenes: Sequence[Scene], frames: Sequence[Frame]) -> Mosaic:
    first = frames[0]
    bounds = [[0, 0, first.width, first.height]]
    for scene, frame in zip(scenes[1:], frames[1:], strict=True):
        outline = frame.outline_in(first)
        if not np.isfinite(outline).all():
            raise InputError(
                f"{scene.name} reaches too far for the coordinate system of {scenes[0].name}. "
                "Name it first, or map them apart."
            )
        bounds.append([*np.floor(outline.min(axis=0) + _ROUNDING), *np.ceil(outline.max(axis=0) - _ROUNDING)])
    boxes = np.array(bounds, dtype=np.int64)
    left, top = boxes[:, :2].min(axis=0).tolist()
    right, bottom = boxes[:, 2:].max(axis=0).tolist()
    whole = first.part(Window(left, top, right - left, bottom - top))
    return Mosaic(scenes, whole, frames, boxes - [left, top, left, top])


class MosaicRaster(Raster):
    """An open mosaic. It has no files of its own, and opens a scene only once its pixels are needed."""

    def __init__(self, mosaic: Mosaic) -> None:
        self._mosaic = mosaic
        self._open: dict[int, Raster] = {}
        self._moves: dict[int, Move] = {}
        self.name = mosaic.name
        self.crs, self.transform = mosaic.frame.crs, mosaic.frame.transform
        self.height, self.width = mosaic.frame.height, mosaic.frame.width

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    @property
    def is_all_valid(self) -> bool:
        return False

    def valid_pixels(self, window: Window) -> NDArray[np.bool_]:
        return self.read(window).valid

    def read(self, window: Window | None = None, longest_side: int | None = None, *, spectra: bool = False) -> Patch:
        window = window or Window(0, 0, self.width, self.height)
        step = max(1.0, max(window.width, window.height) / (longest_side or math.inf))
        columns, rows = _centres(window.col_off, window.width, step), _centres(window.row_off, window.height, step)
        shape, settled = (len(rows), len(columns)), self._mosaic.scenes[0].settled
        spectrum = settled.spectrum if settled and spectra else None
        shares = np.zeros((*shape, len(spectrum.bands)), np.float32) if spectrum else None
        patch = Patch(np.zeros((*shape, 3), np.uint8), np.zeros(shape, bool), shares)
        near = self._near(window)
        for position in near:
            left, top, right, bottom = self._mosaic.bounds[position]
            across = slice(*np.searchsorted(columns, [left, right]))
            down = slice(*np.searchsorted(rows, [top, bottom]))
            part = patch[down, across]
            if not part.valid.all():
                self._make_room(position, near)
                self._fill_from(position, part, columns[across], rows[down], step)
        return patch

    def _near(self, window: Window) -> list[int]:
        left, top, right, bottom = self._mosaic.bounds.T
        across = (left < window.col_off + window.width) & (right > window.col_off)
        down = (top < window.row_off + window.height) & (bottom > window.row_off)
        return list(np.flatnonzero(across & down).tolist())

    def _make_room(self, position: int, near: Sequence[int]) -> None:
        if position not in self._open and len(self._open) >= MOST_OPEN:
            # In a deep stack, the last scene is the least likely to be needed again.
            unneeded = [other for other in self._open if other not in near] or [max(self._open)]
            self._open.pop(unneeded[0]).close()

    def _raster(self, position: int) -> Raster:
        if position not in self._open:
            self._open[position] = Raster(self._mosaic.scenes[position])
        return self._open[position]

    def _fill_from(self, position: int, part: Patch, columns: Coordinates, rows: Coordinates, step: float) -> None:
        """Fill the part's gaps from one scene. The columns and rows are the middles of its pixels."""
        offset = self._mosaic.frames[position].offset_in(self._mosaic.frame)
        if offset and step == 1:
            window = Window(int(columns[0]) - offset[0], int(rows[0]) - offset[1], len(columns), len(rows))
            found = self._raster(position).read(window, spectra=part.spectra is not None)
            for own, theirs in zip(part.layers(), found.layers(), strict=True):
                np.copyto(own, theirs, where=(found.valid & ~part.valid)[..., None])
            part.valid[found.valid] = True
        else:
            self._resample(position, part, columns, rows, step)

    def _resample(self, position: int, part: Patch, columns: Coordinates, rows: Coordinates, step: float) -> None:
        frame = self._mosaic.frames[position]
        if position not in self._moves:
            self._moves[position] = self._mosaic.frame.move_to(frame)
        x, y = _moved(self._moves[position], columns, rows, _EXACT_EVERY * math.ceil(step))
        wanted = ~part.valid & (x >= 0) & (x < frame.width) & (y >= 0) & (y < frame.height)
        if not wanted.any():
            return
        x, y = x[wanted], y[wanted]
        # A finer scene is shrunk as it is read, in the same blocks of pixels whatever the window is.
        block = max(1, int(step * self._mosaic.fineness(position)))
        left, width = _span(x, block, frame.width)
        top, height = _span(y, block, frame.height)
        window, side = Window(left, top, width, height), math.ceil(max(width, height) / block)
        found = self._raster(position).read(window, side, spectra=part.spectra is not None)
        found_rows = ((y - top) * found.valid.shape[0] / height).astype(np.intp)
        found_columns = ((x - left) * found.valid.shape[1] / width).astype(np.intp)
        for own, theirs in zip(part.layers(), found.layers(), strict=True):
            own[wanted] = theirs[found_rows, found_columns]
        part.valid[wanted] = found.valid[found_rows, found_columns]


def _centres(start: int, length: int, step: float) -> Coordinates:
    count = max(1, round(length / step))
    return start + (np.arange(count) + 0.5) * length / count


def _span(places: Coordinates, block: int, length: int) -> tuple[int, int]:
    """The start and the size of the whole blocks that hold the places."""
    start = int(places.min() // block) * block
    stop = int(places.max() // block + 1) * block
    return start, min(stop, length) - start


def _moved(move: Move, columns: Coordinates, rows: Coordinates, spacing: int) -> NDArray[Any]:
    """Where each pixel lands: x and y, along the first axis. Most are interpolated, which is far faster.

    The exact points are the same for every window, so a pixel always lands in the same place.
    """
    across, before_columns, column_shares = _knots(columns, spacing)
    down, before_rows, row_shares = _knots(rows, spacing)
    with np.errstate(invalid="ignore"):
        points = np.array(move(*np.meshgrid(across, down)))
        points = points[:, :, before_columns] + np.diff(points, axis=2)[:, :, before_columns] * column_shares
        points = points[:, before_rows] + np.diff(points, axis=1)[:, before_rows] * row_shares[:, None]
    # Or rounding would decide for a middle that lies on the border of two pixels.
    return np.asarray(points + _ROUNDING)


def _knots(places: Coordinates, spacing: int) -> tuple[Coordinates, Indices, Coordinates]:
    """Multiples of `spacing` around the places. For each place: the one before it, and how far it is to the next."""
    before, rest = np.divmod(places, spacing)
    knots = np.arange(before[0], before[-1] + 2) * spacing
    return knots, (before - before[0]).astype(np.int64), rest / spacing
