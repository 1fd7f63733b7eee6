"""One hit a place: a window that overlaps a better one is dropped (non-maximum suppression)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: Of the smaller window. Diagonal neighbours share a quarter.
_MOST_OVERLAP = 0.2


class Taken:
    """The windows that were kept. Two of one raster are compared in its pixels, and others in degrees."""

    def __init__(self, most: int) -> None:
        self._count = 0
        self._sources = np.zeros(most, np.int64)
        self._pixels, self._degrees = np.zeros((2, most, 4))

    def add(self, source_id: int, window: NDArray[Any], corners: NDArray[Any]) -> bool:
        """False if the place is taken. `corners` is NaN for an image that isn't on the Earth."""
        kept, points = slice(self._count), corners.reshape(4, 2)
        pixels = np.array([*window[:2], *(window[:2] + window[2:])], float)
        degrees = np.array([*points.min(axis=0), *points.max(axis=0)])
        # Longitudes 181 and -179 are the same.
        turns = 360 * np.round((self._degrees[kept, :1] - degrees[0]) / 360) * [1, 0, 1, 0]
        shares = np.where(
            self._sources[kept] == source_id,
            _shared(self._pixels[kept], pixels),
            _shared(self._degrees[kept] - turns, degrees),
        )
        if (shares > _MOST_OVERLAP).any():
            return False
        self._sources[self._count], self._pixels[self._count], self._degrees[self._count] = source_id, pixels, degrees
        self._count += 1
        return True


def _shared(boxes: NDArray[Any], box: NDArray[Any]) -> NDArray[Any]:
    sides = (np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])).clip(min=0)
    smaller = np.minimum((boxes[:, 2:] - boxes[:, :2]).prod(axis=1), (box[2:] - box[:2]).prod())
    return np.asarray(sides.prod(axis=1) / np.maximum(smaller, 1e-30))
