"""Images to feature maps, through a cache of their own."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray
from PIL import Image

from ..core.batching import Batcher
from ..core.errors import ImageError
from ..core.files import cache_folder
from .backbone import Backbone
from .cache import MOST_BYTES, VectorCache
from .encoding import Encoded, encode_each
from .pretrained import PretrainedEncoder
from .scenes import ImageSource


@dataclass(frozen=True)
class ImageMap:
    """One image's row of `Maps`, in float16."""

    pooled: NDArray[np.float16]
    grid: NDArray[np.float16]
    regions: NDArray[np.float16] | None = None


class FeatureMaps:
    def __init__(self, encoder: PretrainedEncoder, size: int | None = None, tuned: Backbone | None = None) -> None:
        """`tuned` takes the place of the encoder's own tower, and its maps aren't cached."""
        self.encoder = encoder
        self._size, self._tuned = size, tuned
        self._cache = VectorCache(cache_folder() / "maps.sqlite", dtype="u1")
        self._batchers = {flag: Batcher(partial(self._run, flag), encoder.batch_size) for flag in (False, True)}

    @cached_property
    def backbone(self) -> Backbone:
        return self._tuned or self.encoder.backbone(self._size)

    def of_images(
        self, sources: Iterable[ImageSource], *, with_regions: bool = False, keep: bool = False
    ) -> Iterator[Encoded[ImageMap] | ImageError]:
        """A map is a hundred times the size of a vector, so it is cached only with `keep`."""
        prefix = f"{self.encoder.record.fingerprint} {self.encoder.precision} {self._size} {with_regions}"

        # A set that outgrows the cache would otherwise push out its own first maps, and never find any again.
        room = 0.9 * MOST_BYTES * keep

        def compute(images: Sequence[Image.Image]) -> list[NDArray[np.uint8]]:
            return [
                np.frombuffer(safetensors.numpy.save(row), np.uint8) for row in self._batchers[with_regions](images)
            ]

        def encode(images: Sequence[Image.Image]) -> list[ImageMap]:
            nonlocal room
            keys = [hashlib.sha256(f"{prefix} {image.size} ".encode() + image.tobytes()).digest() for image in images]
            packed = compute(images) if self._tuned else self._cache.through(keys, images, compute, keep=room > 0)
            room -= sum(row.nbytes for row in packed)
            return [ImageMap(**safetensors.numpy.load(row.tobytes())) for row in packed]

        return encode_each(sources, encode)

    def _run(self, with_regions: bool, images: Sequence[Image.Image]) -> list[dict[str, NDArray[Any]]]:
        backbone = self.backbone

        def run(batch: list[Image.Image]) -> list[dict[str, NDArray[Any]]]:
            maps = backbone(torch.from_numpy(backbone.pixels(batch)).to(self.encoder.device), with_regions)
            self.encoder.checked(maps.pooled)
            arrays = {name: t.half().contiguous().cpu().numpy() for name, t in maps._asdict().items() if t is not None}
            return [{name: array[n] for name, array in arrays.items()} for n in range(len(batch))]

        return [row for rows in self.encoder.infer(run, images) for row in rows]
