"""Cutting scenes into what is encoded: a chip stays whole, and a raster gives overlapping windows at several scales."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
from PIL import Image

from ..core.arrays import Indices
from ..core.errors import ImageError, InputError
from ..core.threads import without_warnings
from ..imagery.chips import Chip, read_whole
from ..imagery.headers import LARGE_SIDE
from ..imagery.images import FORMATS
from ..imagery.rasters import Raster
from ..imagery.scenes import Scene, is_url
from ..mapping.areas import LONGEST_SIDE
from ..mapping.frames import Frame
from ..mapping.grid import Axis, TileGrid, default_tile, lay_grid
from ..mapping.tile_chips import read_tile
from .manifest import Settings
from .sources import Scale, Source, has_sidecar

#: A georeferenced image with no side longer than this is a chip, which stays whole.
_LARGEST_CHIP = 256
_DEFAULT_SCALES = 3
_NEVER_PLACED = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif")


@dataclass(frozen=True)
class Cut:
    """A scene with its windows, which are numbered through one scale after another."""

    scene: Scene
    source: Source
    #: None if it isn't placed on the Earth.
    frame: Frame | None = None
    pixel_metres: float = math.nan

    @cached_property
    def grids(self) -> list[TileGrid]:
        return grids_of(self.source)

    def __len__(self) -> int:
        return sum(map(len, self.grids)) or 1

    def find(self, number: int) -> tuple[int, int]:
        """A window's scale, and its number in that scale's grid."""
        for scale, grid in enumerate(self.grids):
            if number < len(grid):
                return scale, number
            number -= len(grid)
        return 0, 0

    def place(self, number: int) -> dict[str, Any]:
        """The columns of a window's row that say where it is."""
        scale, own = self.find(number)
        window = self.grids[scale].window(own).flatten() if self.grids else (0, 0, 0, 0)
        corners, suits = np.full((4, 2), np.nan), (0.0, math.inf)
        if self.frame:
            left, top, width, height = window if self.grids else (0, 0, self.frame.width, self.frame.height)
            pixels = left + width * np.array([0, 0, 1, 1]), top + height * np.array([0, 1, 1, 0])
            corners = np.column_stack(_to_degrees(self.frame.crs).transform(*self.frame.transform @ pixels))
            with np.errstate(invalid="ignore"):
                # Across the antimeridian, -179 becomes 181. A window of the whole world keeps both its edges.
                corners[:, 0] -= 360 * np.round((corners[:, 0] - corners[0, 0]) / 360) * self.frame.crs.is_projected
            if not np.isfinite(corners).all():
                corners[:] = np.nan
            if self.grids:
                sides = [0, *(self.pixel_metres * max(one[:2]) for one in self.source.scales), math.inf]
                suits = math.sqrt(sides[scale] * sides[scale + 1]), math.sqrt(sides[scale + 1] * sides[scale + 2])
        longitude, latitude = corners.mean(axis=0)
        middle = {"longitude": (longitude + 180) % 360 - 180, "latitude": latitude}
        return {
            "window": window,
            "corners": corners.ravel(),
            "suits": suits,
            "pixel_metres": self.pixel_metres,
        } | middle


def grids_of(source: Source) -> list[TileGrid]:
    width, height = source.size or (0, 0)
    return [TileGrid(Axis(height, s.height, s.step_down), Axis(width, s.width, s.step_across)) for s in source.scales]


def cut_scene(scene: Scene, source: Source, settings: Settings) -> Cut:
    if not settings.tiles and _is_small_picture(scene):
        return Cut(scene, source)
    with Raster(scene) as raster:
        metres = raster.pixel_metres
        is_chip = max(raster.width, raster.height) <= (_LARGEST_CHIP if metres else LARGE_SIDE - 1)
        scales = _scales(raster, settings, is_chip)
        if not scales and is_url(scene.parts[0]):  # `read_whole` takes no URL, so a remote chip is one window
            scales = [Scale(*[max(raster.width, raster.height)] * 4)]
        strips = raster.strip_bytes(scales[-1].height) if scales else 0
        scene = replace(scene, settled=replace(raster.settled, strip_bytes=strips))
        found = {"scaling": raster.scaling, "size": (raster.width, raster.height), "scales": scales}
        return Cut(scene, source.model_copy(update=found), Frame.of(raster) if metres else None, metres or math.nan)


def _is_small_picture(scene: Scene) -> bool:
    """Pillow tells that far sooner than GDAL does."""
    path = scene.parts[0]
    if isinstance(path, Path) and path.suffix.lower() in _NEVER_PLACED and not has_sidecar(path):
        try:
            with without_warnings(), Image.open(path, formats=FORMATS) as picture:
                return max(picture.size) < LARGE_SIDE
        except Exception as error:  # reading it will name the fault
            return not isinstance(error, Image.DecompressionBombError)
    return False


def _scales(raster: Raster, settings: Settings, is_chip: bool) -> list[Scale]:
    # Lengths in metres mean nothing for an image that has no place, so it is cut as if none were given.
    lengths = [tile for tile in settings.tiles if raster.pixel_metres or not tile.lower().endswith("m")]
    try:
        sizes = [(grid.columns.tile, grid.rows.tile) for grid in (lay_grid(raster, tile) for tile in lengths)]
    except InputError as error:
        raise ImageError(raster.name, str(error)) from error
    if not sizes and not is_chip:
        usual = lay_grid(raster, default_tile(raster))
        # In fine imagery, things far smaller than a map's tile can be told apart.
        first = 0.5 if max(usual.columns.tile, usual.rows.tile) >= LONGEST_SIDE else 1
        factors = first * 2 ** np.arange(_DEFAULT_SCALES)
        sizes = [(max(1, round(usual.columns.tile * f)), max(1, round(usual.rows.tile * f))) for f in factors]
    scales = []
    for width, height in sorted(set(sizes)):
        scales.append(Scale(width, height, *(max(1, round(side * (1 - settings.overlap))) for side in (width, height))))
        if width >= raster.width and height >= raster.height:
            break
    return scales


@cache
def _to_degrees(crs: Any) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(crs, 4326, always_xy=True)


@dataclass
class _Opened:
    """A scene whose raster is opened only if a window is read, so that a fault belongs to that window."""

    cut: Cut
    raster: Raster | None = None

    def chip(self, number: int) -> Chip:
        if not self.cut.grids:
            return next(iter(read_whole([self.cut.scene])))
        scale, own = self.cut.find(number)
        try:
            self.raster = self.raster or Raster(self.cut.scene)
            chip = read_tile(self.raster, self.cut.grids[scale], own, LONGEST_SIDE)
        except ImageError as error:
            return Chip(self.cut.scene.name, valid=0, error=error)
        return replace(chip, rendering=self.raster.rendering)

    def close(self) -> None:
        if self.raster:
            self.raster.close()


@dataclass(frozen=True)
class Windows:
    """Those of many scenes, as the `Areas` that a map's runners read."""

    cuts: Sequence[Cut] = field(repr=False)

    @cached_property
    def scenes(self) -> Sequence[Scene]:
        return [cut.scene for cut in self.cuts]

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum([0, *map(len, self.cuts)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def owner(self, number: int) -> int:
        return int(np.searchsorted(self.starts, number, side="right")) - 1

    def open(self, owner: int) -> Any:
        return _Opened(self.cuts[owner])

    def chip(self, raster: Any, number: int) -> Chip:
        opened: _Opened = raster
        return opened.chip(number - int(self.starts[self.owner(number)]))
