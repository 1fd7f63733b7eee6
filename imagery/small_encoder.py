"""The cheap features that the fast path learns on."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from ..core.arrays import Floats
from .pretrained import PretrainedEncoder

SMALL_ENCODER = "timm/mobilenetv3_large_100.ra_in1k"

_AT_ONCE = 16


def small_encoder_name() -> str:
    return os.environ.get("RSKG_SMALL_ENCODER") or SMALL_ENCODER


class SmallEncoder:
    def __init__(self, name: str, device: str = "auto") -> None:
        self._encoder = PretrainedEncoder(name, device)
        self._backbone = self._encoder.backbone()

    def __call__(self, images: Sequence[Image.Image]) -> Floats:
        return np.concatenate(self._encoder.infer(self._encode, images, _AT_ONCE))

    def _encode(self, images: Sequence[Image.Image]) -> Floats:
        pixels = torch.from_numpy(self._backbone.pixels(images)).to(self._encoder.device)
        maps = self._backbone(pixels.contiguous(memory_format=torch.channels_last))
        return np.asarray(torch.cat([self._encoder.checked(maps.pooled), maps.grid.mean(dim=(1, 2))], dim=1).cpu())
