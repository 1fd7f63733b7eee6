"""The detail encoder's features over whole rasters: one short vector for each cell of 8 or 16 pixels."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...core.arrays import Floats, Indices
from ...encoders.interface import Features, ImageFeatures, dense
from ...encoders.paired import find_detail_encoder
from ...encoders.pretrained import PretrainedEncoder
from .interpolation import interpolate
from .storage import KeptFeatures, Scratch
from .views import CELLS, Level, Views, numbers_in

_COMPONENTS = 96
_BASIS_WINDOWS = 24
_USUAL_PATCH = 14
# Of the middle layer, beside the last.
_MIDDLE_WEIGHT = 0.7
_FADE = np.minimum(np.arange(CELLS) + 0.5, CELLS - 0.5 - np.arange(CELLS)).astype(np.float32)


def detail_encoder(fallback: PretrainedEncoder) -> PretrainedEncoder:
    otherwise = "The large model stands in, which is slower and less exact."
    encoder = find_detail_encoder(fallback.device, otherwise) or fallback
    settings = encoder.files.config.get("vision_config") or encoder.files.config
    return encoder.dense("patches", CELLS * (settings.get("patch_size") or _USUAL_PATCH))


@dataclass(frozen=True)
class Basis:
    """The directions in which a job's features vary most."""

    mean: Floats
    #: Shape (features, components).
    axes: Floats

    @classmethod
    def fit(cls, features: Floats) -> Self:
        mean, half = features.mean(axis=0), features.shape[1] // 2
        spreads = [np.sqrt(part.var(axis=0).sum()) + 1e-6 for part in (features[:, :half], features[:, half:])]
        weights = np.repeat([_MIDDLE_WEIGHT / spreads[0], 1 / spreads[1]], [half, len(mean) - half]).astype(np.float32)
        weighted = (features - mean) * weights
        _, axes = np.linalg.eigh((weighted.T @ weighted).astype(np.float64))
        return cls(mean, (weights[:, None] * axes[:, : -_COMPONENTS - 1 : -1]).astype(np.float32))

    def project(self, features: Floats) -> Floats:
        return (features - self.mean) @ self.axes

    def restore(self, components: Floats) -> Floats:
        """The encoder's features, as far as the components tell them. Another job's basis can project these."""
        return np.asarray(components @ np.linalg.pinv(self.axes) + self.mean)


class Cells:
    """The features of one size of cell."""

    def __init__(
        self, views: Views, size: int, encoder: PretrainedEncoder, kept: KeptFeatures, scratch: Scratch
    ) -> None:
        self._levels, self._scratch = views.for_detail[size], scratch
        numbers = numbers_in(self._levels)
        at_hand: dict[int, ImageFeatures] = {}

        def fit() -> ImageFeatures:
            order = np.random.default_rng(0).permutation(numbers)
            for start in range(0, len(order), _BASIS_WINDOWS):
                chosen = np.sort(order[start : start + _BASIS_WINDOWS]).tolist()
                encoded = zip(chosen, kept.run(encoder, chosen), strict=True)
                at_hand.update((number, one.features) for number, one in encoded if one.features)
                if 2 * len(at_hand) >= _BASIS_WINDOWS:
                    break
            if not at_hand:
                return Features(np.zeros(0, np.float32), np.zeros((0, 0), np.float32))
            basis = Basis.fit(np.concatenate([_grid(one).reshape(CELLS**2, -1) for one in at_hand.values()]))
            return Features(basis.mean, basis.axes)

        stored = kept.fitted(encoder, views.places[numbers].tobytes(), fit)
        self.basis = Basis(stored.pooled, dense(stored))
        if not self.has_data:
            return

        def reduce(features: ImageFeatures) -> ImageFeatures:
            grid = _grid(features)
            components = self.basis.project(grid.reshape(CELLS**2, -1)).reshape(CELLS, CELLS, -1)
            return Features(components.mean(axis=(0, 1)), components.astype(np.float16))

        salt = hashlib.sha256(self.basis.axes.tobytes()).digest()
        found = kept.windows(encoder, numbers.tolist(), views.places, reduce, salt, at_hand)
        for number, features in zip(numbers.tolist(), found, strict=True):
            if features:
                scratch["cells", number] = dense(features)

    @property
    def has_data(self) -> bool:
        return self.basis.mean.size > 0

    def at(self, owner: int, rows: Indices, columns: Indices) -> Floats:
        """At each pixel where these rows and columns of a mosaic cross. Overlapping windows fade into each other."""
        level = self._levels[owner]
        size = level.side // CELLS
        (top, bottom), (left, right) = (
            _cells_around(level, level.tops, rows),
            _cells_around(level, level.lefts, columns),
        )
        sums = np.zeros((bottom - top, right - left, self.basis.axes.shape[1]), np.float32)
        weights = np.zeros((bottom - top, right - left, 1), np.float32)
        for row, down, own_rows in _overlaps(level.tops // size, top, bottom):
            for column, across, own_columns in _overlaps(level.lefts // size, left, right):
                if (grid := self._scratch.get(("cells", int(level.number(row, column))))) is not None:
                    fade = _FADE[own_rows, None, None] * _FADE[own_columns, None]
                    sums[down, across] += fade * grid[own_rows, own_columns]
                    weights[down, across] += fade
        sums /= np.maximum(weights, 1e-6)
        return interpolate(sums, (rows + 0.5) / size - top, (columns + 0.5) / size - left)


def _grid(features: ImageFeatures) -> Floats:
    """A convolutional network gives a coarser grid."""
    grid = dense(features).astype(np.float32)
    places = (np.arange(CELLS) + 0.5) * len(grid) / CELLS
    return grid if len(grid) == CELLS else interpolate(grid, places, places)


def _cells_around(level: Level, starts: Indices, pixels: Indices) -> tuple[int, int]:
    size = level.side // CELLS
    return max(pixels[0] // size - 1, starts[0] // size), min(pixels[-1] // size + 2, starts[-1] // size + CELLS)


def _overlaps(starts: Indices, start: int, stop: int) -> list[tuple[int, slice, slice]]:
    """Each window that reaches a run of cells: its position, and the shared part in the run and in the window."""
    found = []
    for position in np.flatnonzero((starts < stop) & (starts + CELLS > start)).tolist():
        own = int(starts[position])
        first, last = max(own, start), min(own + CELLS, stop)
        found.append((position, slice(first - start, last - start), slice(first - own, last - own)))
    return found
