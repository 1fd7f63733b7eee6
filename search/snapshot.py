"""An index as it is at one moment, and finding rows in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, unit
from ..core.errors import InputError
from ..core.files import file_stamps
from ..core.notes import Note, NoteKind
from ..kg.measurements import Range
from . import store
from .manifest import MANIFEST_FILE, damaged, read_manifest
from .merging import Taken
from .ranking import OWN_HITS, Ranking, Spread
from .sources import Places
from .store import ROW, VECTOR, column, open_table, version_names

_SAMPLE = 2_048
_GUESSES = 5
_FEWEST_CANDIDATES = 100
_CANDIDATES_A_HIT = 8
_MOST_CANDIDATES = 100_000
_DETAILS = ["id", "source_id", "image", "source", "window", "corners", "pixel_metres", "suits"]
_PLACE = ["longitude", "latitude"]


class Rows(NamedTuple):
    #: Lance's own numbers, which hold for one version.
    numbers: NDArray[Any]
    vectors: Floats


class Found(NamedTuple):
    row: dict[str, Any]
    score: float
    vector: Floats


@dataclass(frozen=True)
class Wanted:
    top: int
    #: A shapely geometry in degrees.
    area: Any = None
    window_metres: Range | None = None
    #: Score every vector, also in a large index.
    exact: bool = False

    @property
    def where(self) -> str | None:
        """The boxes around the area. One that crosses the antimeridian has two."""
        if self.area is None:
            return None
        parts = getattr(self.area, "geoms", ())
        boxes = [part.bounds for part in parts] if 0 < len(parts) <= 2 else [self.area.bounds]
        box = "(longitude >= {:.9f} AND latitude >= {:.9f} AND longitude <= {:.9f} AND latitude <= {:.9f})"
        return " OR ".join(box.format(*bounds) for bounds in boxes)

    def admits(self, row: dict[str, Any]) -> bool:
        if (sizes := self.window_metres) and not (row["suits"][0] <= sizes.high and sizes.low <= row["suits"][1]):
            return False
        if self.area is None:
            return True
        import shapely

        return bool(shapely.intersects_xy(self.area, row["longitude"], row["latitude"]))


def state_of(folder: Path) -> object:
    """It changes when the index does."""
    return file_stamps([folder / MANIFEST_FILE]), version_names(folder)


class Snapshot:
    def __init__(self, folder: Path, earlier: "Snapshot | None" = None) -> None:
        self.state = state_of(folder)
        self.folder, self.manifest = folder, read_manifest(folder)
        self.places = Places(folder, self.manifest.earlier_folders)
        # An index that was deleted and made again must not meet what was cached of the old one.
        is_same = earlier and earlier.manifest.identifier == self.manifest.identifier
        table = open_table(folder, self.manifest, earlier.table if earlier and is_same else None)
        if not table:
            raise InputError(f"The index {folder} has no vectors yet. Let 'rskg index' finish, or run it again.")
        self.table: store.Table = table

    @property
    def notes(self) -> list[Note]:
        text = f"The index is unfinished, with {len(self.table):,} vectors so far."
        fix = "If 'rskg index' has stopped, run it again."
        return [Note(f"{text} {fix}", NoteKind.DATA)] if self.manifest.vectors is None else []

    @cached_property
    def spread(self) -> Spread:
        if self._is_small:
            return Spread(self._all.vectors[store.spread_out(len(self.table), _SAMPLE)])
        return Spread(self._checked(self.table.sample(_SAMPLE)))

    def warm_up(self) -> None:
        self.table.warm_up()
        self.spread.direction(self.spread.sample[:1], np.ones(1, np.float32), 1)
        self.rows_with([0], ["id"])

    def rows_with(self, ids: list[int], columns: list[str]) -> list[dict[str, Any] | None]:
        known, numbers = self._by_id
        at = np.searchsorted(known, ids).clip(max=len(known) - 1)
        rows = self._take(numbers[at].tolist(), columns)
        return [row if known[n] == wanted else None for row, n, wanted in zip(rows, at, ids, strict=True)]

    @cached_property
    def _by_id(self) -> tuple[NDArray[Any], NDArray[Any]]:
        table = self.table.read([ROW, "id"])
        order = np.argsort(column(table, "id"))
        return column(table, "id")[order], column(table, ROW)[order]

    def _take(self, numbers: list[int], columns: list[str]) -> list[dict[str, Any]]:
        table = self.table.read([ROW, *columns], f"{ROW} IN ({','.join(map(str, set(numbers)))})")
        rows = {row[ROW]: row for row in table.to_pylist()}
        if len(rows) < len(set(numbers)):
            raise damaged(self.folder, "its vector index names rows that it lacks")
        return [rows[number] for number in numbers]

    def vector_at(self, longitude: float, latitude: float) -> Floats | None:
        """Of the finest window that holds a point, and of those the one whose middle is nearest."""
        best: tuple[float, float, int] | None = None
        for batch in self.table.batches(["id", "corners"], "latitude >= -90 AND latitude <= 90"):
            corners = column(batch, "corners").reshape(-1, 4, 2) - [longitude, latitude]
            corners[..., 0] -= 360 * np.round(corners[:, :, :1].mean(axis=1) / 360)
            following = np.roll(corners, 1, axis=1)
            turns = corners[..., 0] * following[..., 1] - corners[..., 1] * following[..., 0]
            for row in np.flatnonzero((turns >= 0).all(axis=1) | (turns <= 0).all(axis=1)):
                size = round(float(np.log2(abs(turns[row].sum()) + 1e-30)))  # windows of one scale differ a little
                one = size, float(np.hypot(*corners[row].mean(axis=0))), int(column(batch, "id")[row])
                best = min(best or one, one)
        found = best and self.rows_with([best[2]], [VECTOR])[0]
        return unit(found[VECTOR]) if found else None

    def best(self, ranking: Ranking, wanted: Wanted) -> tuple[list[Found], Ranking]:
        """The hits, and the ranking once it has learnt from them."""
        where, count = wanted.where, max(_FEWEST_CANDIDATES, _CANDIDATES_A_HIT * wanted.top)
        is_scanned = self._is_small or (where is not None and self.table.count(where) <= store.MOST_SCANNED)
        if is_scanned:
            rows = self._scan(where)
        else:
            # A category has several looks, and it takes the larger sample to tell which of them this imagery has.
            some = self.spread.sample if ranking.learns_from_hits else self.spread.few
            guess = some[np.argsort(-ranking.scores(some))[:_GUESSES]]
            rows = self._candidates(ranking, guess, count, wanted)
        if len(rows.numbers) and ranking.learns_from_hits:
            ranking = ranking.with_own_hits(_top(rows, ranking, OWN_HITS).vectors)
            if not is_scanned:
                best = _top(rows, ranking, OWN_HITS).vectors
                rows = _joined(rows, self._candidates(ranking, best, count, wanted))
        while True:
            found, looked_at = self._walk(rows, ranking, wanted)
            # The last of the candidates are not sure to be the next best.
            if is_scanned or len(rows.numbers) < count or 2 * looked_at <= count or count >= _MOST_CANDIDATES:
                return found, ranking
            count = min(4 * count, _MOST_CANDIDATES)
            rows = _joined(rows, self._candidates(ranking, _top(rows, ranking, count // 8).vectors, count, wanted))

    def _candidates(self, ranking: Ranking, best: Floats | None, count: int, wanted: Wanted) -> Rows:
        if not wanted.exact:
            return self._rows(self.table.nearest(ranking.probe(best), count, wanted.where))
        rows = Rows(np.zeros(0, np.uint64), self.spread.sample[:0])
        for batch in self.table.batches([ROW, VECTOR], wanted.where):
            rows = _top(_joined(rows, _top(self._rows(batch), ranking, count)), ranking, count)
        return rows

    def _walk(self, rows: Rows, ranking: Ranking, wanted: Wanted) -> tuple[list[Found], int]:
        """The best rows that are wanted and are at different places, and how many rows it took to find them."""
        scores, taken, found = ranking.scores(rows.vectors), Taken(wanted.top), list[Found]()
        order = np.argsort(-scores, kind="stable")
        for looked_at, (position, row) in enumerate(
            zip(order, self._details(rows.numbers[order], wanted), strict=True)
        ):
            if wanted.admits(row) and taken.add(row["source_id"], np.array(row["window"]), np.array(row["corners"])):
                found.append(Found(row, float(scores[position]), rows.vectors[position]))
                if len(found) == wanted.top:
                    return found, looked_at + 1
        return found, len(order)

    def _details(self, numbers: NDArray[Any], wanted: Wanted) -> Iterator[dict[str, Any]]:
        start, size = 0, min(wanted.top, 1_024)
        while len(chunk := numbers[start : start + size].tolist()):
            yield from self._take(chunk, _DETAILS + _PLACE)
            start, size = start + size, min(4 * size, 1_024)

    def _scan(self, where: str | None) -> Rows:
        return self._rows(self.table.read([ROW, VECTOR], where)) if where else self._all

    @property
    def _is_small(self) -> bool:
        return len(self.table) <= store.MOST_SCANNED

    @cached_property
    def _all(self) -> Rows:
        return self._rows(self.table.read([ROW, VECTOR]))

    def _rows(self, table: Any) -> Rows:
        return Rows(column(table, ROW), self.vectors_in(table))

    def vectors_in(self, table: Any) -> Floats:
        return self._checked(store.vectors_of(table))

    def _checked(self, vectors: Floats) -> Floats:
        """Lance keeps no checksums, but every vector was stored with a length of 1."""
        with np.errstate(all="ignore"):
            if not (np.abs(np.einsum("ij,ij->i", vectors, vectors) - 1) < 0.01).all():
                raise damaged(self.folder, "some of its vectors have changed")
        return vectors


def _top(rows: Rows, ranking: Ranking, count: int) -> Rows:
    order = np.argsort(-ranking.scores(rows.vectors), kind="stable")[:count]
    return Rows(rows.numbers[order], rows.vectors[order])


def _joined(rows: Rows, more: Rows) -> Rows:
    is_new = ~np.isin(more.numbers, rows.numbers)
    return Rows(*(np.concatenate([old, new[is_new]]) for old, new in zip(rows, more, strict=True)))
