"""The square windows that the encoders see, at each of several sizes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image
from rasterio.windows import Window

from ...core.arrays import Indices
from ...imagery.chips import Chip
from ...imagery.rasters import Raster
from ...imagery.scenes import Scene
from ..areas import LONGEST_SIDE, Tiles
from .survey import Survey

#: The cells along a side of a window of the detail encoder.
CELLS = 32
# Neighbouring windows share at least this many cells, over which one fades into the other.
_SHARED_CELLS = 4
#: How far around a pixel its features reach, in pixels after shrinking.
MARGIN = 32


@dataclass(frozen=True)
class Level:
    """The windows of one size on one mosaic, numbered row by row from `first`."""

    first: int
    side: int
    tops: Indices
    lefts: Indices

    def __len__(self) -> int:
        return len(self.tops) * len(self.lefts)

    def number(self, row: Indices | int, column: Indices | int) -> Indices:
        return np.asarray(self.first + row * len(self.lefts) + column)

    def nearest(self, starts: Indices, places: Indices) -> Indices:
        """Along one side, the position of the window whose middle is nearest to each place."""
        return np.searchsorted((starts[:-1] + starts[1:] + self.side) / 2, places, side="right")


@dataclass(frozen=True)
class Views:
    """All the windows of a job. They are `Areas`, so that Ray can read and encode them."""

    tiles: Tiles
    tone: NDArray[np.uint8]
    #: Each window's mosaic, left, top and side.
    places: Indices
    #: By the side of a cell, then for each mosaic.
    for_detail: dict[int, list[Level]]
    #: By the side of a window, then for each mosaic.
    for_words: dict[int, list[Level]]

    @property
    def scenes(self) -> Sequence[Scene]:
        return self.tiles.scenes

    def __len__(self) -> int:
        return len(self.places)

    def owner(self, number: int) -> int:
        return int(self.places[number, 0])

    def open(self, owner: int) -> Raster:
        return self.tiles.open(owner)

    def chip(self, raster: Raster, number: int) -> Chip:
        """Gaps take the mean colour, and past the raster's edge it is mirrored, so that every pixel stays in place."""
        owner, left, top, side = self.places[number].tolist()
        area = self.tiles.grids[owner].area
        if area is not None and not shapely.dwithin(area, shapely.box(left, top, left + side, top + side), side / 16):
            return Chip(raster.name, valid=0)
        window = Window(left, top, min(side, raster.width - left), min(side, raster.height - top))
        shown = min(side, LONGEST_SIDE)
        patch = raster.read(window, math.ceil(max(window.width, window.height) * shown / side))
        if not patch.valid.any():
            return Chip(raster.name, valid=0)
        rgb = self.tone.take(patch.rgb)
        if not patch.valid.all():
            rgb[~patch.valid] = rgb[patch.valid].mean(axis=0)
        rgb = np.pad(rgb, ((0, shown - len(rgb)), (0, shown - rgb.shape[1]), (0, 0)), mode="symmetric")
        return Chip(raster.name, Image.fromarray(rgb), float(patch.valid.mean()))


def numbers_in(levels: Iterable[Level]) -> Indices:
    return np.concatenate([level.first + np.arange(len(level)) for level in levels])


def lay_views(survey: Survey, cells: Sequence[int], sides: Sequence[int]) -> Views:
    """The sizes are in pixels after shrinking."""
    tiles, places, count = survey.tiles, [], 0

    def level(owner: int, side: int, step: int, shared: int) -> Level:
        nonlocal count
        frame, margin = tiles.mosaics[owner].frame, MARGIN * survey.shrinks[owner] * bool(shared)
        rows, columns = tiles.grids[owner].extent.toranges()
        tops = _starts(frame.height, rows, margin, side, step, shared)
        lefts = _starts(frame.width, columns, margin, side, step, shared)
        places.append(np.stack(np.broadcast_arrays(owner, lefts, tops[:, None], side), axis=-1).reshape(-1, 4))
        count += len(places[-1])
        return Level(count - len(places[-1]), side, tops, lefts)

    owners = list(enumerate(survey.shrinks))
    longest = [max(mosaic.frame.width, mosaic.frame.height) for mosaic in tiles.mosaics]
    for_detail = {c: [level(n, CELLS * c * shrink, c * shrink, _SHARED_CELLS) for n, shrink in owners] for c in cells}
    for_words = {s: [level(n, min(s * shrink, longest[n]), 1, 0) for n, shrink in owners] for s in sides}
    return Views(tiles, survey.tone, np.concatenate(places), for_detail, for_words)


def _starts(length: int, span: tuple[int, int], margin: int, side: int, step: int, shared: int) -> Indices:
    """Evenly spread multiples of `step`, from which windows cover a side. Only those near the span are kept."""
    steps, width = math.ceil(length / step), side // step
    count = max(1, math.ceil((steps - shared) / (width - shared)))
    starts = np.linspace(0, max(0, steps - width), count).round().astype(np.int64) * step
    return np.asarray(starts[(starts + side > span[0] - margin) & (starts < span[1] + margin)])
