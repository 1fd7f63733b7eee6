"""The areas that a map gives a label each: the tiles of some rasters, or the user's parcels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import rasterio
from PIL import Image

from ..core.arrays import Indices
from ..imagery.rasters import GDAL_SETTINGS, Raster, Settled
from ..imagery.scaling import fill_gaps
from ..imagery.scenes import Scene
from .grid import TileGrid

#: An area is shrunk to this as it is read. Models see less still.
LONGEST_SIDE = 512

_MOST_CACHE = 4 * 2**30


class View(NamedTuple):
    #: None where the area has no data.
    image: Image.Image | None
    #: The share of the area that has data.
    valid: float


@dataclass(frozen=True)
class Sheet:
    """A scene whose bands and scaling are settled, so that every process reads it alike."""

    scene: Scene
    settled: Settled
    #: What GDAL should keep decoded. With less, a striped file would be decoded anew for every tile.
    cache_bytes: int = 0

    def open(self) -> Raster:
        return Raster(self.scene, any_format=True, settled=self.settled)


def gdal_environment(sheets: Sequence[Sheet] = ()) -> rasterio.Env:
    sizes = [GDAL_SETTINGS["GDAL_CACHEMAX"], *(min(sheet.cache_bytes, _MOST_CACHE) for sheet in sheets)]
    return rasterio.Env(**GDAL_SETTINGS | {"GDAL_CACHEMAX": max(sizes)})


class Areas(Protocol):
    @property
    def sheets(self) -> Sequence[Sheet]: ...

    def __len__(self) -> int: ...

    def views(self, numbers: Indices) -> Iterator[View]:
        """Fastest with the numbers in order."""


def by_sheet(sheets: Sequence[Sheet], owners: Indices, numbers: Indices) -> Iterator[tuple[Raster, int, Any]]:
    """Each number with its open raster, and that raster's position."""
    for run in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(owners)) + 1):
        if len(run):
            with sheets[owners[run[0]]].open() as raster:
                yield from ((raster, int(owners[run[0]]), number) for number in numbers[run].tolist())


@dataclass(frozen=True)
class Tiles:
    """Numbered through one raster after another."""

    sheets: Sequence[Sheet]
    grids: Sequence[TileGrid]

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum([0, *map(len, self.grids)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def views(self, numbers: Indices) -> Iterator[View]:
        owners = np.searchsorted(self.starts, numbers, side="right") - 1
        for raster, owner, number in by_sheet(self.sheets, owners, numbers - self.starts[owners]):
            window, cell = self.grids[owner].window(number), self.grids[owner].cell(number)
            patch = raster.read(window, LONGEST_SIDE)
            if patch.valid.shape == (window.height, window.width):
                top, left = cell.row_off - window.row_off, cell.col_off - window.col_off
                valid = float(patch.valid[top : top + cell.height, left : left + cell.width].mean())
            else:
                # Shrinking can hide a few valid pixels, and each must get a label.
                valid = 1.0 if raster.is_all_valid else float(raster.valid_pixels(cell).mean())
                patch = raster.read(cell) if valid and not patch.valid.any() else patch
            yield View(Image.fromarray(fill_gaps(patch.rgb, patch.valid)) if valid else None, valid)
