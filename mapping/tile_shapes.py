"""Labelled tiles as the ground that they count for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from ..core.arrays import Indices
from ..imagery.rasters import Raster
from .areas import Tiles
from .ground import Shapes
from .overlaps import cut_to, within_data

_BATCH = 20_000


@dataclass(frozen=True)
class TileShapes:
    """Some labelled tiles of one raster."""

    raster: Raster
    #: Their rows and columns in the raster's grid.
    places: tuple[Indices, Indices]
    answers: NDArray[Any]
    #: In the raster's pixels.
    shapes: Shapes


def tile_shapes(tiles: Tiles, answers: NDArray[Any], *, cut: bool = False) -> Iterator[TileShapes]:
    """Each is its whole cell. With `cut`, it ends where the map's area or a mosaic's data does."""
    for position, (mosaic, grid) in enumerate(zip(tiles.mosaics, tiles.grids, strict=True)):
        own = answers[tiles.starts[position] : tiles.starts[position + 1]]
        with mosaic.open() as raster:
            for start in range(0, len(grid), _BATCH):
                numbers = start + np.flatnonzero(own["label"][start : start + _BATCH] >= 0)
                shapes = shapely.box(*grid.cell_bounds(numbers))
                if cut and len(mosaic.scenes) > 1:
                    # One at a time, or the ground between them would be read too.
                    for n in np.flatnonzero(own["valid"][numbers] < 1):
                        shapes[n : n + 1] = within_data(raster, shapes[n : n + 1])
                if cut and grid.area is not None:
                    shapes = cut_to(shapes, grid.area.intersection)
                kept = ~shapely.is_empty(shapes)
                yield TileShapes(raster, np.divmod(numbers[kept], len(grid.columns)), own[numbers[kept]], shapes[kept])
