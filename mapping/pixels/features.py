"""What is known of each pixel: the detail encoder's features, its colour and texture, and its spectrum."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rasterio.windows import Window

from ...core.arrays import Floats, Indices
from ...imagery.rasters import Patch
from ..areas import AreaReader
from .cells import Cells
from .interpolation import interpolate
from .survey import Survey
from .views import MARGIN

COLOUR, SWIR = "colour", "band swir16"
# Colour and texture are averaged over squares of these sides, and spectra over those.
_COLOUR_SIDES, _SPECTRAL_SIDES = (1, 2, 4, 8, 16), (1, 4)
# Of brightness, redness, blueness and texture.
_CHANNEL_WEIGHTS = np.array([1, 0.7, 0.7, 1], np.float32)
# Beside the detail encoder's features, which weigh 1.
_COLOUR_WEIGHT, _SPECTRAL_WEIGHT, _WEIGHT_WITH_SWIR = 0.95, 1.2, 3.0
# Weak components count for more than their variance says: 0 leaves them, and 1 makes all equal.
_WHITENING = 0.5
# A channel that varies less than this is noise, as colour is in a grey scene.
_LEAST_SPREAD = 0.01

#: Each kind of feature by its name, with the pixels along the first axes.
Described = dict[str, Floats]


def cells_name(size: int) -> str:
    return f"cells of {size}"


def band_name(band: str) -> str:
    return f"band {band}"


def ndvi(red: Floats, nir: Floats) -> Floats:
    """The constant keeps the noise of dark water from looking like plants."""
    return np.asarray((nir - red) / (nir + red + np.float32(0.02)))


@dataclass(frozen=True)
class Surroundings:
    """A part of a mosaic, wide enough for the features of the pixels that it was read for."""

    owner: int
    top: int
    left: int
    patch: Patch

    def is_valid(self, rows: Indices, columns: Indices) -> NDArray[np.bool_]:
        return np.asarray(self.patch.valid[np.ix_(rows - self.top, columns - self.left)])


@dataclass(frozen=True)
class Describer:
    """A pixel's features depend on its place alone, and not on the block that it is read in. Threads may share it."""

    survey: Survey
    reader: AreaReader
    #: By the side of a cell.
    cells: Mapping[int, Cells]

    def read(self, owner: int, rows: Indices, columns: Indices) -> Surroundings:
        frame, unit = self.survey.tiles.mosaics[owner].frame, MARGIN // 2 * self.survey.shrinks[owner]
        top, left = (max(0, (int(line[0]) // unit - 2) * unit) for line in (rows, columns))
        bottom = min(frame.height, (int(rows[-1]) // unit + 2) * unit)
        right = min(frame.width, (int(columns[-1]) // unit + 2) * unit)
        with self.reader.raster(owner) as raster:
            patch = raster.read(Window(left, top, right - left, bottom - top), spectra=True)
        return Surroundings(owner, top, left, Patch(self.survey.tone.take(patch.rgb), patch.valid, patch.spectra))

    def describe(self, around: Surroundings, rows: Indices, columns: Indices) -> Described:
        """Where these rising rows and columns of the mosaic cross."""
        patch, shrink = around.patch, self.survey.shrinks[around.owner]
        down, across = (rows - around.top + 0.5) / shrink, (columns - around.left + 0.5) / shrink
        weights = None if patch.valid.all() else _reduced(patch.valid.astype(np.float32), shrink)

        def shrunk(plane: NDArray[np.generic]) -> Floats:
            values = plane.astype(np.float32)
            return (
                _reduced(values, shrink) if weights is None else _ratio(_reduced(values * patch.valid, shrink), weights)
            )

        described = {cells_name(size): cells.at(around.owner, rows, columns) for size, cells in self.cells.items()}
        planes = _colour_planes([shrunk(patch.rgb[..., band]) for band in range(3)], weights)
        colour = _averages(planes, weights, _COLOUR_SIDES, down, across)
        np.sqrt(colour[..., 3], out=colour[..., 3])
        described[COLOUR] = colour.reshape(len(rows), len(columns), -1)
        if patch.spectra is not None:
            planes = [shrunk(patch.spectra[..., band]) for band in range(len(self.survey.bands))]
            spectra = _averages(planes, weights, _SPECTRAL_SIDES, down, across)
            described |= {band_name(band): spectra[..., n] for n, band in enumerate(self.survey.bands)}
        return described


def _colour_planes(rgb: Sequence[Floats], weights: Floats | None) -> list[Floats]:
    """Brightness, redness, blueness, and how sharply the brightness changes."""
    red, green, blue = rgb
    grey = (red + green + blue) * np.float32(1 / 765) + np.float32(0.02)
    brightness, scale = np.sqrt(grey), 1 / (255 * grey + np.float32(25.5))
    down, across = np.abs(np.diff(brightness, axis=0)), np.abs(np.diff(brightness, axis=1))
    if weights is not None:  # the edge of a gap is no edge on the ground
        down *= weights[:-1] > 0
        across *= weights[:, :-1] > 0
    texture = np.zeros_like(grey)
    texture[1:] = down
    texture[:, 1:] += across
    return [brightness, (red - green) * scale, (blue - green) * scale, texture]


def _averages(
    planes: Sequence[Floats],
    weights: Floats | None,
    sides: Sequence[int],
    down: NDArray[np.float64],
    across: NDArray[np.float64],
) -> Floats:
    """Shape (rows, columns, sides, planes). Gaps don't count."""
    images = [Image.fromarray(p) for p in (planes if weights is None else [*(p * weights for p in planes), weights])]
    found = np.empty((len(down), len(across), len(sides), len(planes)), np.float32)
    for position, (side, last) in enumerate(zip(sides, (1, *sides), strict=False)):
        images = [image.reduce(side // last) for image in images] if side > 1 else images
        values = [interpolate(np.asarray(image), down / side, across / side) for image in images]
        for channel in range(len(planes)):
            found[..., position, channel] = values[channel] if weights is None else _ratio(values[channel], values[-1])
    return found


def _reduced(plane: Floats, factor: int) -> Floats:
    return plane if factor == 1 else np.asarray(Image.fromarray(plane).reduce(factor))


def _ratio(sums: Floats, weights: Floats) -> Floats:
    return np.asarray(sums / np.maximum(weights, np.float32(1e-6)))


def joined(parts: Iterable[Described]) -> Described:
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def picked(described: Described, chosen: Any) -> Described:
    return {name: values[chosen] for name, values in described.items()}


@dataclass(frozen=True)
class FeatureSpace:
    """It joins the kinds of feature into one vector. Over the job, the vectors' variances add up to 1."""

    mean: Floats
    scale: Floats

    @classmethod
    def fit(cls, sample: Described) -> Self:
        groups = _groups(sample)
        weights = {
            "cells": 1.0,
            COLOUR: _COLOUR_WEIGHT,
            "bands": _WEIGHT_WITH_SWIR if SWIR in sample else _SPECTRAL_WEIGHT,
        }
        scales, total = [], 0.0
        for kind, parts in groups.items():
            spread = np.concatenate([part.std(axis=0) for part in parts])
            if kind == "cells":
                scale = (spread + 1e-3) ** -_WHITENING
            else:
                channels = np.resize(_CHANNEL_WEIGHTS, len(spread)) if kind == COLOUR else 1
                scale = channels / np.maximum(spread, _LEAST_SPREAD)
            scales.append(weights[kind] * scale / np.linalg.norm(scale * np.maximum(spread, _LEAST_SPREAD)))
            total += weights[kind] ** 2
        mean = np.concatenate([part.mean(axis=0) for parts in groups.values() for part in parts])
        return cls(mean, (np.concatenate(scales) / np.sqrt(total)).astype(np.float32))

    def __call__(self, described: Described) -> Floats:
        vectors = np.concatenate([part for parts in _groups(described).values() for part in parts], axis=-1)
        vectors -= self.mean
        vectors *= self.scale
        return vectors


def _groups(described: Described) -> dict[str, list[Floats]]:
    groups = {"cells": [v for name, v in described.items() if name.startswith("cells")], COLOUR: [described[COLOUR]]}
    # The root spreads out dark ground, where most of the differences are.
    bands = [np.sqrt(values) for name, values in described.items() if name.startswith("band")]
    if band_name("red") in described and band_name("nir") in described:
        bands.append(ndvi(described[band_name("red")], described[band_name("nir")]))
    return groups | ({"bands": bands} if bands else {})
