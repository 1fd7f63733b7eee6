"""An index that is open for searching."""

from __future__ import annotations

import math
import os
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..classifiers.words.sizes import size_notes
from ..core import limits
from ..core.arrays import Floats, unit
from ..core.errors import ImageError, InputError
from ..core.files import FilePath
from ..core.notes import Note, NoteKind
from ..encoders.interface import encode_chips, readable_features
from ..encoders.pretrained import EncoderSource, as_encoder, encoder_for
from ..imagery.folders import expand_sources
from ..imagery.rendering import Rendering
from ..imagery.scenes import ImageSource, is_url
from ..kg import GraphSource, KnowledgeGraph, load_graph
from .manifest import DamagedIndexError, check_encoder, read_manifest
from .ranking import Ranking
from .results import Hit, SearchResult
from .sources import MOVED, file_name, read_source
from .words import Words, read_words

if TYPE_CHECKING:
    from .snapshot import Found, Snapshot

#: An image, a folder of them, an earlier hit or its `id`, or a longitude and latitude in an indexed raster.
Example = ImageSource | Hit | tuple[float, float]
Examples = Example | Iterable[Example] | None
Answer = TypeVar("Answer")

_RECENT_TEXTS = 32
_HIT_ID = re.compile(r"hit:(\d{1,18})")
_POINT = re.compile(r"\s*([-+]?\d+(?:\.\d*)?)\s*,\s*([-+]?\d+(?:\.\d*)?)\s*")


class Index:
    """An index that `build_index` made. Each search sees it as it then is, also while it grows.

    Args:
        folder: The index.
        graph: Where a query's categories are looked up, as for `ZeroShotClassifier`.
        encoder: A copy of the index's encoder, if that has moved.
        device: As for `PretrainedEncoder`.

    Example:
        >>> build_index("tiles/", "my-index")
        >>> best = Index("my-index").search("harbor").hits[0].image
    """

    def __init__(
        self,
        folder: FilePath,
        *,
        graph: KnowledgeGraph | GraphSource = None,
        encoder: EncoderSource = None,
        device: str = "auto",
    ) -> None:
        self.folder = Path(folder)
        manifest = read_manifest(self.folder)
        self.encoder = as_encoder(encoder_for(manifest.encoder, encoder), device)
        check_encoder(self.folder, manifest, self.encoder.record)
        self._graph_source = graph
        self._snapshot: Snapshot | None = None
        self._recent: tuple[KnowledgeGraph, Callable[[str], Words]] | None = None
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.snapshot().table)

    def search(
        self,
        text: str | None = None,
        *,
        like: Examples = None,
        unlike: Examples = None,
        area: FilePath | Sequence[float] | None = None,
        top: int = 10,
        exact: bool = False,
        graph: KnowledgeGraph | None = None,
    ) -> SearchResult:
        """The images and places that fit best.

        Args:
            text: A category of the graph, or any words.
            like, unlike: Examples and counter-examples: images, folders, earlier hits or their `id`s, or points as
                (longitude, latitude).
            area: West, south, east and north in degrees, or a file of polygons. A hit's middle lies in it.
            top: How many hits to give.
            exact: Score every vector of a large index, which is slow.
            graph: In place of the index's own, for this search.
        """
        text, likes, unlikes = " ".join((text or "").split()), _listed(like), _listed(unlike)
        if not any(map(str.isalnum, text)) and (text or not likes):
            raise InputError("The query is empty. Give words to search for, or an example of what to find as 'like'.")
        if not 1 <= top <= limits.HITS:
            raise InputError(f"'top' must be from 1 to {limits.HITS:,}, not {top}.")
        limits.check_limit(len(likes) + len(unlikes), limits.SEARCH_EXAMPLES, "examples")
        shape = None if area is None else _read_area(area)
        with ThreadPoolExecutor(1) as pool:
            # The table opens while the encoder loads. A fault in it is met again below.
            if not self._snapshot:
                pool.submit(lambda: self.snapshot().spread)
            words = self._words(graph or self._graph, text) if text else None
            images = [self._encode([one for one in own if not is_stored(one)]) for own in (likes, unlikes)]

        def answer(snapshot: Snapshot) -> SearchResult:
            from .snapshot import Wanted

            like_vectors, unlike_vectors = (
                unit([*encoded, *(_stored_vector(snapshot, one) for one in own if is_stored(one))]).reshape(
                    -1, len(snapshot.spread.mean)
                )
                for own, encoded in zip((likes, unlikes), images, strict=True)
            )
            ranking = Ranking.of(snapshot.spread, words, like_vectors, unlike_vectors)
            found, ranking = snapshot.best(ranking, Wanted(top, shape, words.window_metres if words else None, exact))
            return _result(snapshot, found, ranking)

        return self.reading(answer)

    def __bool__(self) -> bool:
        return True

    def warm_up(self) -> None:
        """Read now what searches need, so that the first is as quick as the rest."""
        self.reading(lambda snapshot: snapshot.warm_up())

    def snapshot(self) -> Snapshot:
        """@private The index as it is now."""
        from .snapshot import Snapshot, state_of  # loads Lance

        with self._lock:
            while (state := state_of(self.folder)) and (not self._snapshot or self._snapshot.state != state):
                try:
                    snapshot = Snapshot(self.folder, self._snapshot)
                except DamagedIndexError:
                    if state == state_of(self.folder):
                        raise
                    continue  # it was being written to
                check_encoder(self.folder, snapshot.manifest, self.encoder.record)
                self._snapshot = snapshot
                break
            assert self._snapshot
            return self._snapshot

    def reading(self, read: Callable[[Snapshot], Answer]) -> Answer:
        """@private It reads again if a writer took the files away meanwhile."""
        snapshot = self.snapshot()
        while True:
            try:
                return read(snapshot)
            except DamagedIndexError:
                if snapshot is (snapshot := self.snapshot()):
                    raise

    def _words(self, graph: KnowledgeGraph, text: str) -> Words:
        """Recent ones are kept until the graph changes, since a search is often refined."""
        recent = self._recent
        if not recent or recent[0] is not graph:
            recent = self._recent = graph, lru_cache(_RECENT_TEXTS)(partial(read_words, self.encoder, graph))
        return recent[1](text)

    @cached_property
    def _graph(self) -> KnowledgeGraph:
        return load_graph(self._graph_source)

    def _encode(self, images: list[Any]) -> list[Floats]:
        if not images:
            return []
        settings = read_manifest(self.folder).settings
        rendering = Rendering(settings.bands, settings.stretch, settings.nodata).except_pictures()
        scenes = [scene for image in images for scene in expand_sources(image, rendering)]
        limits.check_limit(len(scenes), limits.SEARCH_EXAMPLES, "examples")
        return [features.pooled for features in readable_features(encode_chips(self.encoder, scenes))]


def _read_area(area: FilePath | Sequence[float]) -> Any:
    from ..mapping.region import read_area  # loads GDAL

    return read_area(area)


def _listed(examples: Examples) -> list[Any]:
    if examples is None:
        return []
    is_one = isinstance(examples, str | np.ndarray) or not isinstance(examples, Iterable) or _point(examples)
    return [examples] if is_one else list(examples)  # type: ignore[arg-type]


def _point(example: Any) -> tuple[float, float] | None:
    if isinstance(example, str) and (match := _POINT.fullmatch(example)):
        return float(match[1]), float(match[2])
    is_pair = isinstance(example, tuple | list) and len(example) == 2
    return (example[0], example[1]) if is_pair and all(isinstance(n, int | float) for n in example) else None


def is_stored(example: Any) -> bool:
    """Whether it names a vector of the index, and not an image."""
    return isinstance(example, Hit) or bool(
        _point(example) or (isinstance(example, str) and _HIT_ID.fullmatch(example))
    )


def _stored_row(snapshot: Snapshot, hit_id: str, columns: list[str]) -> dict[str, Any]:
    match = _HIT_ID.fullmatch(hit_id)
    if not (row := snapshot.rows_with([int(match[1])], columns)[0] if match else None):
        raise InputError(f"The index has no {hit_id}. Its image may have changed, so search again.")
    return row


def _stored_vector(snapshot: Snapshot, example: Any) -> Floats:
    if not (point := _point(example)):
        return unit(_stored_row(snapshot, getattr(example, "id", example), ["vector"])["vector"])
    if (vector := snapshot.vector_at(*point)) is None:
        raise InputError(f"No indexed image covers {point[0]},{point[1]}. Give the longitude first, in degrees.")
    return vector


def image_path(snapshot: Snapshot, row: dict[str, Any]) -> str:
    """Its name as it was given or, if that doesn't lead to its file from here, its full path."""
    name: str = row["image"]
    part, *more = read_source(row["source"], snapshot.folder).parts
    if more or part.member is not None or Path(name).name != Path(part.path).name:
        return name
    path = snapshot.places.locate(part.path)
    return name if is_url(path) or name == path or os.path.realpath(name) == os.path.realpath(path) else path


def _result(snapshot: Snapshot, found: list[Found], ranking: Ranking) -> SearchResult:
    notes = [*snapshot.notes, *(ranking.words.notes if ranking.words else ())]
    if not found:
        return SearchResult([], True, [*notes, Note("No indexed image has its middle in the area.", NoteKind.DATA)])
    finest = min(filter(math.isfinite, (one.row["pixel_metres"] for one in found)), default=None)
    fits = ranking.fits(np.stack([one.vector for one in found]), finest).tolist()
    hits = [_hit(snapshot, one, fit) for one, fit in zip(found, fits, strict=True)]
    if finest and ranking.words and ranking.words.category:
        notes += size_notes([ranking.words.category], finest, are_named=True)
    if not any(fits):
        notes.append(Note("Nothing in the index seems to fit. These hits are only the nearest.", NoteKind.WARNING))
    for one in found:
        try:
            read_source(one.row["source"], snapshot.folder).scene(one.row["image"], snapshot.places)
        except ImageError as error:
            notes.append(Note(f"{file_name(error.image)} {MOVED}", NoteKind.DATA))
            break
    return SearchResult(hits, not any(fits), notes)


def _hit(snapshot: Snapshot, found: Found, fits: bool) -> Hit:
    row = found.row
    place: dict[str, Any] = {"window": tuple(row["window"]) if any(row["window"]) else None}
    if math.isfinite(row["longitude"]):
        place |= {name: round(row[name], 8) for name in ("longitude", "latitude", "pixel_metres")}
        place["footprint"] = list(map(tuple, np.reshape(row["corners"], (4, 2)).round(8).tolist()))
    return Hit(image_path(snapshot, row), round(found.score, 4), fits, f"hit:{row['id']}", **place)
