"""Rows of one shape in a temporary file, so that memory doesn't grow with their number."""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .files import cache_folder, naming


class DiskArray:
    def __init__(self) -> None:
        # Not the system's temporary folder, which is often held in memory.
        self._folder = cache_folder()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, _close, self._file)
        self._first: NDArray[Any] = np.empty(0)
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def append(self, row: NDArray[Any]) -> None:
        if not self._length:
            self._first = row.copy()
        if (row.shape, row.dtype) != (self._first.shape, self._first.dtype):
            raise ValueError(f"Expected a row of {self._first.dtype} {self._first.shape}, got {row.dtype} {row.shape}.")
        with naming(self._folder):
            self._file.seek(self._length * row.nbytes)
            self._file.write(row.tobytes())
        self._length += 1

    def __getitem__(self, rows: Iterable[Any]) -> NDArray[Any]:
        rows = list(rows)
        found = np.empty((len(rows), *self._first.shape), self._first.dtype)
        for place, row in zip(found.reshape(len(rows), self._first.size), rows, strict=True):
            if not 0 <= row < self._length:
                raise IndexError(row)
            self._file.seek(int(row) * place.nbytes)
            self._file.readinto(place.data)
        return found


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing fails as the last write did
        file.close()
