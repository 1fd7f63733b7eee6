"""A bounded store of features on disk, shared by every rskg process. A fault in it costs time, never a result."""

import logging
import shutil
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import diskcache
import safetensors.numpy

from .interface import Features, ImageFeatures

Item = TypeVar("Item")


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
        with self._surviving_faults():
            for key in keys:
                entry = self._store.get(key)
                if isinstance(entry, bytes) and entry[:4] == _checksum(entry[4:]):
                    found[key] = Features(**safetensors.numpy.load(entry[4:]))
                    self.room -= len(entry)
        if missing := {key: item for key, item in zip(keys, items, strict=True) if key not in found}:
            computed = dict(zip(missing, compute(list(missing.values())), strict=True))
            found |= computed
            if self.room > 0:
                self._put(computed)
        return [found[key] for key in keys]

    def _put(self, computed: dict[bytes, ImageFeatures]) -> None:
        with self._surviving_faults(), self._store.transact():
            for key, features in computed.items():
                content = safetensors.numpy.save({name: a for name, a in features._asdict().items() if a is not None})
                self._store.set(key, _checksum(content) + content)  # bytes are stored as they are, never pickled
                self.room -= len(content)

    @cached_property
    def _store(self) -> diskcache.Cache:
        # The write-ahead log doesn't work in a home folder on a network.
        options = {"sqlite_journal_mode": "truncate", "sqlite_synchronous": 0, "sqlite_mmap_size": 0}
        return diskcache.Cache(self._folder, size_limit=self._most_bytes, sqlite_cache_size=256, **options)

    @contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, diskcache.Timeout) as error:
            if not self._has_warned:
                message = "The feature cache %s can't be used (%s), so features are computed again."
                logging.getLogger(__name__).warning(message, self._folder, error)
            self._has_warned = True
            if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                shutil.rmtree(self._folder, ignore_errors=True)
                vars(self).pop("_store", None)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
