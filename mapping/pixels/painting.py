"""Labelling every pixel, block by block."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window, subdivide

from ...core.arrays import Floats, Indices
from ...core.threads import map_on_threads
from ..outputs.class_raster import NO_DATA, ClassRaster
from .features import Describer, FeatureSpace, Surroundings
from .learning import PixelModel
from .storage import Scratch

# The side of a block, in steps of the lattice and at most in pixels.
_BLOCK_STEPS, _LONGEST_BLOCK = 256, 1_024
# The difference in 8-bit levels at which a neighbour's vote has halved.
_COLOUR_REACH = 12.0


@dataclass(frozen=True)
class Painting(ClassRaster):
    """One mosaic's finished blocks."""

    scratch: Scratch
    owner: int
    extent: Window
    block: int

    def blocks(self, window: Window) -> Iterator[Window]:
        """Those that a window touches."""
        (top, bottom), (left, right) = window.toranges()
        top -= (top - self.extent.row_off) % self.block
        left -= (left - self.extent.col_off) % self.block
        for block in subdivide(Window(left, top, right - left, bottom - top), self.block, self.block):
            yield Window(block.col_off, block.row_off, self.block, self.block).intersection(self.extent)

    def write(self, block: Window, classes: NDArray[np.int16], percents: NDArray[np.uint8]) -> None:
        self.scratch["classes", self.owner, block.row_off, block.col_off] = classes
        self.scratch["percents", self.owner, block.row_off, block.col_off] = percents

    def read(self, window: Window) -> tuple[NDArray[np.int16], NDArray[np.uint8]]:
        classes = np.full((window.height, window.width), NO_DATA, np.int16)
        percents = np.zeros(classes.shape, np.uint8)
        for block in self.blocks(window):
            shared = block.intersection(window)
            for name, whole in (("classes", classes), ("percents", percents)):
                if (own := self.scratch.get((name, self.owner, block.row_off, block.col_off))) is not None:
                    whole[_within(shared, window)] = own[_within(shared, block)]
        return classes, percents


def _within(part: Window, whole: Window) -> tuple[slice, slice]:
    top, left = part.row_off - whole.row_off, part.col_off - whole.col_off
    return slice(top, top + part.height), slice(left, left + part.width)


@dataclass(frozen=True)
class Painter:
    describer: Describer
    space: FeatureSpace
    model: PixelModel
    #: The model labels every so many pixels along each side, after shrinking. Those between follow their colours.
    stride: int

    def paint(self, scratch: Scratch, advance: Callable[[float], object]) -> list[Painting]:
        survey, paintings = self.describer.survey, []
        for owner, (grid, shrink) in enumerate(zip(survey.tiles.grids, survey.shrinks, strict=True)):
            side = min(_BLOCK_STEPS * self.stride * shrink, _LONGEST_BLOCK)
            paintings.append(Painting(scratch, owner, grid.extent, side))
        jobs = ((painting, block) for painting in paintings for block in painting.blocks(painting.extent))
        for pixels in map_on_threads(lambda job: self._paint_block(*job), jobs):
            advance(pixels)
        return paintings

    def _paint_block(self, painting: Painting, block: Window) -> float:
        survey, owner = self.describer.survey, painting.owner
        frame, step = survey.tiles.mosaics[owner].frame, self.stride * survey.shrinks[owner]
        size: float = block.width * block.height / survey.shrinks[owner] ** 2
        if not (wanted := survey.tiles.grids[owner].in_area(block)).any():
            return size
        (top, bottom), (left, right) = block.toranges()
        rows, columns = _lattice(top, bottom, step, frame.height), _lattice(left, right, step, frame.width)
        around = self.describer.read(owner, rows, columns)
        wanted = wanted & around.patch.valid[top - around.top :, left - around.left :][: block.height, : block.width]
        if wanted.any():
            vectors = self.space(self.describer.describe(around, rows, columns))
            shares = self.model.probabilities(vectors.reshape(-1, vectors.shape[-1])).reshape(*vectors.shape[:2], -1)
            best, percents = _upsampled(shares, around, rows, columns, step)
            part = slice(top % step, top % step + block.height), slice(left % step, left % step + block.width)
            classes = self.model.classes.astype(np.int16).take(best[part])
            classes[~wanted] = NO_DATA
            painting.write(block, classes, percents[part])
        return size


def _lattice(start: int, stop: int, step: int, length: int) -> Indices:
    """The multiples of `step` around a run of pixels. They are the same for every block, so blocks leave no seams."""
    return np.arange(start - start % step, stop + step * (step > 1), step).clip(max=length - 1)


def _best(shares: Floats) -> tuple[NDArray[np.int16], NDArray[np.uint8]]:
    best = shares.argmax(axis=-1)
    share = np.take_along_axis(shares, best[..., None], axis=-1)[..., 0]
    return best.astype(np.int16), np.rint(100 * share).astype(np.uint8)


def _upsampled(
    shares: Floats, around: Surroundings, rows: Indices, columns: Indices, step: int
) -> tuple[NDArray[np.int16], NDArray[np.uint8]]:
    """Each pixel's class and confidence, from the lattice's first pixel on.

    Where the four lattice pixels around a square disagree, each of its pixels takes their vote, weighted by how near
    and how like in colour they are. This is joint bilateral upsampling (Kopf et al., 2007).
    """
    best, percents = _best(shares)
    if step == 1:
        return best, percents
    is_valid = around.is_valid(rows, columns)
    corners = [(slice(y, len(rows) - 1 + y), slice(x, len(columns) - 1 + x)) for y in (0, 1) for x in (0, 1)]
    is_mixed = np.any([(best[corner] != best[corners[0]]) | ~is_valid[corner] for corner in corners], axis=0)
    best, percents = _enlarged(best[corners[0]], step), _enlarged(percents[corners[0]], step)
    down, across = np.nonzero(is_mixed)
    offsets = np.arange(step)
    guide = _guide(around)
    own_rows = (rows[down, None] - around.top + offsets).clip(max=len(guide) - 1)
    own_columns = (columns[across, None] - around.left + offsets).clip(max=guide.shape[1] - 1)
    colours = guide[own_rows[:, :, None], own_columns[:, None]].reshape(len(down), step**2, guide.shape[2])
    ys, xs = np.add.outer(down, [0, 0, 1, 1]), np.add.outer(across, [0, 1, 0, 1])
    theirs = guide[rows[ys] - around.top, columns[xs] - around.left]
    distances = np.zeros((len(down), step**2, 4), np.float32)
    for band in range(guide.shape[2]):
        distances += np.square(np.subtract(colours[:, :, None, band], theirs[:, None, :, band], dtype=np.float32))
    near = np.stack([1 - offsets / step, offsets / step], axis=1) + 0.05
    nearness = np.einsum("ya,xb->yxab", near, near).reshape(step**2, 4).astype(np.float32)
    votes = nearness / (1 + distances / np.float32(guide.shape[2] * _COLOUR_REACH**2))
    votes *= (is_valid[ys, xs] + np.float32(1e-6))[:, None]
    votes /= (votes @ np.ones(4, np.float32))[..., None]
    wholes: Sequence[NDArray[Any]] = (best, percents)
    voted: Sequence[NDArray[Any]] = _best(votes @ shares[ys, xs])
    for whole, values in zip(wholes, voted, strict=True):
        squares = whole.reshape(len(rows) - 1, step, len(columns) - 1, step)
        squares[down, :, across] = values.reshape(-1, step, step)
    return best, percents


def _enlarged(values: NDArray[Any], step: int) -> NDArray[Any]:
    return values.repeat(step, axis=1).repeat(step, axis=0)


def _guide(around: Surroundings) -> NDArray[Any]:
    """The colours or, if there are more bands, the roots of their reflectance on about the same scale."""
    spectra = around.patch.spectra
    return around.patch.rgb if spectra is None else 400 * np.sqrt(spectra)
