"""From what the user names to the areas that are mapped."""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..classifiers.task import Task
from ..core import limits
from ..core.errors import ImageError, InputError
from ..core.notes import Note, NoteKind
from ..imagery.rasters import Raster
from ..imagery.rendering import Bands, Rendering, Stretch
from ..imagery.scenes import Scene, with_all_bands
from ..imagery.stac import StacSearch
from .areas import Tiles
from .frames import Frame
from .grid import UNPLACED_TILE, Length, TileGrid, default_tile, lay_grid
from .ground import is_on_earth
from .layers import Layer, read_layer
from .mosaics import MOST_OPEN, Mosaic, join_scenes
from .overlaps import Overlaps
from .parcels import Parcels, place_parcels
from .positions import check_position, parse_crs, with_crs
from .region import AreaSource, Shape, area_file, area_in_pixels, cut_layer, read_area, window_of
from .remote import forget_downloads
from .sources import Rasters, find_scenes

# A mosaic is refused if it has more pixels than this, and also this many times those of its scenes.
_HUGE_MOSAIC = 10**10
_MOST_GROWTH = 100
_PIXEL_BLOCK = 1_152
AUTO = "auto"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    areas: Tiles | Parcels
    #: The file that the parcels are from.
    layer: Layer | None
    #: Each raster's bands and scaling, by its name.
    renderings: dict[str, str]
    #: All that the rasters are read from.
    files: list[Path]
    #: The size of the tiles. None for parcels, or if each raster has its own.
    tile: Length | None
    notes: list[Note]
    #: Of the finest raster. None if none is placed on the Earth.
    pixel_metres: float | None

    def log_notes(self) -> None:
        for note in self.notes:
            _log.info("Note: %s", note)


@dataclass(frozen=True)
class Layout:
    """How rasters are read and cut up. A length is a number of pixels, or text such as '150m'.

    Args:
        bands, stretch: As for `ZeroShotClassifier.prepare`.
        layer: Of the polygons or else of the area, if the file has several.

    Example:
        >>> layout = Layout(tile="128m", bands="4,3,2", area=(13.3, 52.4, 13.5, 52.6))
    """

    #: None labels pixels, or a student's own tiles. `auto` suits each raster's resolution.
    tile: Length | None = None
    #: None is the tile's size.
    stride: Length | None = None
    bands: Bands = None
    stretch: Stretch = None
    #: A value that marks gaps, besides any that the file names.
    nodata: float | None = None
    #: A file of polygons to label in place of tiles.
    polygons: str | os.PathLike[str] | None = None
    layer: str | None = None
    #: The coordinate system of the rasters that name none, such as 'EPSG:32633'.
    crs: str | int | None = None
    #: All that is mapped: west, south, east and north in degrees, or a file of polygons.
    area: AreaSource | None = None
    #: Which items to take from a STAC API or an item collection.
    search: StacSearch | None = None


def layout_files(layout: Layout) -> list[Path]:
    return [Path(path) for path in (layout.polygons, area_file(layout.area)) if path]


@dataclass
class _Survey:
    """The scenes to map, and what opening them found out."""

    scenes: list[Scene] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)
    renderings: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    pixel_metres: float | None = None

    def note(self, text: str, kind: NoteKind = NoteKind.DATA) -> None:
        if text not in self.notes:
            self.notes.append(Note(text, kind))


def make_plan(rasters: Rasters, layout: Layout, task: Task[Any] | None = None, *, for_pixels: bool = False) -> Plan:
    """The task's bands, scaling and tile size supply what the layout leaves out.

    For a map of pixels, the tiles only say how much of a raster is read at once.
    """
    rendering = Rendering.parse(layout.bands, layout.stretch, layout.nodata)
    crs = None if layout.crs is None else parse_crs(layout.crs)
    area = None if layout.area is None else read_area(layout.area, None if layout.polygons else layout.layer)
    found = find_scenes(rasters, rendering.filled_from(task.rendering) if task else rendering, layout.search, area)
    forget_downloads(list(map(with_all_bands, found)) if for_pixels else found)
    survey = _survey(found, crs, area, for_pixels)
    if layout.polygons:
        return _plan_parcels(survey, Path(layout.polygons), layout.layer, area)
    tile = task.tile if task and layout.tile is None else layout.tile
    tile = None if str(tile).strip().lower() == AUTO else tile
    return _plan_tiles(survey, _PIXEL_BLOCK if for_pixels else tile, layout.stride, area)


def _survey(found: Sequence[Scene], crs: str | None, area: Shape | None, all_bands: bool) -> _Survey:
    survey = _Survey()
    for scene in (replace(with_crs(scene, crs), any_format=True) for scene in found):
        scene, opened = _open(scene, all_bands, survey)
        with opened as raster:
            check_position(raster, crs, area is not None)
            survey.files += raster.paths
            frame = Frame.of(raster)
            if area is not None and not window_of(area_in_pixels(area, frame)):
                continue
            if survey.frames and bool(raster.crs) != bool(survey.frames[0].crs):
                raise InputError(
                    f"Of {survey.scenes[0].name} and {scene.name}, only one has a coordinate system. "
                    "Name the other's with --crs (crs= in Python), or map them apart."
                )
            if not survey.scenes and not is_on_earth(raster):
                _log.info("Note: %s isn't placed on the Earth, so its map has no areas or longitudes.", scene.name)
            # Absolute, because a worker has another working folder.
            parts = tuple(part.absolute() if isinstance(part, Path) else part for part in scene.parts)
            survey.scenes.append(replace(scene, parts=parts, settled=raster.settled))
            survey.frames.append(frame)
            survey.renderings[scene.name] = raster.rendering
            survey.pixel_metres = min(filter(None, (survey.pixel_metres, raster.pixel_metres)), default=None)
    if not survey.scenes:
        what = found[0].name if len(found) == 1 else f"any of the {len(found)} rasters"
        raise InputError(
            f"The area holds no pixel of {what}. Check --area (area= in Python): "
            "a box is west,south,east,north, with longitude before latitude."
        )
    if outside := len(found) - len(survey.scenes):
        survey.note(f"Leaving out {outside} raster(s) outside the area.")
    return survey


def _open(scene: Scene, all_bands: bool, survey: _Survey) -> tuple[Scene, Raster]:
    """The bands that aren't shown are welcome, but a map can do without them."""
    if all_bands and scene.product.other_bands:
        try:
            return (whole := with_all_bands(scene)), Raster(whole)
        except ImageError as error:
            survey.note(f"Only the bands that are shown are used, as another can't be read: {error}", NoteKind.WARNING)
    return scene, Raster(scene)


def _plan_parcels(survey: _Survey, path: Path, layer_name: str | None, area: Shape | None) -> Plan:
    scenes = [_with_strips(scene, UNPLACED_TILE) for scene in survey.scenes]
    layer = read_layer(path, layer_name)
    if area is None:
        parcels = place_parcels(layer, scenes, Overlaps(scenes), str(path))
    else:
        inside, shares = cut_layer(layer, area, str(path))
        parcels = place_parcels(inside, scenes, Overlaps(scenes), str(path))
        parcels = replace(parcels, shares=parcels.shares * shares[parcels.rows])
    return Plan(parcels, layer, survey.renderings, survey.files, None, survey.notes, survey.pixel_metres)


def _plan_tiles(survey: _Survey, tile: Length | None, stride: Length | None, area: Shape | None) -> Plan:
    mosaics, grids, sizes = [], [], set()
    for group in Overlaps(survey.scenes).groups():
        mosaic = join_scenes([survey.scenes[n] for n in group], [survey.frames[n] for n in group])
        if len(group) > 1:
            survey.note(f"{len(group)} rasters overlap, so they make one mosaic on the grid of {mosaic.name}.")
        with Raster(mosaic.scenes[0]) as first:
            size = default_tile(first) if tile is None else tile
            grid = lay_grid(first, size, stride).over(mosaic.frame)
        if tile is None:
            survey.note(_size_note(size, grid), NoteKind.RENDERING)
        if area is not None:
            inside = area_in_pixels(area, mosaic.frame)
            if not (extent := window_of(inside)):
                continue
            grid = grid.cut_to(inside, extent)
        _check_size(mosaic, grid)
        mosaics.append(_with_all_strips(mosaic, grid))
        grids.append(grid)
        sizes.add(size)
    if not grids:
        raise InputError(f"The area holds no pixel of {survey.scenes[0].name}. Give a larger --area (area= in Python).")
    limits.check_limit(sum(map(len, grids)), limits.TILES, "tiles")
    shared = sizes.pop() if len(sizes) == 1 else None
    return Plan(Tiles(mosaics, grids), None, survey.renderings, survey.files, shared, survey.notes, survey.pixel_metres)


def _size_note(size: Length, grid: TileGrid) -> str:
    across, down = grid.columns.tile, grid.rows.tile
    pixels = f"{across} pixels" if across == down else f"{across} by {down} pixels"
    ground = f", or {float(size.removesuffix('m')):,.0f} m" if isinstance(size, str) else ""
    return f"Tiles are {pixels}{ground}. --tile (tile= in Python) sets another size."


def _check_size(mosaic: Mosaic, grid: TileGrid) -> None:
    """A satellite scene behind a drone's would be drawn in the drone's pixels."""
    pixels = grid.extent.width * grid.extent.height
    if pixels > max(_HUGE_MOSAIC, _MOST_GROWTH * sum(frame.width * frame.height for frame in mosaic.frames)):
        raise InputError(
            f"On the grid of {mosaic.name}, the mosaic would have {pixels:,} pixels. "
            "Name a coarser raster first, give --area (area= in Python), or map the rasters apart."
        )


def _with_all_strips(mosaic: Mosaic, grid: TileGrid) -> Mosaic:
    open_at_once = min(len(mosaic.scenes), MOST_OPEN)
    scenes = [
        _with_strips(scene, math.ceil(grid.rows.tile * mosaic.fineness(position)), open_at_once)
        for position, scene in enumerate(mosaic.scenes)
    ]
    return replace(mosaic, scenes=scenes)


def _with_strips(scene: Scene, rows: int, open_at_once: int = 1) -> Scene:
    with Raster(scene) as raster:
        return replace(scene, settled=replace(raster.settled, strip_bytes=open_at_once * raster.strip_bytes(rows)))
