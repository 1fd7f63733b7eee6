"""An encoder's image tower, giving a feature map as well as a pooled vector, at any input size."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from ..core import limits
from ..core.errors import InputError, ModelError, first_line

_SMALLEST_SIZE = 32


class Maps(NamedTuple):
    #: (images, features), of unit length
    pooled: Tensor
    #: (images, height, width, channels)
    grid: Tensor
    #: (images, height, width, features): each cell in the space of the words, if that was asked for
    regions: Tensor | None = None


class Backbone(nn.Module):
    """It takes the whole image, resized to a square and never cropped: a label may lie at the very edge."""

    def __init__(self, model: Any, preprocessing: Mapping[str, Any], size: int | None = None) -> None:
        super().__init__()
        self.tower = getattr(model, "vision_model", model)
        self.projection = getattr(model, "visual_projection", None) or nn.Identity()
        own_size = _own_size(preprocessing)
        self.size = size or own_size
        if not _SMALLEST_SIZE <= self.size <= limits.INPUT_SIZE:
            raise InputError(f"The input size must be from {_SMALLEST_SIZE} to {limits.INPUT_SIZE} pixels.")
        self._is_bilinear = preprocessing.get("resample") == Image.Resampling.BILINEAR
        self._options = {"output_hidden_states": hasattr(self.tower.config, "patch_size")}
        if self.size != own_size and "interpolate_pos_encoding" in inspect.signature(self.tower.forward).parameters:
            self._options["interpolate_pos_encoding"] = True
        if self.size != own_size and hasattr(getattr(self.tower, "timm_model", None), "set_input_size"):
            raise InputError(f"This timm transformer takes only {own_size} pixels. Leave the size out.")
        for name, default in (("mean", 0.0), ("std", 1.0)):
            values = preprocessing.get(f"image_{name}") or preprocessing.get(name) or [default]
            self.register_buffer(name, 255 * torch.tensor(values).view(-1, 1, 1), persistent=False)

    @property
    def has_regions(self) -> bool:
        """SigLIP pools by attention, which works on any part of an image."""
        return hasattr(getattr(self.tower, "head", None), "probe")

    def pixels(self, images: Sequence[Image.Image]) -> NDArray[np.uint8]:
        """Shape (images, 3, size, size)."""
        mode = "bilinear" if self._is_bilinear else "bicubic"
        batches = (torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] for image in images)
        return torch.cat([F.interpolate(batch, self.size, mode=mode, antialias=True) for batch in batches]).numpy()

    def forward(self, pixels: Tensor, with_regions: bool = False) -> Maps:
        try:
            output = self.tower(
                pixel_values=(pixels - self.get_buffer("mean")) / self.get_buffer("std"), **self._options
            )
        except (ValueError, AssertionError) as error:
            raise ModelError(f"The encoder can't take {self.size} pixels ({first_line(error)}).") from error
        last, pooled = output["last_hidden_state"], output.get("pooler_output")
        pooled = F.normalize(self.projection(last[:, 0] if pooled is None else pooled.flatten(1)).float())
        if last.ndim == 4:
            is_channels_last = last.shape[1] == last.shape[2] != last.shape[3]
            return Maps(pooled, _normalised(last if is_channels_last else last.permute(0, 2, 3, 1)))
        # The last layer is tuned to the whole image. One two thirds of the way up keeps more of the details.
        hidden = output.get("hidden_states")
        layers = [hidden[round((len(hidden) - 1) * 2 / 3)], last] if hidden else [last]
        grid = torch.cat([_cells(_normalised(tokens)).mean(dim=3) for tokens in layers], dim=-1)
        if not with_regions:
            return Maps(pooled, grid)
        regions = self.tower.head(_cells(last).flatten(0, 2)).float()
        return Maps(pooled, grid, F.normalize(regions).unflatten(0, grid.shape[:3]))


def _normalised(features: Tensor) -> Tensor:
    return F.layer_norm(features.float(), features.shape[-1:])


def _cells(tokens: Tensor) -> Tensor:
    """Patch tokens in blocks of 2 x 2, as (images, height, width, 4, channels). Averaging a block makes
    training four times as fast, and was no less accurate."""
    side = math.isqrt(tokens.shape[1])
    grid = tokens[:, -side * side :].unflatten(1, (side, side))  # class and register tokens come first
    doubled = torch.arange(side + side % 2, device=tokens.device).clamp(max=side - 1).view(-1, 2)
    blocks: Tensor = grid[:, doubled][:, :, :, doubled]
    return blocks.transpose(2, 3).flatten(3, 4)


def _own_size(preprocessing: Mapping[str, Any]) -> int:
    size = (preprocessing.get("do_center_crop") and preprocessing.get("crop_size")) or preprocessing.get("size")
    if isinstance(size, Mapping):
        size = size.get("height") or size.get("shortest_edge")
    return int(size or preprocessing.get("input_size", [224])[-1])
