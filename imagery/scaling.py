"""From a scene's pixel values to 8 bits. One scaling serves all its bands and tiles, so that colours keep
their meaning: a forest stays dark and green."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PERCENTILES = (0.5, 98.0)
_BLACK_REFLECTANCE = 0.005
_WHITE_REFLECTANCE = 0.3
_REFLECTANCE_GAMMA = 0.6
#: The reflectance that clean air adds.
CLEAR_SKY_HAZE = {"coastal": 0.085, "blue": 0.06, "green": 0.035, "red": 0.018}
# Counts span so few levels that a full stretch would show their noise.
_HEADROOM = 1.5
_FOOTROOM = 0.05
# Of the bands' own range.
_LEAST_HAZE = 0.2
# How far from pure white or black a collar may be, after JPEG.
_COLLAR_NOISE = 3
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
    #: What is first taken off each band, and what each is then multiplied by.
    haze: tuple[float, ...] = ()
    gains: tuple[float, ...] = ()

    def apply(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """The bands are on the first axis."""
        if values.dtype == np.uint8 and self == Scaling():
            return values
        with np.errstate(all="ignore"):  # nodata is often NaN, or near the end of the number range
            if self.haze:
                values = ((values.T - np.array(self.haze, np.float32)) * np.array(self.gains or 1, np.float32)).T
            shares = (values.astype(np.float32) - self.black) / (self.white - self.black)
            return np.asarray(np.rint(255 * np.nan_to_num(shares).clip(0, 1) ** self.gamma), dtype=np.uint8)

    def __str__(self) -> str:
        haze = f", haze {','.join(f'{level:.4g}' for level in self.haze)}" if self.haze else ""
        return f"black {self.black:.6g}, white {self.white:.6g}, gamma {self.gamma:.2f}{haze}"


def reflectance_scaling(scale: float, offset: float, hazy_roles: Sequence[str | None] = ()) -> Scaling:
    """The same for every scene. Above the atmosphere, each role's usual haze comes off."""
    haze = tuple(CLEAR_SKY_HAZE.get(role or "", 0) / scale for role in hazy_roles)
    return Scaling(
        (_BLACK_REFLECTANCE - offset) / scale, (_WHITE_REFLECTANCE - offset) / scale, _REFLECTANCE_GAMMA, haze
    )


def given_stretch(ends: tuple[float, float], reflectance: tuple[float, float] | None) -> Scaling:
    """Ends of at most 2 are reflectance, if the scene's units are known: no such scene's pixel values are that low."""
    if reflectance and ends[1] <= 2:
        scale, offset = reflectance
        return Scaling((ends[0] - offset) / scale, (ends[1] - offset) / scale)
    return Scaling(*ends)


def fit_counts(sample: NDArray[Any], is_picture: bool) -> Scaling:
    """For a satellite's 8-bit bands. They stay as they are unless they show haze and, if in RGB, are dim too."""
    is_dim = sample.size > 0 and np.percentile(sample, _PERCENTILES[1]) < 128
    if not _haze(sample) or (is_picture and not is_dim):
        return Scaling()
    # Counts aren't calibrated: each band has a gain of its own.
    dark, bright = np.percentile(sample, _PERCENTILES, axis=1)
    gains = ((bright - dark).mean() / (bright - dark).clip(min=1)).round(2)
    fitted = _stretch(((sample.T - dark) * gains).T)
    return replace(fitted, white=_HEADROOM * fitted.white, haze=tuple(dark.tolist()), gains=tuple(gains.tolist()))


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
    return _stretch(sample)


def fit_shared(samples: Sequence[NDArray[Any]]) -> Scaling:
    """For several scenes. The darkest of them would otherwise be nearly black."""
    fitted = fit_scaling(np.concatenate(samples, axis=1))
    return replace(fitted, black=fitted.black - _FOOTROOM * (fitted.white - fitted.black)) if fitted.black else fitted


def _haze(sample: NDArray[Any]) -> tuple[float, ...]:
    """Air scatters blue most and red least, so haze lifts the darkest pixels in that order (Chavez, 1988)."""
    if sample.ndim < 2 or len(sample) != 3 or not sample.size:
        return ()
    dark, bright = np.percentile(sample, _PERCENTILES, axis=1)
    spread = bright - dark
    # Open water is blue in its own right, but its red hardly varies.
    shows_land = spread[0] > 0.7 * spread[2]
    if shows_land and dark[0] < dark[1] < dark[2] and dark[2] - dark[0] > _LEAST_HAZE * spread.mean():
        return tuple((dark - dark[0]).tolist())
    return ()


def _stretch(sample: NDArray[np.float64]) -> Scaling:
    if haze := _haze(sample):
        sample = (sample.T - haze).T
    black, white = np.percentile(sample, _PERCENTILES).tolist()
    if white <= black:
        black, white = min(float(sample.min()), 0), max(float(sample.max()), 1)
    # Sensors are linear, and clouds take most of the range, so the land would otherwise be nearly black.
    median = min(max((float(np.median(sample)) - black) / (white - black), 1e-3), _MIDDLE_GREY)
    return Scaling(black, white, round(max(math.log(_MIDDLE_GREY) / math.log(median), _STRONGEST_GAMMA), 2), haze)


def guess_fill(values: NDArray[Any]) -> float | None:
    """Many deep files fill their margins with a usual value, and don't say so. `values` is (bands, height, width)."""
    extremes = np.iinfo(values.dtype) if values.dtype.kind in "iu" else np.finfo(values.dtype)
    for corner in values[:, [0, 0, -1, -1], [0, -1, 0, -1]].T:
        is_usual = corner[0] in (0, -9999, -32768, extremes.min, extremes.max) and (corner == corner[0]).all()
        if is_usual and np.mean((values == corner[0]).all(axis=0)) >= _LEAST_FILL:
            return float(corner[0])
    return None


def is_blank(values: NDArray[Any]) -> NDArray[np.bool_]:
    """White or black in all of its 8-bit bands."""
    return np.asarray((values <= _COLLAR_NOISE).all(axis=0) | (values >= 255 - _COLLAR_NOISE).all(axis=0))


def find_collar(overview: NDArray[Any]) -> NDArray[np.bool_] | None:
    """The large blank areas that hold a corner, with a margin. A white roof or a black shadow elsewhere is data."""
    from scipy import ndimage

    areas, _ = ndimage.label(is_blank(overview))
    corners = [area for area in np.unique(areas[[0, 0, -1, -1], [0, -1, 0, -1]]) if area]
    collar = np.isin(areas, [area for area in corners if np.mean(areas == area) >= _LEAST_FILL / 2])
    return ndimage.binary_dilation(collar, iterations=3) if collar.any() else None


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
