"""From what the user names to the areas that are mapped."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..classifiers.task import Task
from ..core import limits
from ..core.errors import InputError
from ..imagery.rasters import Raster
from ..imagery.rendering import Bands, Rendering, Stretch
from ..imagery.scenes import Scene
from .areas import Tiles
from .grid import Length, lay_grid
from .ground import is_on_earth
from .layers import Layer, read_layer
from .overlaps import Overlaps
from .parcels import Parcels, place_parcels
from .remote import forget_downloads
from .sources import Rasters, find_scenes

DEFAULT_TILE = 256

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
    overlaps: Overlaps


@dataclass(frozen=True)
class Layout:
    """How rasters are read and cut up. A length is a number of pixels, or text such as '150m'.

    Args:
        bands, stretch: As for `ZeroShotClassifier.prepare`.
        layer: Of the polygons, if their file has several.

    Example:
        >>> layout = Layout(tile="128m", bands="4,3,2")
    """

    #: None is the size that a student was trained on, or else 256 pixels.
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


def make_plan(rasters: Rasters, layout: Layout, task: Task[Any] | None = None) -> Plan:
    """The task's bands, scaling and tile size supply what the layout leaves out."""
    rendering = Rendering.parse(layout.bands, layout.stretch, layout.nodata)
    found = find_scenes(rasters, rendering.filled_from(task.rendering) if task else rendering)
    forget_downloads(found)
    tile = layout.tile
    if tile is None:
        tile = (task.tile if task and not layout.polygons else None) or DEFAULT_TILE
    scenes, grids, renderings, files, crs = list[Scene](), [], {}, [], None
    for scene in (replace(scene, any_format=True) for scene in found):
        with Raster(scene) as raster:
            if raster.is_unrectified:
                raise InputError(f"{scene.name} is placed only by control points or RPCs. Run gdalwarp on it first.")
            if scenes and bool(raster.crs) != bool(crs):
                raise InputError(
                    f"Of {found[0].name} and {scene.name}, only one has a coordinate system. Map them apart."
                )
            if not scenes and not is_on_earth(raster):
                _log.info("Note: %s isn't placed on the Earth, so its map has no areas or longitudes.", scene.name)
            crs = raster.crs
            grids.append(lay_grid(raster, tile, layout.stride))
            # Absolute, because a worker has another working folder.
            parts = tuple(part.absolute() if isinstance(part, Path) else part for part in scene.parts)
            settled = replace(raster.settled, strip_bytes=raster.strip_bytes(grids[-1].rows.tile))
            scenes.append(replace(scene, parts=parts, settled=settled))
            renderings[scene.name] = raster.rendering
            files += raster.paths
    overlaps = Overlaps(scenes)
    if layout.polygons:
        layer = read_layer(Path(layout.polygons), layout.layer)
        return Plan(place_parcels(layer, scenes, overlaps, str(layout.polygons)), layer, renderings, files, overlaps)
    limits.check_limit(sum(map(len, grids)), limits.TILES, "tiles")
    return Plan(Tiles(scenes, grids), None, renderings, files, overlaps)
