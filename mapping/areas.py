"""The areas that a map gives a label each: the tiles of some rasters, or the user's parcels."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import rasterio
from PIL import Image

from ..core.arrays import Indices
from ..core.threads import usable_threads
from ..imagery.chips import Chip
from ..imagery.rasters import GDAL_SETTINGS, Raster
from ..imagery.scaling import fill_gaps
from ..imagery.scenes import Scene
from .grid import TileGrid

#: An area is shrunk to this as it is read. Models see less still.
LONGEST_SIDE = 512
_MOST_CACHE = 4 * 2**30


class Areas(Protocol):
    @property
    def scenes(self) -> Sequence[Scene]: ...

    def __len__(self) -> int: ...

    def owner(self, number: int) -> int:
        """The position of the area's scene."""

    def chip(self, raster: Raster, number: int) -> Chip:
        """The area, read from its scene's raster."""


@dataclass(frozen=True)
class Tiles:
    """Numbered through one raster after another."""

    scenes: Sequence[Scene]
    grids: Sequence[TileGrid]

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum([0, *map(len, self.grids)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def owner(self, number: int) -> int:
        return int(np.searchsorted(self.starts, number, side="right")) - 1

    def chip(self, raster: Raster, number: int) -> Chip:
        owner = self.owner(number)
        grid, number = self.grids[owner], number - int(self.starts[owner])
        window, cell = grid.window(number), grid.cell(number)
        patch = raster.read(window, LONGEST_SIDE)
        if patch.valid.shape == (window.height, window.width):
            top, left = cell.row_off - window.row_off, cell.col_off - window.col_off
            valid = float(patch.valid[top : top + cell.height, left : left + cell.width].mean())
        else:
            # Shrinking can hide a few valid pixels, and each must get a label.
            valid = 1.0 if raster.is_all_valid else float(raster.valid_pixels(cell).mean())
            patch = raster.read(cell) if valid and not patch.valid.any() else patch
        return Chip(raster.name, Image.fromarray(fill_gaps(patch.rgb, patch.valid)) if valid else None, valid)


class AreaReader:
    """Reads areas by their numbers, fastest in order. Threads that read at once each get an open raster."""

    def __init__(self, areas: Areas) -> None:
        self._areas = areas
        self._idle: list[tuple[int, Raster]] = []
        self._lock = threading.Lock()
        # rasterio's settings belong to a thread. The size of its cache is the process's own.
        settings = rasterio.env.getenv() if rasterio.env.hasenv() else {}
        self._settings = {name: value for name, value in settings.items() if name != "GDAL_CACHEMAX"}
        # Each open copy of a striped file would decode the same strips again.
        is_striped = any(scene.settled and scene.settled.strip_bytes for scene in areas.scenes)
        self._readers = threading.Semaphore(1 if is_striped else usable_threads())

    def __call__(self, numbers: Sequence[int], least_side: int | None = None) -> Iterator[Chip]:
        for number in numbers:
            with self._readers, self._raster(self._areas.owner(number)) as raster:
                chip = self._areas.chip(raster, int(number))
            yield chip

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    @contextmanager
    def _raster(self, owner: int) -> Iterator[Raster]:
        with self._lock:
            last_owner, raster = self._idle.pop() if self._idle else (None, None)
        with rasterio.Env(**self._settings):
            if raster and last_owner != owner:
                raster.close()
            if not raster or last_owner != owner:
                raster = Raster(self._areas.scenes[owner])
            try:
                yield raster
            finally:
                self._idle.append((owner, raster))


def gdal_environment(scenes: Sequence[Scene] = ()) -> rasterio.Env:
    """With room for a row of tiles. With less, a striped file would be decoded anew for every tile."""
    strips = max((scene.settled.strip_bytes for scene in scenes if scene.settled), default=0)
    size = max(GDAL_SETTINGS["GDAL_CACHEMAX"], min(strips * 5 // 4, _MOST_CACHE))
    return rasterio.Env(**GDAL_SETTINGS | {"GDAL_CACHEMAX": size})
