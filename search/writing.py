"""The one process that changes an index."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from .manifest import IndexManifest, Settings, is_index, write_manifest
from .sources import Places, Source, read_source
from .store import as_table, create_table, open_table

_LOCK_FILE = ".writer.lock"
#: A kill loses at most this much work, and a search lags by at most as much.
SAVE_SECONDS = 5.0


class Stored(NamedTuple):
    """What the table has of one source."""

    id: int
    source: Source
    #: The window to go on from. None if it is finished.
    next_number: int | None


def check_destination(folder: Path) -> None:
    if folder.exists() and not is_index(folder):
        if not folder.is_dir():
            raise InputError(f"{folder} is a file, and an index is a folder. Choose another path.")
        if any(not path.name.startswith(".") for path in folder.iterdir()):
            raise InputError(f"{folder} holds other files, and is not an index. Choose a new or an empty folder.")


class Writer:
    def __init__(self, folder: Path, manifest: IndexManifest) -> None:
        self._folder, self._manifest = folder, manifest
        self.table = open_table(folder, manifest)
        self.places = Places(folder, manifest.earlier_folders)
        self._rows: dict[str, list[Any]] = defaultdict(list)
        self._vectors: list[Floats] = []
        self._saved_at = time.monotonic()
        self._has_begun = False

    def __len__(self) -> int:
        return len(self.table) if self.table else 0

    def stored(self) -> list[Stored]:
        if not self.table:
            return []
        sources: dict[int, str] = {}
        next_numbers: dict[int, int | None] = {}
        for batch in self.table.batches(["source_id", "source", "number", "is_last"]):
            for source_id, source, number, is_last in zip(*batch.to_pydict().values(), strict=True):
                sources[source_id] = source
                reached = next_numbers.get(source_id, 0)
                next_numbers[source_id] = None if is_last or reached is None else max(reached, number + 1)
        return [Stored(n, read_source(text, self._folder), next_numbers[n]) for n, text in sources.items()]

    def drop(self, source_ids: list[int]) -> None:
        if self.table and source_ids:
            self._begin()
            self.table.delete(source_ids)

    def replace_sources(self, sources: dict[int, Source]) -> None:
        """Their vectors stay."""
        if self.table and sources:
            self._begin()
            self.table.replace_sources({n: one.model_dump_json(exclude_defaults=True) for n, one in sources.items()})

    def add(self, row: dict[str, Any], vector: Floats) -> None:
        for name, value in row.items():
            self._rows[name].append(value)
        self._vectors.append(vector)
        if time.monotonic() - self._saved_at >= SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        if self._vectors:
            # A row that Ctrl-C cut short is left out.
            rows = {name: values[: len(self._vectors)] for name, values in self._rows.items()}
            table, self._rows, self._vectors = as_table(rows, np.stack(self._vectors)), defaultdict(list), []
            self._begin()
            if self.table is None:
                self.table = create_table(self._folder, table)
            else:
                self.table.append(table)
                self.table.tidy(is_final=False)
        self._saved_at = time.monotonic()

    def finish(self, settings: Settings) -> None:
        """The next run starts from `settings`."""
        self._manifest = self._manifest.model_copy(update={"settings": settings})
        self.save()
        if self.table is not None and (self._has_begun or self._manifest.vectors is None):
            self.table.tidy(is_final=True)
        self._write_manifest(len(self))

    def _begin(self) -> None:
        if not self._has_begun:
            self._write_manifest(None)
        self._has_begun = True

    def _write_manifest(self, vectors: int | None) -> None:
        folders = list(dict.fromkeys([*self._manifest.earlier_folders, str(self.places.folder)]))
        write_manifest(self._folder, self._manifest.model_copy(update={"vectors": vectors, "earlier_folders": folders}))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another rskg is writing to {folder}. Wait for it, or stop it.") from error
    try:
        yield
    finally:
        lock.release()
