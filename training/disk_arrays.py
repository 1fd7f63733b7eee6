"""Arrays in a temporary file, so that memory doesn't grow with the number of training images."""

import tempfile
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Indices
from ..core.files import cache_folder, naming


class DiskArrays:
    """Each row is a few arrays, whose shapes are the same in every row."""

    def __init__(self, rows: Iterable[Sequence[NDArray[Any]]]) -> None:
        folder = cache_folder()  # the system's temporary folder is often held in memory
        folder.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        for row in rows:
            self._record = np.dtype([("", array.dtype, array.shape) for array in row])
            with naming(folder):
                self._file.write(np.array(tuple(row), self._record).tobytes())
                self._file.flush()

    def __getitem__(self, rows: Indices) -> list[NDArray[Any]]:
        """Each of the arrays, stacked over these rows."""
        # Mapped anew each time, so that the pages that were read don't stay in this process.
        records = np.memmap(self._file, self._record, "r")
        return [np.array(records[name][rows]) for name in self._record.names or ()]
