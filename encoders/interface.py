"""What every encoder is to the rest of rskg, and how chips pass through one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..core.errors import ImageError
from ..core.threads import in_chunks, map_on_threads, usable_threads
from ..imagery.chips import Chip, read_whole

Array = TypeVar("Array")
Item = TypeVar("Item")
Pixels = NDArray[np.uint8]
#: Which features to compute. `summary` is one vector: the pooled one, followed by the mean of the grid.
#: `patches` and `tokens` are grids with a cell for every patch: of two layers, and of what the network pools.
Detail = Literal["pooled", "summary", "grid", "regions", "patches", "tokens"]


class Features(NamedTuple, Generic[Array]):
    """Of one image or, with a first axis more, of several. They are NumPy arrays, or tensors while training."""

    #: One vector for the whole image.
    pooled: Array
    #: Dense features, as (height, width, channels).
    grid: Array | None = None
    #: Dense features in the space of the words, as (height, width, features).
    regions: Array | None = None


ImageFeatures = Features[NDArray[Any]]


class Encoder(Protocol):
    """Many threads may use one at once."""

    #: How many images to give `encode` at a time.
    chunk_size: int
    #: How few pixels a side an image may be decoded at. None if it must be decoded in full.
    least_side: int | None

    @property
    def is_loaded(self) -> bool:
        """False while `encode` may still have a long conversion ahead."""

    def preprocess(self, image: Image.Image) -> Any:
        """The network's input for an RGB image."""

    def encode(self, inputs: Sequence[Any], *, alone: bool = False) -> list[ImageFeatures]:
        """`alone` says that the job has no other images, so that these may take all the cores."""

    def opener(self, device: str) -> Callable[[], "Encoder"]:
        """A function that can be pickled, and that opens the same encoder in another process."""


@dataclass(frozen=True)
class Encoded:
    chip: Chip
    #: None if the chip has no data or can't be read.
    features: ImageFeatures | None


#: Reads the chips of some items, such as scenes or tile numbers. Its second argument is the encoder's `least_side`.
Reader = Callable[[Sequence[Item], int | None], Iterable[Chip]]
Preprocessed = list[tuple[Chip, Any]]


def encode_chips(encoder: Encoder, items: Iterable[Any], read: Reader[Any] = read_whole) -> Iterator[Encoded]:
    """Each item's features, in order and as they are ready.

    Each thread takes a chunk from reading to encoding. There are two threads a core, so that some decode and hash
    while the others wait for the network.
    """

    def work(chunk: Sequence[Any], alone: bool = False) -> list[Encoded]:
        return encode_preprocessed(encoder, read_and_preprocess(encoder, chunk, read), alone)

    chunks = in_chunks(items, encoder.chunk_size)
    first, second = next(chunks, []), next(chunks, [])
    if not second:
        yield from work(first, alone=len(first) == 1)
        return
    ahead = [first, second]
    if not encoder.is_loaded:  # Ctrl-C can stop a conversion only on this thread
        yield from work(ahead.pop(0))
    for encoded in map_on_threads(work, chain(ahead, chunks), 2 * usable_threads()):
        yield from encoded


def read_and_preprocess(encoder: Encoder, items: Sequence[Item], read: Reader[Item]) -> Preprocessed:
    chips = read(items, encoder.least_side)
    return [(replace(chip, image=None), encoder.preprocess(chip.image) if chip.image else None) for chip in chips]


def encode_preprocessed(encoder: Encoder, chips: Preprocessed, alone: bool = False) -> list[Encoded]:
    inputs = [pixels for _, pixels in chips if pixels is not None]
    features = iter(encoder.encode(inputs, alone=alone) if inputs else ())
    return [Encoded(chip, None if pixels is None else next(features)) for chip, pixels in chips]


def readable_features(encoded: Iterable[Encoded]) -> Iterator[ImageFeatures]:
    """Raises at the first chip that has none."""
    for one in encoded:
        if not one.features:
            raise one.chip.error or ImageError(one.chip.name, "changed while it was being read.")
        yield one.features


def dense(features: Features[Array]) -> Array:
    assert features.grid is not None
    return features.grid


def stack(rows: Sequence[ImageFeatures]) -> ImageFeatures:
    """Several images' features as one batch, in float32."""
    parts: Any = (None if part[0] is None else np.stack(part, dtype=np.float32) for part in zip(*rows, strict=True))
    return Features(*parts)
