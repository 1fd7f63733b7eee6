"""Images and texts to vectors, computing each at most once."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from PIL import Image

import rskg_data

from ..core.arrays import Floats, unit
from ..core.errors import ImageError
from ..core.files import cache_folder
from ..core.progress import track
from ..core.saved_model import load_model
from .cache import VectorCache
from .encoder import Encoder
from .encoding import Encoded, encode_each
from .scenes import ImageSource

TEXT_VECTORS_KIND = "text-vectors"
_CHUNK = 32


class Features:
    """An encoder behind the feature cache, which is keyed by content, encoder and preprocessing."""

    def __init__(self, encoder: Encoder, *, progress: bool = False) -> None:
        self.encoder = encoder
        self.progress = progress
        self._cache = VectorCache(cache_folder() / "features.sqlite")
        self._key_prefix = f"{encoder.record.fingerprint} {encoder.precision} ".encode()

    def of_images(self, sources: Iterable[ImageSource]) -> Iterator[Encoded[Floats] | ImageError]:
        """Each image's feature, or why it has none, in order and as they are computed."""
        return encode_each(sources, self.of_decoded)

    def of_decoded(self, images: Sequence[Image.Image]) -> Floats:
        keys = [self._key(f"image {image.size}".encode(), image.tobytes()) for image in images]
        return np.stack(self._cache.through(keys, images, self.encoder.encode_images))

    def of_texts(self, texts: Sequence[str]) -> Floats:
        texts = [text.lower() for text in texts]  # as every text tower here reads them
        vectors = {text: self._bundled_texts[text] for text in texts if text in self._bundled_texts}
        others = [text for text in dict.fromkeys(texts) if text not in vectors]
        for start in track(range(0, len(others), _CHUNK), "Reading words", "batch", show=self.progress):
            chunk = others[start : start + _CHUNK]
            keys = [self._key(b"text", text.encode(errors="replace")) for text in chunk]
            vectors.update(zip(chunk, self._cache.through(keys, chunk, self.encoder.encode_texts), strict=True))
        return np.stack([vectors[text] for text in texts])

    def _key(self, kind: bytes, content: bytes) -> bytes:
        return hashlib.sha256(self._key_prefix + kind + b" " + content).digest()

    @cached_property
    def _bundled_texts(self) -> dict[str, Floats]:
        """The default graph's prompts, encoded in advance, if this is the encoder that made them."""
        if not rskg_data.TEXT_VECTORS.exists():
            return {}
        saved = load_model(rskg_data.TEXT_VECTORS, TEXT_VECTORS_KIND)
        if not saved.manifest.encoder or saved.manifest.encoder.fingerprint != self.encoder.record.fingerprint:
            return {}
        return dict(zip(saved.manifest.labels, unit(saved.tensors["vectors"]), strict=True))
