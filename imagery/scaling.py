"""From a scene's pixel values to 8 bits. One scaling serves all its bands and tiles, so that colours keep
their meaning: a forest stays dark and green."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PERCENTILES = (0.5, 98.0)
_LEAST_FILL = 0.01
_MIDDLE_GREY = 0.4
_STRONGEST_GAMMA = 0.45
# What programs multiply an 8-bit picture by, to save it deeper.
_STEPS = (1, 257, 256, 16, 1 / 255)


@dataclass(frozen=True)
class Scaling:
    black: float = 0.0
    white: float = 255.0
    gamma: float = 1.0

    def apply(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        if values.dtype == np.uint8 and self == Scaling():
            return values
        with np.errstate(all="ignore"):  # nodata is often NaN, or near the end of the number range
            shares = (values.astype(np.float32) - self.black) / (self.white - self.black)
            return np.asarray(np.rint(255 * np.nan_to_num(shares).clip(0, 1) ** self.gamma), dtype=np.uint8)

    def __str__(self) -> str:
        return f"black {self.black:.6g}, white {self.white:.6g}, gamma {self.gamma:.2f}"


def fit_scaling(sample: NDArray[Any]) -> Scaling:
    """`sample` holds valid values of the chosen bands."""
    if not sample.size:
        return Scaling()
    sample = sample.astype(np.float64)
    for step in _STEPS:
        levels = sample / step
        if levels.min() >= 0 and 1 < levels.max() <= 255.001 and np.abs(levels - np.rint(levels)).max() < 1e-3:
            return Scaling(0, 255 * step)
    if sample.min() >= 0 and 100 < sample.max() <= 255:
        return Scaling()  # an 8-bit picture that was resampled
    black, white = np.percentile(sample, _PERCENTILES).tolist()
    if white <= black:
        black, white = min(float(sample.min()), 0), max(float(sample.max()), 1)
    # Sensors are linear, and clouds take most of the range, so the land would otherwise be nearly black.
    median = min(max((float(np.median(sample)) - black) / (white - black), 1e-3), _MIDDLE_GREY)
    return Scaling(black, white, round(max(math.log(_MIDDLE_GREY) / math.log(median), _STRONGEST_GAMMA), 2))


def guess_fill(values: NDArray[Any]) -> float | None:
    """Many deep files fill their margins with a usual value, and don't say so. `values` is (bands, height, width)."""
    extremes = np.iinfo(values.dtype) if values.dtype.kind in "iu" else np.finfo(values.dtype)
    for corner in values[:, [0, 0, -1, -1], [0, -1, 0, -1]].T:
        is_usual = corner[0] in (0, -9999, -32768, extremes.min, extremes.max) and (corner == corner[0]).all()
        if is_usual and np.mean((values == corner[0]).all(axis=0)) >= _LEAST_FILL:
            return float(corner[0])
    return None


def is_mask(alpha: NDArray[Any]) -> bool:
    """Aerial files often tag near-infrared as alpha. A real mask is almost all transparent or opaque."""
    return bool(np.mean((alpha == 0) | (alpha == alpha.max())) > 0.9 and (alpha.max() in (0, 1, 255, 65535)))


def fill_gaps(rgb: NDArray[np.uint8], valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """The part that has data, with the gaps in its mean colour. Black would look like water."""
    if valid.all():
        return rgb
    rows, columns = np.flatnonzero(valid.any(axis=1)), np.flatnonzero(valid.any(axis=0))
    filled = np.where(valid[..., None], rgb, rgb[valid].mean(axis=0).round().astype(np.uint8))
    return filled[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
