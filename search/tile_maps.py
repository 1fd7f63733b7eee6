"""A map of tiles from an index's vectors, with no encoding."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..classifiers.pipeline import Runner
from ..classifiers.task import Task
from ..classifiers.words.labels import Labels
from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.files import FilePath
from ..encoders.interface import Encoded, Encoder, Features
from ..imagery.chips import Chip
from ..imagery.headers import LARGE_SIDE
from ..imagery.rasters import Raster
from ..imagery.scenes import Scene
from ..kg.categories import Categories
from ..mapping.areas import Tiles
from ..mapping.grid import Length, TileGrid, default_tile, lay_grid
from ..mapping.ground import pixel_metres
from ..mapping.inputs import AUTO, Layout, Plan
from ..mapping.mapper import make_map
from ..mapping.mosaics import MOST_OPEN, Mosaic
from ..mapping.results import MapResult
from .classifying import check_task
from .index import Index
from .snapshot import Snapshot
from .sources import Scale, Source, read_source, stamp_of
from .store import VECTOR, column
from .windows import grids_of

# A tile that is asked for may differ by this factor from a stored one.
_NEAR_ENOUGH = 1.1
_BLOCK = 2_048


@dataclass(frozen=True)
class _Stored:
    """One scale of an indexed raster."""

    scene: Scene
    source_id: int
    scale: Scale
    grid: TileGrid
    #: The number of its first window.
    start: int
    #: The width of a pixel on the ground.
    metres: float | None


def map_index(
    index: Index,
    out: FilePath | Iterable[FilePath],
    labels: Labels | Task[Any] = None,
    categories: Categories = None,
    *,
    layout: Layout | None = None,
    **options: Any,
) -> MapResult:
    """Label the tiles of an index's rasters. The rasters must be where they were, and unchanged.

    Args:
        index: Its windows are the tiles.
        layout: Its `tile` picks one of the index's sizes, and its `area` applies.
        out, labels, categories, options: As for `make_map`.

    Example:
        >>> build_index("scene.tif", "my-index")
        >>> largest = map_index(Index("my-index"), "map.gpkg", "beach,forest").classes[0]
    """
    layout, snapshot = layout or Layout(), index.snapshot()
    if replace(layout, tile=None, area=None, layer=None) != Layout() or options.get("ray"):
        raise InputError(
            "An index's windows are already cut and encoded, so only a tile size and an area apply. "
            "For parcels, other bands or Ray, map the rasters themselves."
        )
    if snapshot.notes:
        raise InputError(f"The index {index.folder} is unfinished, so its map would have gaps. Finish 'rskg index'.")
    stored = _rasters(snapshot, None if str(layout.tile).lower() == AUTO else layout.tile)
    first = stored[0]
    tile: Length = first.scale.width
    stride: Length = first.scale.step_across
    is_even = all(one.scale == (tile, tile, stride, stride) for one in stored)
    if not is_even and all(one.metres for one in stored) and first.metres:
        tile, stride = (f"{first.metres * n:.4f}m" for n in (first.scale.width, first.scale.step_across))

    def runner(plan: Plan, task: Task[Any]) -> Runner:
        check_task(index, task)
        assert isinstance(plan.areas, Tiles)
        return _Lookup(snapshot, plan.areas, stored)

    if not isinstance(labels, Task) and not options.get("model"):
        options["encoder"] = index.encoder
    options |= {"layout": replace(layout, tile=tile, stride=stride), "exact": True, "runner": runner}
    return make_map([one.scene for one in stored], out, labels, categories, **options)


def _rasters(snapshot: Snapshot, tile: Length | None) -> list[_Stored]:
    """Those that are placed on the Earth or, if none is, the large ones. One map can't hold both."""
    rows = snapshot.table.read(["source_id", "image", "source", "pixel_metres"], "is_last").to_pylist()
    placed, found = [row for row in rows if math.isfinite(row["pixel_metres"])], []
    for row in placed or rows:
        source = read_source(row["source"], snapshot.folder)
        if not source.size or (not placed and max(source.size) < LARGE_SIDE):
            continue
        scene = source.scene(row["image"], snapshot.places)
        if stamp_of(scene) not in ("", source.stamp):
            raise InputError(f"{scene.name} has changed since it was indexed. Run 'rskg index' again.")
        found.append(_at_scale(scene, row["source_id"], source, tile))
    if not found:
        raise InputError(f"The index {snapshot.folder} has no rasters to map. 'rskg classify' takes its images.")
    if others := len(rows) - len(found):
        logging.getLogger(__name__).info("Note: leaving out %d image(s) that aren't placed on the Earth.", others)
    return found


def _at_scale(scene: Scene, source_id: int, source: Source, tile: Length | None) -> _Stored:
    """The scale that is nearest to the tile or, with none, to a map's usual one."""
    assert source.size
    scales = source.scales or [Scale(*[max(source.size)] * 4)]
    with Raster(scene) as raster:
        wanted = lay_grid(raster, tile or default_tile(raster))
        metres = pixel_metres(raster)
    misses = [abs(math.log(scale.width / wanted.columns.tile)) for scale in scales]
    best = int(np.argmin(misses))
    if tile and misses[best] > math.log(_NEAR_ENOUGH):
        sizes = ", ".join(str(scale.width) for scale in scales)
        raise InputError(f"The index has no tiles of {tile} for {scene.name}. Its sizes are {sizes} pixels.")
    grids = grids_of(source.model_copy(update={"scales": scales}))
    return _Stored(scene, source_id, scales[best], grids[best], sum(map(len, grids[:best])), metres and metres[0])


def _key(scene: Scene) -> str:
    return f"{scene.name} {scene.parts[0]}"


class _Lookup:
    """A runner that gives each tile the stored window whose cell holds its middle. In a mosaic, the first raster
    with data there answers."""

    def __init__(self, snapshot: Snapshot, tiles: Tiles, stored: list[_Stored]) -> None:
        self._snapshot, self._tiles = snapshot, tiles
        self._stored = {_key(one.scene): one for one in stored}
        self._windows = lru_cache(4 * MOST_OPEN)(self._read_block)
        self._move = lru_cache(16 * MOST_OPEN)(
            lambda owner, n: tiles.mosaics[owner].frame.move_to(tiles.mosaics[owner].frames[n])
        )

    def __call__(self, encoder: Encoder, numbers: Iterable[int]) -> Iterator[Encoded]:
        for number in numbers:
            owner = self._tiles.owner(number)
            mosaic, grid = self._tiles.mosaics[owner], self._tiles.grids[owner]
            cell = grid.cell(number - int(self._tiles.starts[owner]))
            share = float(grid.in_area(cell).mean()) if grid.area is not None else 1.0
            middle = np.array([cell.col_off + cell.width / 2, cell.row_off + cell.height / 2])
            if share and (found := self._find(owner, mosaic, middle)):
                yield Encoded(Chip(mosaic.name, valid=share * found[0]), Features(found[1]))
            else:
                yield Encoded(Chip(mosaic.name, valid=0), None)

    def _find(self, owner: int, mosaic: Mosaic, middle: Any) -> tuple[float, Floats] | None:
        is_under = ((mosaic.bounds[:, :2] <= middle) & (middle <= mosaic.bounds[:, 2:])).all(axis=1)
        for position in np.flatnonzero(is_under).tolist():
            key = _key(mosaic.scenes[position])
            grid = self._stored[key].grid
            x, y = self._move(owner, position)(*middle)
            across = int(np.searchsorted(grid.columns.edges, x, "right")) - 1
            down = int(np.searchsorted(grid.rows.edges, y, "right")) - 1
            number = down * len(grid.columns) + across
            is_inside = 0 <= across < len(grid.columns) and 0 <= down < len(grid.rows)
            if is_inside and (found := self._windows(key, number // _BLOCK).get(number)):
                return found
        return None

    def _read_block(self, key: str, block: int) -> dict[int, tuple[float, Floats]]:
        """The share with data and the vector of each window in one block."""
        stored = self._stored[key]
        first = stored.source_id + stored.start
        start, stop = first + block * _BLOCK, first + min((block + 1) * _BLOCK, len(stored.grid))
        rows = self._snapshot.table.read(["id", "valid", VECTOR], f"id >= {start} AND id < {stop}")
        found = zip(column(rows, "valid").tolist(), self._snapshot.vectors_in(rows), strict=True)
        return dict(zip((column(rows, "id") - first).tolist(), found, strict=True))
