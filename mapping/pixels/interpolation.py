"""Reading a grid between its cells."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats


def interpolate(grid: Floats, rows: NDArray[Any], columns: NDArray[Any]) -> Floats:
    """Bilinear, where the rows and columns cross. A cell's middle is at a half, and the edge cells extend outwards.

    The grid is (height, width, channels).
    """
    return _along(_along(grid, rows, 0), columns, 1)


def _along(grid: Floats, places: NDArray[Any], axis: int) -> Floats:
    length = grid.shape[axis]
    places = np.clip(places - 0.5, 0, length - 1)
    before = places.astype(np.intp)
    shares = (places - before).astype(np.float32).reshape(-1, *[1] * (grid.ndim - 1 - axis))
    first: Floats = grid.take(before, axis)
    if not shares.any():
        return first
    step = grid.take(np.minimum(before + 1, length - 1), axis)
    step -= first
    step *= shares
    first += step
    return first
