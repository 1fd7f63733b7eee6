"""Reading many images and passing them through a model, while each unreadable one keeps its place."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Generic, TypeVar

from PIL import Image

from ..core.errors import ImageError
from ..core.threads import map_on_threads
from .images import RENDERING, read_image
from .scenes import ImageSource, image_name

Value = TypeVar("Value")

_CHUNK = 32


@dataclass(frozen=True)
class Encoded(Generic[Value]):
    image: str
    value: Value
    #: How its colours were made, if they weren't simply read.
    rendering: str | None = None


def encode_each(
    sources: Iterable[ImageSource],
    encode: Callable[[Sequence[Image.Image]], Iterable[Value]],
    *,
    enough: int | None = None,
    overlapped: bool = False,
) -> Iterator[Encoded[Value] | ImageError]:
    """Each image's value, or why it has none, in order and as they are computed. `overlapped` runs a thread a
    core, each reading and encoding images of its own: it suits a model that uses one thread."""

    def run(chunk: Sequence[tuple[int, ImageSource]]) -> list[Encoded[Value] | ImageError]:
        names = [image_name(source, position) for position, source in chunk]
        outcomes = [_read(source, name, enough) for name, (_, source) in zip(names, chunk, strict=True)]
        images = [outcome for outcome in outcomes if not isinstance(outcome, ImageError)]
        values = iter(encode(images) if images else ())
        return [
            o if isinstance(o, ImageError) else Encoded(name, next(values), o.info.get(RENDERING))
            for name, o in zip(names, outcomes, strict=True)
        ]

    chunks = in_chunks(enumerate(sources), _CHUNK // 4 if overlapped else _CHUNK)
    return chain.from_iterable(map_on_threads(run, chunks) if overlapped else map(run, chunks))


def in_chunks(items: Iterable[Value], size: int) -> Iterator[list[Value]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def raise_unreadable(outcomes: Iterable[Value | ImageError]) -> list[Value]:
    results = []
    for outcome in outcomes:
        if isinstance(outcome, ImageError):
            raise outcome
        results.append(outcome)
    return results


def _read(source: ImageSource, name: str, enough: int | None) -> Image.Image | ImageError:
    try:
        return read_image(source, name, enough=enough)
    except ImageError as error:
        return error
