"""The areas that a map gives a label each: the tiles of some rasters, or the user's parcels."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import rasterio

from ..core.arrays import Indices
from ..core.threads import usable_threads
from ..imagery.chips import Chip
from ..imagery.datasets import GDAL_SETTINGS
from ..imagery.rasters import Raster
from ..imagery.scenes import Scene
from .grid import TileGrid
from .mosaics import Mosaic
from .tile_chips import read_tile

#: An area is shrunk to this as it is read. Models see less still.
LONGEST_SIDE = 512
_MOST_CACHE = 4 * 2**30


class Areas(Protocol):
    @property
    def scenes(self) -> Sequence[Scene]: ...

    def __len__(self) -> int: ...

    def owner(self, number: int) -> int:
        """The position of the area's scene, or of its mosaic."""

    def open(self, owner: int) -> Raster: ...

    def chip(self, raster: Raster, number: int) -> Chip:
        """The area, read from its scene's raster."""


@dataclass(frozen=True)
class Tiles:
    """Numbered through one mosaic after another. A raster that overlaps no other is a mosaic of its own."""

    mosaics: Sequence[Mosaic]
    grids: Sequence[TileGrid]

    @property
    def scenes(self) -> Sequence[Scene]:
        return [scene for mosaic in self.mosaics for scene in mosaic.scenes]

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum([0, *map(len, self.grids)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def owner(self, number: int) -> int:
        return int(np.searchsorted(self.starts, number, side="right")) - 1

    def open(self, owner: int) -> Raster:
        return self.mosaics[owner].open()

    def chip(self, raster: Raster, number: int) -> Chip:
        owner = self.owner(number)
        return read_tile(raster, self.grids[owner], number - int(self.starts[owner]), LONGEST_SIDE)

    def outside_area(self) -> Indices:
        """The numbers of the tiles that don't touch the map's area."""
        return np.concatenate(
            [start + grid.outside_area() for start, grid in zip(self.starts, self.grids, strict=False)]
        )


def draw_areas(areas: Areas, count: int) -> Indices:
    """The numbers of up to `count` areas, in a random order that is always the same."""
    outside = areas.outside_area() if isinstance(areas, Tiles) else np.zeros(0, dtype=np.int64)
    inside = len(areas) - len(outside)
    places = np.random.default_rng(0).choice(inside, min(inside, count), replace=False)
    # Each skips the tiles outside that come before it.
    return np.asarray(places + np.searchsorted(outside - np.arange(len(outside)), places, side="right"))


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
            with self.raster(self._areas.owner(number)) as raster:
                chip = self._areas.chip(raster, int(number))
            yield chip

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    @contextmanager
    def raster(self, owner: int) -> Iterator[Raster]:
        """An open raster that no other thread has during the block."""
        with self._readers, rasterio.Env(**self._settings):
            with self._lock:
                last_owner, raster = self._idle.pop() if self._idle else (None, None)
            if raster and last_owner != owner:
                raster.close()
            if not raster or last_owner != owner:
                raster = self._areas.open(owner)
            try:
                yield raster
            finally:
                self._idle.append((owner, raster))


def gdal_environment(scenes: Sequence[Scene] = ()) -> rasterio.Env:
    """With room for a row of tiles. With less, a striped file would be decoded anew for every tile."""
    strips = max((scene.settled.strip_bytes for scene in scenes if scene.settled), default=0)
    size = max(GDAL_SETTINGS["GDAL_CACHEMAX"], min(strips * 5 // 4, _MOST_CACHE))
    return rasterio.Env(**GDAL_SETTINGS | {"GDAL_CACHEMAX": size})
