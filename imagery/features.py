"""Images and texts to vectors, computing each at most once."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TypeVar

import numpy as np

import rskg_data

from ..core.arrays import Floats, unit
from ..core.errors import ImageError
from ..core.files import cache_folder
from ..core.progress import track
from ..core.saved_model import Manifest, SavedModel, load_model
from .cache import VectorCache
from .encoder import Encoder
from .images import ImageSource, image_name, read_image

Item = TypeVar("Item")

_TEXT_VECTORS = "text-vectors"
_CHUNK = 32


@dataclass(frozen=True)
class ImageFeature:
    image: str
    vector: Floats


class Features:
    """An encoder behind the feature cache, which is keyed by content, encoder and preprocessing."""

    def __init__(self, encoder: Encoder, *, progress: bool = False) -> None:
        self.encoder = encoder
        self.progress = progress
        self._cache = VectorCache(cache_folder() / "features.sqlite")
        self._key_prefix = f"{encoder.record.fingerprint} {encoder.precision} ".encode()

    def of_images(self, sources: Iterable[ImageSource]) -> Iterator[ImageFeature | ImageError]:
        """Each image's feature, or why it has none, in order and as they are computed."""
        numbered = enumerate(sources)
        while chunk := list(islice(numbered, _CHUNK)):
            yield from self._of_chunk([(image_name(source, position), source) for position, source in chunk])

    def of_texts(self, texts: Sequence[str]) -> Floats:
        texts = [text.lower() for text in texts]  # as every text tower here reads them
        vectors = {text: self._bundled_texts[text] for text in texts if text in self._bundled_texts}
        others = [text for text in dict.fromkeys(texts) if text not in vectors]
        for start in track(range(0, len(others), _CHUNK), "Reading words", "batch", show=self.progress):
            chunk = others[start : start + _CHUNK]
            keys = [self._key(b"text", text.encode(errors="replace")) for text in chunk]
            encoded = self._cached(dict(zip(keys, chunk, strict=True)), self.encoder.encode_texts)
            vectors |= {text: encoded[key] for text, key in zip(chunk, keys, strict=True)}
        return np.stack([vectors[text] for text in texts])

    def _of_chunk(self, chunk: Sequence[tuple[str, ImageSource]]) -> Iterator[ImageFeature | ImageError]:
        outcomes: list[bytes | ImageError] = []
        images = {}
        for name, source in chunk:
            try:
                image = read_image(source, name)
            except ImageError as error:
                outcomes.append(error)
            else:
                key = self._key(f"image {image.size}".encode(), image.tobytes())
                images[key] = image
                outcomes.append(key)
        vectors = self._cached(images, self.encoder.encode_images)
        for (name, _), outcome in zip(chunk, outcomes, strict=True):
            yield outcome if isinstance(outcome, ImageError) else ImageFeature(name, vectors[outcome])

    def _key(self, kind: bytes, content: bytes) -> bytes:
        return hashlib.sha256(self._key_prefix + kind + b" " + content).digest()

    def _cached(self, items: dict[bytes, Item], encode: Callable[[list[Item]], Floats]) -> dict[bytes, Floats]:
        found = self._cache.get(items)
        if missing := [key for key in items if key not in found]:
            computed = dict(zip(missing, encode([items[key] for key in missing]), strict=True))
            self._cache.put(computed)
            found |= computed
        return found

    @cached_property
    def _bundled_texts(self) -> dict[str, Floats]:
        """The default graph's prompts, encoded in advance, if this is the encoder that made them."""
        if not rskg_data.TEXT_VECTORS.exists():
            return {}
        saved = load_model(rskg_data.TEXT_VECTORS, _TEXT_VECTORS)
        if not saved.manifest.encoder or saved.manifest.encoder.fingerprint != self.encoder.record.fingerprint:
            return {}
        return dict(zip(saved.manifest.labels, unit(saved.tensors["vectors"]), strict=True))


def pack_text_vectors(features: Features, texts: Sequence[str]) -> SavedModel:
    """Texts with their vectors, in the form that `Features` finds bundled."""
    manifest = Manifest(kind=_TEXT_VECTORS, encoder=features.encoder.record, labels=[text.lower() for text in texts])
    return SavedModel(manifest, {"vectors": features.of_texts(texts).astype(np.float16)})
