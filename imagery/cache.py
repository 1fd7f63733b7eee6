"""A bounded store of vectors on disk, shared by every rskg process."""

from __future__ import annotations

import logging
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Item = TypeVar("Item")
Vector = NDArray[Any]

MOST_BYTES = 6 * 2**30

_log = logging.getLogger(__name__)


class VectorCache:
    """Keeps the newest vectors, up to `capacity` and `MOST_BYTES`. A damaged or unwritable cache costs time,
    never a result."""

    def __init__(self, path: Path, capacity: int = 500_000, dtype: str = "<f4") -> None:
        self._dtype = dtype
        self._path = path
        self._capacity = capacity
        self._has_warned = False

    def through(
        self,
        keys: Sequence[bytes],
        items: Sequence[Item],
        compute: Callable[[list[Item]], Iterable[Vector]],
        *,
        keep: bool = True,
    ) -> list[Vector]:
        """Each item's vector, computing only those that aren't stored."""
        found = self.get(keys)
        if missing := {key: item for key, item in zip(keys, items, strict=True) if key not in found}:
            computed = dict(zip(missing, compute(list(missing.values())), strict=True))
            found |= computed
            if keep:
                self.put(computed)
        return [found[key] for key in keys]

    def get(self, keys: Iterable[bytes]) -> dict[bytes, Vector]:
        found = {}
        with self._surviving_faults(), self._connect() as database:
            for key in keys:
                row = database.execute("SELECT vector, crc FROM vectors WHERE key = ?", (key,)).fetchone()
                if row and isinstance(row[0], bytes) and zlib.crc32(row[0]) == row[1]:
                    found[key] = np.frombuffer(row[0], dtype=self._dtype)
        return found

    def put(self, vectors: Mapping[bytes, Vector]) -> None:
        blobs = {key: vector.astype(self._dtype).tobytes() for key, vector in vectors.items()}
        capacity = min(self._capacity, MOST_BYTES // max(map(len, blobs.values()), default=1))
        with self._surviving_faults(), self._connect() as database, database:
            rows = [(key, blob, zlib.crc32(blob)) for key, blob in blobs.items()]
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
            database.execute("DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?", (capacity,))

    def _connect(self) -> closing[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._path, timeout=30)
        database.executescript(
            "PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB, crc INT)"
        )
        return closing(database)

    @contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if not self._has_warned:
                _log.warning(
                    "The feature cache %s can't be used (%s), so features are computed again.", self._path, error
                )
            self._has_warned = True
            if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                with suppress(OSError):
                    self._path.unlink()
