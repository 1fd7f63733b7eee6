"""All of a scene's bands as reflectance: the share of sunlight that the ground sends back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from .bands import Band, band_key, is_spectral, is_telling
from .scaling import CLEAR_SKY_HAZE

_MOST_BANDS = 16
_COLOURS = ("red", "green", "blue")
# Where the infrared bands usually stand, by the number of bands and the positions of red, green and blue.
_USUAL_ROLES: dict[tuple[int, tuple[int, ...]], dict[int, str]] = {
    **{(4, order): {4: "nir"} for order in ((1, 2, 3), (3, 2, 1))},
    (6, (3, 2, 1)): {4: "nir", 5: "swir16", 6: "swir22"},
    (7, (3, 2, 1)): {4: "nir", 5: "swir16", 6: "lwir", 7: "swir22"},
    (7, (4, 3, 2)): {5: "nir", 6: "swir16", 7: "swir22"},
    (11, (4, 3, 2)): {5: "nir", 6: "swir16", 7: "swir22", 8: "pan", 9: "cirrus", 10: "lwir11", 11: "lwir12"},
    (8, (6, 4, 2)): {8: "nir"},
    (8, (5, 3, 2)): {7: "nir"},
    (12, (4, 3, 2)): {8: "nir", 11: "swir16", 12: "swir22"},
    (13, (4, 3, 2)): {8: "nir", 11: "cirrus", 12: "swir16", 13: "swir22"},
}
# The scales and offsets of Landsat, of Sentinel-2 since 2022, of most other products, and of plain reflectance.
_USUAL_UNITS = ((2.75e-5, -0.2), (1e-4, -0.1), (1e-4, 0.0), (1.0, 0.0))
# Units are believed if the darkest and the brightest ground then have reflectances in these ranges.
_DARKEST, _BRIGHTEST = (-0.015, 0.3), (0.12, 1.2)
_PERCENTILES = (0.1, 95)
# With no known units: what the darkest ground is taken to reflect, and the brightest in near infrared.
_DARK_GROUND, _BRIGHT_GROUND = 0.01, 0.38
# 8-bit scenes with short-wave infrared are Landsat 4 to 7's. This is about what one count stands for, beside nir's.
_LANDSAT_GAINS = {"blue": 0.45, "green": 0.7, "red": 0.7, "swir16": 0.65}
# A scene is all water if its near infrared stays under this share of its green, of which it reflects at least so much.
_WATER_NIR, _LEAST_GREEN = 0.75, 0.005
# Bright ground in near infrared, against water in green. It sets the scale of a scene that is all water.
_GROUND_TO_WATER = 4.0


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
        names: list[str] = []
        for band in self.bands:
            choices = (band.role, band_key(band.name), band.name, f"band {band.number}", f"band {len(names) + 1}")
            names.append(next((name for name in choices if name and name not in names), f"{len(names) + 1}"))
        return names

    def only(self, names: Sequence[str]) -> "Spectrum":
        positions = list(map(self.names.index, names))
        parts: Any = (tuple(part[n] for n in positions) for part in (self.bands, self.scales, self.offsets))
        return replace(self, **dict(zip(("bands", "scales", "offsets"), parts, strict=True)))

    def reflectance(self, values: NDArray[Any]) -> Floats:
        """From (bands, height, width) to (height, width, bands)."""
        scales, offsets = np.array([self.scales, self.offsets], np.float32)
        with np.errstate(all="ignore"):  # nodata is often NaN, or near the end of the number range
            shares = np.moveaxis(values, 0, -1).astype(np.float32) * scales + offsets
        return np.asarray(np.nan_to_num(shares, copy=False).clip(0, 2))


def spectral_bands(every: Sequence[Band], shown: Sequence[Band], masks: Sequence[Band]) -> list[Band]:
    """The bands that measure light, those with a role first. Empty if they are no more than a picture's."""
    bands = [band for band in every if band not in masks]
    if not any(band.role == "nir" for band in bands):
        bands = _with_usual_roles(bands, shown)
    bands = list(filter(is_spectral, bands))
    if len(bands) <= 3 and not any(band.role == "nir" for band in bands):
        return []
    others = [band for band in bands if not band.role]
    spare = _MOST_BANDS - len(bands) + len(others)
    return [band for band in bands if band.role] + others[:: -(-len(others) // spare) or 1]


def _with_usual_roles(bands: list[Band], shown: Sequence[Band]) -> list[Band]:
    """The bands that are shown outrank GDAL's colour tags, since it calls any three bytes red, green and blue."""
    tagged = [band for colour in _COLOURS for band in bands if band.role == colour]
    for colours in (shown, tagged):
        order = tuple(bands.index(band) + 1 for band in colours if band in bands)
        is_contradicted = any(_is_named(b) and b.role != role for b, role in zip(colours, _COLOURS, strict=False))
        if not is_contradicted and (usual := _USUAL_ROLES.get((len(bands), order))):
            roles = usual | dict(zip(order, _COLOURS, strict=True))
            return [
                replace(band, role=roles.get(number)) if is_spectral(band) and not _is_named(band) else band
                for number, band in enumerate(bands, 1)
            ]
    return bands


def _is_named(band: Band) -> bool:
    return bool(band.role and is_telling(band))


def fit_spectrum(
    bands: Sequence[Band], sample: NDArray[Any], units: Sequence[tuple[float, float]] | None, has_haze: bool
) -> Spectrum:
    """`sample` holds valid values, a row a band. `units` are each band's scale and offset, if the product says."""
    roles = [band.role or "" for band in bands]
    if not units and sample.size:
        dark, bright = np.percentile(sample, _PERCENTILES, axis=1)
        telling = [n for n, role in enumerate(roles) if role in ("red", "nir", "swir16")] or list(range(len(bands)))
        brightest = bright[roles.index("nir")] if "nir" in roles else bright.max()
        green = float(np.median(sample[roles.index("green")])) if {"green", "nir"} <= set(roles) else -np.inf
        usual = None if sample.dtype == np.uint8 else _usual_units(dark[telling].min(), brightest, green)
        if not usual:
            is_water = brightest < _WATER_NIR * green
            brightest = _GROUND_TO_WATER * green if is_water else brightest
            return _from_dark_objects(bands, dark, brightest, sample.dtype == np.uint8)
        units = [usual] * len(bands)
    scales, offsets = np.array(units or [(1, 0)] * len(bands), dtype=float).T
    offsets -= [CLEAR_SKY_HAZE.get(role, 0) * has_haze for role in roles]
    return Spectrum(tuple(bands), tuple(scales.tolist()), tuple(offsets.tolist()), has_units=True)


def _usual_units(darkest: float, brightest: float, green: float) -> tuple[float, float] | None:
    for scale, offset in _USUAL_UNITS:
        dark, bright, usual_green = (value * scale + offset for value in (darkest, brightest, green))
        is_water = usual_green > _LEAST_GREEN and bright < _WATER_NIR * usual_green
        if _DARKEST[0] <= dark <= _DARKEST[1] and (is_water or bright >= _BRIGHTEST[0]) and bright <= _BRIGHTEST[1]:
            return scale, offset
    return None


def _from_dark_objects(bands: Sequence[Band], dark: NDArray[Any], brightest: float, is_8_bit: bool) -> Spectrum:
    """Each band's darkest level is taken for haze (Chavez, 1988). Haze fades towards the infrared, so a band that
    has more than the one before it simply shows nothing dark."""
    roles, haze = [band.role for band in bands], dark.copy()
    in_order = [roles.index(role) for role in ("blue", "green", "red", "nir", "swir16", "swir22") if role in roles]
    haze[in_order] = np.minimum.accumulate(dark[in_order])
    span = brightest - haze[roles.index("nir")] if "nir" in roles else brightest - haze.min()
    scale = float((_BRIGHT_GROUND - _DARK_GROUND) / span) if span > 0 else 1.0
    gains = _LANDSAT_GAINS if is_8_bit and "swir16" in roles else {}
    scales = scale * np.array([gains.get(role or "", 1) for role in roles])
    offsets = _DARK_GROUND - scales * haze
    return Spectrum(tuple(bands), tuple(scales.tolist()), tuple(offsets.tolist()), has_units=False)
