"""Any transformers or timm model as an `Encoder`, behind the feature cache. Nothing loads until it is needed."""

from __future__ import annotations

import copy
import hashlib
import logging
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import rskg_data

from ..core.arrays import Floats, unit
from ..core.devices import choose_device, torch_precision
from ..core.errors import InputError, ModelError
from ..core.files import FilePath, cache_folder
from ..core.progress import track
from ..core.saved_model import EncoderRecord, Tensors, load_model
from ..core.threads import in_chunks
from .cache import FeatureCache
from .conversion import ConversionError, converted, from_torch, in_int8
from .files import find_encoder
from .interface import Detail, Features, ImageFeatures, Pixels
from .openvino_runtime import OpenVinoRuntime, cpu_precision
from .preprocessing import Preprocessing
from .tokens import Tokenizer

if TYPE_CHECKING:
    from .towers import ImageTower

TEXT_VECTORS_KIND = "text-vectors"
_POOLED_BYTES = 2 * 2**30
_DENSE_BYTES = 6 * 2**30
_GPU_CHUNK = 16
_TEXTS_AT_ONCE = 32
_TOKENS_AT_ONCE = 128

Given = TypeVar("Given")

_log = logging.getLogger(__name__)


class Runtime(Protocol):
    def __call__(self, inputs: Sequence[NDArray[Any]], *, alone: bool = False) -> list[list[NDArray[Any]]]: ...


class PretrainedEncoder:
    """An image model, with or without a text tower. It gives pooled features, and `dense` gives more.

    Args:
        name: A Hugging Face name, which may end in `@revision`, or a folder. None is `$RSKG_ENCODER`, else SigLIP 2.
        device: `auto`, `cpu`, `cuda` or `mps`.
        progress: Whether to show a bar while it reads many new words.

    Example:
        >>> vectors = PretrainedEncoder().encode_texts(["an aerial photo of a harbor"])
    """

    least_side: int | None = None

    def __init__(self, name: FilePath | None = None, device: str = "auto", *, progress: bool = False) -> None:
        self.device = choose_device(device)
        self.precision = cpu_precision() if self.device == "cpu" else torch_precision(self.device)
        self.chunk_size = 1 if self.device == "cpu" else _GPU_CHUNK
        self.files = find_encoder(name)
        self.record = self.files.record
        self.has_text_tower = "text_config" in self.files.config
        self.preprocessing = Preprocessing.published(self.record.preprocessing)
        self.progress = progress
        self._detail: Detail = "pooled"
        self._tuned: Tensors = {}
        self._tuned_digest = ""
        self._text_cache = self._cache = FeatureCache(cache_folder() / "features", _POOLED_BYTES)
        # These two are shared with the copies that `dense` makes.
        self._runtimes: dict[str, Runtime] = {}
        self._loading = threading.RLock()

    def dense(
        self, detail: Detail = "grid", size: int | None = None, tuned: Tensors | None = None
    ) -> PretrainedEncoder:
        """The same model on whole, uncropped images, giving dense features as well as pooled ones.

        `tuned` replaces the image tower's weights. Dense features are a hundred times the size of pooled ones, so
        they are stored only by what `keeping` gives.
        """
        other = copy.copy(self)
        other.preprocessing = self.preprocessing.uncropped(size)
        other._detail = detail
        other._tuned = tuned or {}
        if tuned:  # so that the network goes when its model does
            other._runtimes = {}
        other._tuned_digest = _digest(tensor.tobytes() for _, tensor in sorted(other._tuned.items())).hex()
        return other.keeping(False)

    def keeping(self, keep: bool = True) -> PretrainedEncoder:
        """The same dense encoder, for images that will be seen again."""
        other = copy.copy(self)
        other._cache = FeatureCache(cache_folder() / "dense-features", _DENSE_BYTES)
        other._cache.room = 0.9 * _DENSE_BYTES if keep else 0
        return other

    def opener(self, device: str) -> Callable[[], PretrainedEncoder]:
        return partial(_reopen, self.record, device, self._detail, self.preprocessing.size, self._tuned)

    @property
    def description(self) -> dict[str, Any]:
        return self.record.model_dump(exclude={"preprocessing"}) | {"precision": self.precision}

    @property
    def identity(self) -> str:
        """@private It differs between any two that would give different features."""
        return f"{self._image_identity} {self.precision}"

    @property
    def is_loaded(self) -> bool:
        return self._image_identity in self._runtimes

    @property
    def has_regions(self) -> bool:
        return self.has_text_tower and self.files.is_siglip

    def preprocess(self, image: Image.Image) -> Pixels:
        return self.preprocessing(image)

    def encode(self, inputs: Sequence[Pixels], *, alone: bool = False) -> list[ImageFeatures]:
        prefix = self.identity.encode()
        keys = [_digest([prefix, np.ascontiguousarray(pixels).data]) for pixels in inputs]
        return self._cache.through(keys, inputs, partial(self.compute, alone=alone))

    def compute(self, inputs: Sequence[Pixels], *, alone: bool = False) -> list[ImageFeatures]:
        """As `encode`, but past the cache."""
        size = self.preprocessing.size
        runtime = self._runtime(
            self._image_identity,
            self.image_tower,
            lambda: np.random.default_rng(0).integers(256, size=(size, size, 3), dtype=np.uint8),
        )
        return [self._checked(*outputs) for outputs in runtime(inputs, alone=alone)]

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """One unit vector a text, in the space of the pooled features."""
        if not self.has_text_tower:
            raise InputError(f"The encoder '{self.record.name}' has no text tower, so it can't read words.")
        texts = [text.lower().encode(errors="replace").decode() for text in texts]  # as every tower here reads them
        vectors = {text: self._bundled_texts[text] for text in texts if text in self._bundled_texts}
        chunks = list(in_chunks((text for text in dict.fromkeys(texts) if text not in vectors), _TEXTS_AT_ONCE))
        for chunk in track(chunks, "Reading words", "batch", show=self.progress):
            keys = [_digest([f"{self.record.fingerprint} {self.precision} {text}".encode()]) for text in chunk]
            found = self._text_cache.through(keys, chunk, self.compute_texts)
            vectors.update((text, features.pooled) for text, features in zip(chunk, found, strict=True))
        return np.stack([vectors[text] for text in texts])

    def compute_texts(self, texts: Sequence[str]) -> list[ImageFeatures]:
        """A long text's vector is the mean over its windows, weighted by their tokens."""
        runtime = self._runtime(f"{self.record.fingerprint} text", self._text_tower, lambda: self._tokenize("a b")[0])
        tokens = [self._tokenize(text) for text in texts]
        outputs = iter(runtime([window for windows in tokens for window in windows]))
        sums = [sum(mask.sum() * next(outputs)[0] for _, mask in windows) for windows in tokens]
        return [self._checked(unit(vector)) for vector in sums]

    def pool_tokens(self, tokens: Floats) -> Floats:
        """@private For each row, the pooled vector of an image that had only that token. It needs `has_regions`."""
        shape = (_TOKENS_AT_ONCE, tokens.shape[1])
        example = np.random.default_rng(0).standard_normal(shape, np.float32)
        runtime = self._runtime(f"{self.record.fingerprint} head", self._pooling_head, lambda: example)
        padded = np.pad(tokens.astype(np.float32), ((0, -len(tokens) % _TOKENS_AT_ONCE), (0, 0)))
        return unit(np.concatenate([output[0] for output in runtime(list(padded.reshape(-1, *shape)))])[: len(tokens)])

    def load(self) -> None:
        """Load the towers now, so that the first images and words are as quick as the rest."""
        blank = self.preprocess(Image.new("RGB", (64, 64)))
        for alone in (True, False):
            self.compute([blank], alone=alone)
        if self.has_text_tower:
            self.compute_texts(["an aerial photo"])

    def image_tower(self) -> ImageTower:
        """@private A new copy of the network, in float32, which may be trained."""
        from .towers import ImageTower
        from .weights import load_tensors

        tower = ImageTower(self.files, self.preprocessing, self._detail)
        if self._tuned:
            load_tensors(tower, self._tuned, "backbone")
        return tower

    def _text_tower(self) -> Any:
        from .towers import TextTower

        return TextTower(self.files)

    def _pooling_head(self) -> Any:
        from .towers import PoolingHead

        return PoolingHead(self.files)

    def _runtime(self, identity: str, build: Callable[[], Any], example: Callable[[], NDArray[Any]]) -> Runtime:
        """OpenVINO on a CPU. torch on a GPU, and for a network that can't be converted."""
        if identity in self._runtimes:
            return self._runtimes[identity]
        with self._loading:
            if identity not in self._runtimes and self.device == "cpu":
                try:
                    model = converted(identity, lambda: from_torch(build(), example()))
                    is_text = build == self._text_tower
                    if self.precision == "int8" and not is_text:
                        model = converted(f"{identity} int8", partial(in_int8, model))
                    self._runtimes[identity] = OpenVinoRuntime(model, self.precision, always_shares=is_text)
                except ConversionError as error:
                    _log.info("Note: the encoder runs in torch, which is slower. OpenVINO can't take it: %s", error)
            if identity not in self._runtimes:
                from .torch_runtime import TorchRuntime

                self._runtimes[identity] = TorchRuntime(build(), self.device, self.precision)
        return self._runtimes[identity]

    def _checked(self, pooled: Floats, *dense: Floats) -> ImageFeatures:
        if not np.isfinite(pooled).all():
            raise ModelError(f"The encoder gives no numbers, so its weights are damaged. {self.files.repair}")
        # In bfloat16, the network's own normalising is rough.
        pooled = pooled if self._detail == "summary" else unit(pooled)
        return Features(pooled, *(array.astype(np.float16, order="C") for array in dense))

    @property
    def _image_identity(self) -> str:
        return f"{self.record.fingerprint} {self._detail} {self.preprocessing.size} {self._tuned_digest}"

    @cached_property
    def _tokenize(self) -> Tokenizer:
        return Tokenizer(self.files)

    @cached_property
    def _bundled_texts(self) -> dict[str, Floats]:
        """The default graph's prompts, encoded in advance, if this is the encoder that made them."""
        if not rskg_data.TEXT_VECTORS.exists():
            return {}
        saved = load_model(rskg_data.TEXT_VECTORS, TEXT_VECTORS_KIND)
        if not saved.manifest.encoder or saved.manifest.encoder.fingerprint != self.record.fingerprint:
            return {}
        return dict(zip(saved.manifest.labels, unit(saved.tensors["vectors"]), strict=True))


EncoderSource = PretrainedEncoder | FilePath | None


def _reopen(record: EncoderRecord, device: str, detail: Detail, size: int, tuned: Tensors) -> PretrainedEncoder:
    encoder = PretrainedEncoder(record.source, device)
    if encoder.record.fingerprint != record.fingerprint:
        raise ModelError(f"A worker has another version of the encoder '{record.name}'. Download it there again.")
    return encoder if detail == "pooled" else encoder.dense(detail, size, tuned)


def _digest(parts: Iterable[bytes | memoryview]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()


def as_encoder(source: EncoderSource, device: str = "auto", *, progress: bool = False) -> PretrainedEncoder:
    return source if isinstance(source, PretrainedEncoder) else PretrainedEncoder(source, device, progress=progress)


def encoder_for(trained_on: EncoderRecord, given: Given | None) -> Given | str:
    """The encoder that a saved model should run on: the one given, else `$RSKG_ENCODER`, else its own."""
    return given or os.environ.get("RSKG_ENCODER") or trained_on.source
