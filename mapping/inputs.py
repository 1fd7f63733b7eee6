"""From what the user names to the areas that are mapped."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..core import limits
from ..core.errors import InputError
from ..core.threads import without_warnings
from ..imagery import Rendering, Scene, find_images, gather_scenes
from ..imagery.rasters import Raster, is_url
from .areas import Sheet, Tiles
from .grid import Length, lay_grid
from .legend import MAP_MARK
from .parcels import Layer, Parcels, place_parcels, read_layer

RasterSource = str | os.PathLike[str] | Image.Image | np.ndarray
Rasters = RasterSource | Iterable[RasterSource]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    areas: Tiles | Parcels
    #: The file that the parcels are from.
    layer: Layer | None
    #: Each raster's bands and scaling, by its name.
    renderings: dict[str, str]


def find_scenes(rasters: Rasters, rendering: Rendering, outputs: Collection[Path] = ()) -> list[Scene]:
    """No output may be an input. In a folder, the maps and pictures that rskg made are passed over."""
    sources: list[RasterSource] = []
    for raster in [rasters] if isinstance(rasters, str | os.PathLike | Image.Image | np.ndarray) else rasters:
        if is_url(raster) or not isinstance(raster, str | os.PathLike):
            sources.append(raster)
        elif Path(raster).is_dir():
            sources += [path for path in find_images([raster]).images if not _is_a_map(path)]
        else:
            sources += find_images([raster]).images
    files = {Path(source).resolve() for source in sources if isinstance(source, Path)}
    if clash := [path for path in outputs if path.resolve() in files]:
        raise InputError(f"{clash[0]} is one of the rasters to map. Write the map somewhere else.")
    if not (scenes := gather_scenes(sources, rendering)):
        raise InputError("There is no raster in that folder.")
    # Beside a scene's bands lie its quality masks, under nearly the same name.
    stems = tuple(scene.name.partition("*")[0].removesuffix("_SR") for scene in scenes if len(scene.parts) > 1)
    stems = tuple(stem for stem in stems if len(Path(f"{stem}x").name) > 12)
    if extras := [scene.name for scene in scenes if len(scene.parts) == 1 and scene.name.startswith(stems)]:
        _log.info("Note: leaving out %d file(s) that accompany a scene's bands, such as %s", len(extras), extras[0])
    return [scene for scene in scenes if scene.name not in extras]


def make_plan(scenes: list[Scene], tile: Length, stride: Length | None, polygons: Path | None) -> Plan:
    sheets, grids, renderings, is_placed = list[Sheet](), [], {}, False
    for scene in map(_upright, scenes):
        with Raster(scene, any_format=True) as raster:
            if raster.is_unrectified:
                raise InputError(f"{scene.name} is placed only by control points or RPCs. Run gdalwarp on it first.")
            if sheets and bool(raster.crs) != is_placed:
                raise InputError(
                    f"Of {scenes[0].name} and {scene.name}, only one has a coordinate system. Map them apart."
                )
            is_placed = bool(raster.crs)
            sheets.append(Sheet(scene, raster.settled))
            grids.append(lay_grid(raster, tile, stride))
            renderings[scene.name] = raster.rendering
    if not is_placed:
        _log.info("Note: %s has no coordinate system, so the map has none either.", scenes[0].name)
    if polygons:
        layer = read_layer(polygons)
        return Plan(place_parcels(layer, sheets, str(polygons)), layer, renderings)
    limits.check_limit(sum(map(len, grids)), limits.TILES, "tiles")
    return Plan(Tiles(sheets, grids), None, renderings)


def _is_a_map(path: Path) -> bool:
    """Whether rskg wrote it."""
    try:
        with path.open("rb") as file:
            return MAP_MARK.encode() in file.read(2**16)
    except OSError:
        return False


def _upright(scene: Scene) -> Scene:
    """GDAL ignores a photo's EXIF rotation. So does a world file, if the photo has one."""
    (path, *_), photos = scene.parts, (".jpg", ".jpeg")
    if not (isinstance(path, Path) and path.suffix.lower() in photos):
        return scene
    with Raster(scene) as raster:
        if not raster.transform.is_identity or raster.width * raster.height > limits.IMAGE_PIXELS:
            return scene
    with without_warnings(), Image.open(path) as photo:
        if photo.getexif().get(ExifTags.Base.Orientation, 1) == 1:
            return scene
        return replace(scene, parts=(np.asarray(ImageOps.exif_transpose(photo).convert("RGB")),))
