"""A job's answers, kept on disk as they come. The same job then carries on where it was stopped."""

import hashlib
import logging
import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from numpy.typing import NDArray

from ..classifiers.predictor import Answer
from ..core.arrays import Indices
from ..core.errors import InputError
from ..core.files import cache_folder, naming


class Source(IntEnum):
    PENDING = 0
    NO_DATA = 1
    LARGE = 2
    SMALL = 3


# 16 bytes, so that no row straddles two disk blocks and is half written by a power cut.
_ROW = np.dtype([("label", "<i4"), ("score", "<f4"), ("valid", "<f4"), ("none", "<f2"), ("source", "<i2")])
_EMPTY = (-1, np.nan, 0, 0, Source.NO_DATA)


class Journal:
    def __init__(self, folder: Path, count: int, labels: int) -> None:
        self.folder, path = folder, folder / "answers"
        if not path.exists() or path.stat().st_size != count * _ROW.itemsize:
            # Written out now, so that a full disk is an error and not a crash.
            with naming(path), path.open("wb") as file:
                for start in range(0, count, 2**16):
                    file.write(bytes(min(2**16, count - start) * _ROW.itemsize))
        self.rows = np.memmap(path, _ROW, "r+")
        if not _is_sound(self.rows, labels):
            logging.getLogger(__name__).warning("The interrupted map's answers are damaged, so it starts again.")
            self.rows[:] = 0

    def record(self, number: int, answer: Answer, source: Source) -> None:
        if scores := answer.scores:
            self.rows[number] = (
                scores.by_label.argmax(),
                scores.by_label.max() * (1 - scores.none),  # the labels' scores assume that one of them is right
                answer.chip.valid,
                scores.none,
                source,
            )
        else:
            self.rows[number] = _EMPTY

    def leave_out(self, numbers: Indices) -> None:
        self.rows[numbers] = _EMPTY

    def pending(self, size: int) -> Iterator[list[int]]:
        """The areas with no answer yet, in even runs of at most `size`. A short last run would learn too little."""
        size = math.ceil(len(self.rows) / math.ceil(len(self.rows) / size))
        for start in range(0, len(self.rows), size):
            if len(numbers := start + np.flatnonzero(self.rows["source"][start : start + size] == Source.PENDING)):
                yield numbers.tolist()

    def count(self, source: Source) -> int:
        return int(np.count_nonzero(self.rows["source"] == source))


def _is_sound(rows: NDArray[Any], labels: int) -> bool:
    for start in range(0, len(rows), 2**20):
        part = rows[start : start + 2**20]
        answers = part[(part["source"] != Source.PENDING) & (part["source"] != Source.NO_DATA)]
        ranges = {
            "source": (Source.LARGE, Source.SMALL),
            "label": (0, labels - 1),
            "score": (0, 1.001),
            "valid": (0, 1),
            "none": (0, 1),
        }
        if not all(((low <= answers[name]) & (answers[name] <= high)).all() for name, (low, high) in ranges.items()):
            return False
    return True


@contextmanager
def open_journal(identity: str, count: int, labels: int, *, resume: bool) -> Iterator[Journal]:
    """It is deleted once the block has finished without an error."""
    folder = cache_folder() / "maps-under-way" / hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:24]
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError("Another rskg is making this same map. Wait for it, or stop it.") from error
    try:
        if not resume and (stale := [path for path in folder.iterdir() if path.is_file() and path.name != "lock"]):
            logging.getLogger(__name__).warning(
                "Nothing tells whether a remote raster changed, so the map starts again."
            )
            for path in stale:
                path.unlink()
        journal = Journal(folder, count, labels)
        if done := count - journal.count(Source.PENDING):
            logging.getLogger(__name__).info("Resuming an interrupted map: %d of %d areas are done.", done, count)
        yield journal
    finally:
        lock.release()
    shutil.rmtree(folder, ignore_errors=True)
