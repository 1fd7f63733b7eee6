"""Finding out, once for a scene, where its gaps are and how its values become colours."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window, subdivide

from ..core import limits
from ..core.errors import ImageError
from .band_stack import BandStack, reading, shrunk
from .bands import Band
from .metadata import is_top_of_atmosphere
from .scaling import (
    Scaling,
    find_collar,
    fit_counts,
    fit_scaling,
    fit_shared,
    given_stretch,
    guess_fill,
    is_blank,
    is_mask,
    reflectance_scaling,
)
from .scenes import Scene, Settled
from .spectra import Spectrum, fit_spectrum, spectral_bands

_SAMPLE_SIDE = 1_024
# A shared scaling is fitted to so many scenes, and to so many pixels of each.
_SHARED_SCENES = 64
_SHARED_PIXELS = 16_384
#: Pixels at least this wide are a satellite's, which looks through all of the air.
_SATELLITE_METRES = 9
#: A scale tag above this is not one of reflectance.
_LARGEST_REFLECTANCE_STEP = 1e-3

_fitting = threading.Lock()


def settle(stack: BandStack, pixel_metres: float) -> Settled:
    survey = _Survey(stack)
    return replace(survey.gaps, scaling=survey.scaling(pixel_metres))


def settle_spectrum(stack: BandStack, settled: Settled) -> Spectrum | None:
    """None for a scene that has no more bands than a picture."""
    if stack.palette is not None or not (bands := spectral_bands(stack.all_bands, stack.bands, settled.masks)):
        return None
    units = _units(stack, bands)
    sample = np.zeros((len(bands), 0)) if units else _spectral_sample(stack, settled, bands)
    return fit_spectrum(bands, sample, units, is_top_of_atmosphere(stack.scene.product))


def _spectral_sample(stack: BandStack, settled: Settled, bands: Sequence[Band]) -> NDArray[Any]:
    """From an overview or, since that can miss a thin strip, from the first part that has data in all the bands."""
    parts = subdivide(Window(0, 0, stack.width, stack.height), _SAMPLE_SIDE, _SAMPLE_SIDE)
    gaps = np.array([stack.files[band.file].nodatavals[band.number - 1] for band in bands], dtype=float)[:, None]
    for window in (None, *parts):
        shape = (window.height, window.width) if window else shrunk(stack.height, stack.width, _SAMPLE_SIDE // 2)
        sample = stack.read(window, shape, bands)[:, stack.valid(stack.read(window, shape), window, settled)]
        sample = sample[:, (np.isfinite(sample) & (sample != gaps)).all(axis=0)]
        if sample.size:
            break
    return sample


def _units(stack: BandStack, bands: Sequence[Band]) -> list[tuple[float, float]] | None:
    """Each band's scale and offset to reflectance. One with no tags of its own has those of the bands shown."""
    if stack.dtype == np.uint8 or not (shared := _reflectance(stack)):
        return None
    tags = [(stack.files[b.file].scales[b.number - 1], stack.files[b.file].offsets[b.number - 1]) for b in bands]
    return [shared if own == (1, 0) else own for own in tags]


class _Survey:
    """It reads pixels only where the file and its product leave something open."""

    def __init__(self, stack: BandStack) -> None:
        self._stack = stack
        self._shape = shrunk(stack.height, stack.width, _SAMPLE_SIDE)
        self._is_deep = stack.dtype != np.uint8
        self._reflectance = _reflectance(stack) if self._is_deep else None
        #: Scenes of one kind share a scaling.
        self.kind = (stack.dtype, tuple(stack.all_bands), tuple(stack.bands), self._reflectance)

    @cached_property
    def gaps(self) -> Settled:
        stack, nodata = self._stack, self._stack.rendering.nodata
        alphas = [band for band in stack.all_bands if band.colour == "alpha" and band not in stack.bands]
        masks = tuple(band for band in alphas if is_mask(stack.read(None, self._shape, [band])))
        declared = Settled(masks, nodata, Scaling())
        if nodata is not None or masks or stack.declares_gaps or stack.palette is not None:
            return declared
        if not self._is_deep:
            return replace(declared, collar=self._collar())
        if self._reflectance and stack.dtype == np.uint16:
            return replace(declared, fill=0.0)
        return replace(declared, fill=guess_fill(self._overview) if np.isfinite(self._overview).all() else None)

    def scaling(self, pixel_metres: float) -> Scaling:
        stack, rendering = self._stack, self._stack.rendering
        if stack.palette is not None:
            return Scaling()
        if rendering.stretch:
            return self._unless_blank(given_stretch(rendering.stretch, self._reflectance))
        if self._reflectance:
            has_haze = is_top_of_atmosphere(stack.scene.product)
            return reflectance_scaling(*self._reflectance, [band.role for band in stack.bands] if has_haze else [])
        if not self._is_deep:
            return fit_counts(self.sample(), stack.is_picture) if pixel_metres >= _SATELLITE_METRES else Scaling()
        return rendering.fitted or self._shared_scaling() or fit_scaling(self.sample())

    def sample(self) -> NDArray[Any]:
        """The valid values of the overview or, since that can miss a thin strip, of the first part that has any."""
        stack = self._stack
        sample = stack.calibrated(self._overview)[:, stack.valid(self._overview, None, self.gaps)]
        for window in subdivide(Window(0, 0, stack.width, stack.height), _SAMPLE_SIDE, _SAMPLE_SIDE):
            if sample.size:
                break
            values = stack.read(window, (window.height, window.width))
            sample = stack.calibrated(values)[:, stack.valid(values, window, self.gaps)]
        return sample

    @cached_property
    def _overview(self) -> NDArray[Any]:
        return self._stack.read(None, self._shape)

    def _collar(self) -> NDArray[np.bool_] | None:
        stack = self._stack
        corners = [Window(x, y, 1, 1) for x in (0, stack.width - 1) for y in (0, stack.height - 1)]
        # Without a blank corner, a large scene need not be read.
        if len(stack.bands) == 3 and any(is_blank(stack.read(corner, (1, 1))).all() for corner in corners):
            return find_collar(self._overview)
        return None

    def _unless_blank(self, scaling: Scaling) -> Scaling:
        sample = self.sample()
        if (levels := np.unique(scaling.apply(sample)).tolist()) in ([0], [255]):
            low, high = np.percentile(sample, (1, 99))
            raise ImageError(
                self._stack.scene.name,
                f"is all {'white' if levels[0] else 'black'} with that stretch, because its values run from about "
                f"{low:.4g} to {high:.4g}. Give --stretch in those units, or leave it out.",
            )
        return scaling

    def _shared_scaling(self) -> Scaling | None:
        if not (shared := self._stack.scene.shared):
            return None
        with _fitting:
            if self.kind not in shared.fitted:
                samples = list(_samples(shared.scenes, self.kind))
                shared.fitted[self.kind] = fit_shared(samples) if len(samples) > 1 else None
            return shared.fitted[self.kind]


def _samples(scenes: Sequence[Scene], kind: object) -> Iterator[NDArray[Any]]:
    """Of the scenes of that kind, among some that are evenly spread."""
    for scene in scenes[:: -(-len(scenes) // _SHARED_SCENES) or 1]:
        with suppress(ImageError), reading(scene.name), ExitStack() as closing:
            survey = _Survey(BandStack(scene, closing, None if scene.any_format else limits.IMAGE_PIXELS))
            if survey.kind == kind:
                sample = survey.sample()
                yield sample[:, :: 1 + sample.shape[1] // _SHARED_PIXELS]


def _reflectance(stack: BandStack) -> tuple[float, float] | None:
    """The scale and the offset. The file's own tags outrank its product's."""
    (scale, offset), *others = set(stack.tags)
    if others or scale != 1 or offset:
        return (scale, offset) if not others and 0 < scale <= _LARGEST_REFLECTANCE_STEP else None
    # A copy in floating point has often been scaled already.
    return stack.scene.product.reflectance if stack.dtype.kind in "iu" else None
