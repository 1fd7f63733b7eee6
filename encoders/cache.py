"""A bounded store of features on disk, shared by every rskg process. A fault in it costs time, never a result."""

import logging
import shutil
import sqlite3
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import diskcache
import safetensors.numpy

from .interface import Features, ImageFeatures

Item = TypeVar("Item")

# diskcache keeps a connection open for each thread that has used it, so only this one does.
_store_thread = ThreadPoolExecutor(1)


class FeatureCache:
    """It keeps the newest features, up to `most_bytes`."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        #: What this object may still store. A set that outgrew the cache would push out its own first features.
        self.room: float = float("inf")
        self._has_warned = False

    def through(
        self, keys: Sequence[bytes], items: Sequence[Item], compute: Callable[[list[Item]], list[ImageFeatures]]
    ) -> list[ImageFeatures]:
        """Each item's features, computing only those that aren't stored."""
        found = {}
        for key, entry in zip(keys, self._use(lambda store: list(map(store.get, keys))) or (), strict=False):
            if isinstance(entry, bytes) and entry[:4] == _checksum(entry[4:]):
                found[key] = Features(**safetensors.numpy.load(entry[4:]))
                self.room -= len(entry)
        if missing := {key: item for key, item in zip(keys, items, strict=True) if key not in found}:
            computed = dict(zip(missing, compute(list(missing.values())), strict=True))
            found |= computed
            if self.room > 0:
                entries = {key: _entry(features) for key, features in computed.items()}
                self.room -= sum(map(len, entries.values()))
                self._use(partial(_put, entries))
        return [found[key] for key in keys]

    def _use(self, action: Callable[[diskcache.Cache], Any]) -> Any:
        """None after a fault."""
        try:
            return _store_thread.submit(lambda: action(_open(self._folder, self._most_bytes))).result()
        except (sqlite3.Error, OSError, diskcache.Timeout) as error:
            if not self._has_warned:
                message = "The feature cache %s can't be used (%s), so features are computed again."
                logging.getLogger(__name__).warning(message, self._folder, error)
            self._has_warned = True
            if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                shutil.rmtree(self._folder, ignore_errors=True)
            _open.cache_clear()


@lru_cache(4)
def _open(folder: Path, most_bytes: int) -> diskcache.Cache:
    # The write-ahead log doesn't work in a home folder on a network.
    options = {"sqlite_journal_mode": "truncate", "sqlite_synchronous": 0, "sqlite_mmap_size": 0}
    return diskcache.Cache(folder, size_limit=most_bytes, sqlite_cache_size=256, **options)


def _put(entries: dict[bytes, bytes], store: diskcache.Cache) -> None:
    with store.transact():
        for key, entry in entries.items():
            store.set(key, entry)  # bytes are stored as they are, never pickled


def _entry(features: ImageFeatures) -> bytes:
    content = safetensors.numpy.save({name: array for name, array in features._asdict().items() if array is not None})
    return _checksum(content) + content


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
