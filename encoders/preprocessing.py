"""From an RGB image to a network's square input. One recipe serves an encoder's pooled and dense features."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from PIL import Image

from ..core import limits
from ..core.errors import InputError
from .interface import Pixels

_SMALLEST_SIZE = 32


@dataclass(frozen=True)
class Preprocessing:
    """The image is resized, and its middle is cut out if that is larger than `size`. The network then normalises it."""

    size: int
    #: What the image is resized to.
    resized: int
    #: Whether that is the length of its shorter side, and not of both.
    keeps_shape: bool
    resample: Image.Resampling
    #: Of each channel, in pixel values.
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    @classmethod
    def published(cls, settings: Mapping[str, Any]) -> Self:
        """What a transformers image processor, or timm, does with these settings."""
        if "input_size" in settings:
            size = settings["input_size"][-1]
            resized = math.floor(size / settings.get("crop_pct", 0.875))
            keeps_shape = settings.get("crop_mode") != "squash"
            resample = Image.Resampling[settings.get("interpolation", "bicubic").upper()]
        else:
            size, resized, keeps_shape = _processor_sizes(settings)
            resample = Image.Resampling(settings.get("resample", Image.Resampling.BICUBIC))
        scale = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
        colours = settings if settings.get("do_normalize", True) else {}
        mean = np.ravel(colours.get("image_mean") or colours.get("mean") or 0) / scale
        std = np.ravel(colours.get("image_std") or colours.get("std") or 1) / scale
        return cls(size, resized, keeps_shape, resample, tuple(mean.tolist()), tuple(std.tolist()))

    def uncropped(self, size: int | None = None) -> Self:
        """The whole image, squeezed into a square. A label may lie at its very edge."""
        if size is not None and not _SMALLEST_SIZE <= size <= limits.INPUT_SIZE:
            raise InputError(f"The input size must be from {_SMALLEST_SIZE} to {limits.INPUT_SIZE} pixels.")
        return replace(self, size=size or self.size, resized=size or self.size, keeps_shape=False)

    def __call__(self, image: Image.Image) -> Pixels:
        """Shape (size, size, 3)."""
        if self.resized == self.size and not self.keeps_shape:
            return np.asarray(image.resize((self.size, self.size), self.resample))
        shortest = min(image.size)
        width, height = (self.resized * side // shortest if self.keeps_shape else self.resized for side in image.size)
        left, top = (width - self.size) // 2, (height - self.size) // 2
        # Only the part that is kept is resized, or a thin strip would become huge.
        box = np.array([left, top, left + self.size, top + self.size]) * np.tile(
            np.divide(image.size, (width, height)), 2
        )
        box = box.clip(0, np.tile(image.size, 2))
        return np.asarray(image.resize((self.size, self.size), self.resample, tuple(box)))


def _processor_sizes(settings: Mapping[str, Any]) -> tuple[int, int, bool]:
    """The `size`, `resized` and `keeps_shape` of a transformers image processor."""

    def side(size: Any) -> int:
        return int(size.get("height") or size["shortest_edge"] if isinstance(size, Mapping) else size)

    if "max_num_patches" in settings:  # SigLIP 2's NaFlex models take any shape
        size = math.isqrt(settings["max_num_patches"]) * settings["patch_size"]
        return size, size, False
    size = settings.get("size", 224)
    is_square = isinstance(size, Mapping) and "height" in size
    if settings.get("do_center_crop") and "crop_size" in settings:
        return side(settings["crop_size"]), side(size), not is_square
    if settings.get("crop_pct") and not is_square and side(size) < 384:  # ConvNeXt's rule, which ResNets share
        return side(size), int(side(size) / settings["crop_pct"]), True
    return side(size), side(size), False
