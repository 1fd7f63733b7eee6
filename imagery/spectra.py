"""All of a scene's bands as reflectance: the share of sunlight that the ground sends back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from .bands import Band, band_key
from .scaling import CLEAR_SKY_HAZE

_MOST_BANDS = 16
# Where the infrared bands usually stand, by the number of bands and the positions of red, green and blue.
_USUAL_ROLES = {
    **{(4, order): {4: "nir"} for order in ((1, 2, 3), (3, 2, 1))},
    (6, (3, 2, 1)): {4: "nir", 5: "swir16", 6: "swir22"},
    (7, (3, 2, 1)): {4: "nir", 5: "swir16", 7: "swir22"},
    **{(count, (4, 3, 2)): {5: "nir", 6: "swir16", 7: "swir22"} for count in (7, 11)},
    (8, (6, 4, 2)): {8: "nir"},
    (8, (5, 3, 2)): {7: "nir"},
    (12, (4, 3, 2)): {8: "nir", 11: "swir16", 12: "swir22"},
    (13, (4, 3, 2)): {8: "nir", 12: "swir16", 13: "swir22"},
}
# The scales and offsets of Landsat, of Sentinel-2 since 2022, of most other products, and of plain reflectance.
_USUAL_UNITS = ((2.75e-5, -0.2), (1e-4, -0.1), (1e-4, 0.0), (1.0, 0.0))
# Units are believed if the darkest and the brightest ground then have reflectances in these ranges.
_DARKEST, _BRIGHTEST = (-0.015, 0.3), (0.12, 1.2)
_PERCENTILES = (0.1, 95)
# With no known units: what the darkest ground is taken to reflect, and the brightest in near infrared.
_DARK_GROUND, _BRIGHT_GROUND = 0.01, 0.38


@dataclass(frozen=True)
class Spectrum:
    """Some bands of a scene, and how the values of each become reflectance."""

    bands: tuple[Band, ...]
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    #: False if the reflectance was estimated from the scene's darkest and brightest pixels.
    has_units: bool

    @property
    def names(self) -> list[str]:
        """They mean the same in every scene of one sensor."""
        return [band.role or band_key(band.name) or f"band {band.number}" for band in self.bands]

    def only(self, names: Sequence[str]) -> "Spectrum":
        positions = list(map(self.names.index, names))
        parts: Any = (tuple(part[n] for n in positions) for part in (self.bands, self.scales, self.offsets))
        return replace(self, **dict(zip(("bands", "scales", "offsets"), parts, strict=True)))

    def reflectance(self, values: NDArray[Any]) -> Floats:
        """From (bands, height, width) to (height, width, bands)."""
        with np.errstate(all="ignore"):  # nodata is often NaN, or near the end of the number range
            shares = np.moveaxis(values, 0, -1).astype(np.float32) * np.float32(self.scales) + np.float32(self.offsets)
        return np.asarray(np.nan_to_num(shares, copy=False).clip(0, 2))


def spectral_bands(every: Sequence[Band], shown: Sequence[Band], masks: Sequence[Band]) -> list[Band]:
    """The bands that measure light, those with a role first. Empty if they are no more than a picture's."""
    bands = [band for band in every if band not in masks]
    if len(bands) <= 3 and not any(band.role == "nir" for band in bands):
        return []
    order = tuple(every.index(band) + 1 for band in shown)
    if not any(band.role == "nir" for band in bands) and (usual := _USUAL_ROLES.get((len(bands), order))):
        roles = usual | dict(zip(order, ("red", "green", "blue"), strict=True))
        bands = [replace(band, role=band.role or roles.get(every.index(band) + 1)) for band in bands]
    others = [band for band in bands if not band.role]
    spare = _MOST_BANDS - len(bands) + len(others)
    return [band for band in bands if band.role] + others[:: -(-len(others) // spare) or 1]


def fit_spectrum(
    bands: Sequence[Band], sample: NDArray[Any], units: Sequence[tuple[float, float]] | None, has_haze: bool
) -> Spectrum:
    """`sample` holds valid values, a row a band. `units` are each band's scale and offset, if the product says."""
    roles = [band.role or "" for band in bands]
    if not units and sample.size:
        dark, bright = np.percentile(sample, _PERCENTILES, axis=1)
        telling = [n for n, role in enumerate(roles) if role in ("red", "nir", "swir16")] or list(range(len(bands)))
        brightest = bright[roles.index("nir")] if "nir" in roles else bright.max()
        usual = None if sample.dtype == np.uint8 else _usual_units(dark[telling].min(), brightest)
        if not usual:
            return _from_dark_objects(bands, dark, brightest)
        units = [usual] * len(bands)
    scales, offsets = np.array(units or [(1, 0)] * len(bands), dtype=float).T
    offsets -= [CLEAR_SKY_HAZE.get(role, 0) * has_haze for role in roles]
    return Spectrum(tuple(bands), tuple(scales.tolist()), tuple(offsets.tolist()), has_units=True)


def _usual_units(darkest: float, brightest: float) -> tuple[float, float] | None:
    for scale, offset in _USUAL_UNITS:
        is_dark = _DARKEST[0] <= darkest * scale + offset <= _DARKEST[1]
        if is_dark and _BRIGHTEST[0] <= brightest * scale + offset <= _BRIGHTEST[1]:
            return scale, offset
    return None


def _from_dark_objects(bands: Sequence[Band], dark: NDArray[Any], brightest: float) -> Spectrum:
    """Each band's darkest level is taken for haze (Chavez, 1988). Haze fades towards the infrared, so a band that
    has more than the one before it simply shows nothing dark."""
    roles, haze = [band.role for band in bands], dark.copy()
    in_order = [roles.index(role) for role in ("blue", "green", "red", "nir", "swir16", "swir22") if role in roles]
    haze[in_order] = np.minimum.accumulate(dark[in_order])
    span = brightest - haze[roles.index("nir")] if "nir" in roles else brightest - haze.min()
    scale = float((_BRIGHT_GROUND - _DARK_GROUND) / span) if span > 0 else 1.0
    offsets = _DARK_GROUND - scale * haze
    return Spectrum(tuple(bands), (scale,) * len(bands), tuple(offsets.tolist()), has_units=False)
