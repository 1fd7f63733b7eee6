"""From what the user names to the areas that are mapped."""

import logging
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..classifiers.task import Task
from ..core import limits
from ..core.errors import InputError
from ..core.threads import without_warnings
from ..imagery.folders import find_images, gather_scenes
from ..imagery.images import as_bands_last
from ..imagery.rasters import Raster, is_url
from ..imagery.rendering import Bands, Rendering, Stretch
from ..imagery.scenes import Scene
from .areas import Tiles
from .grid import Length, lay_grid
from .ground import is_on_earth
from .outputs.legend import has_map_mark
from .overlaps import Overlaps
from .parcels import Layer, Parcels, place_parcels, read_layer
from .remote import forget_downloads

RasterSource = str | os.PathLike[str] | Image.Image | np.ndarray
Rasters = RasterSource | Iterable[RasterSource]

DEFAULT_TILE = 256

_OTHER_RASTERS = {".img", ".vrt", ".ntf", ".nitf", ".ecw", ".sid", ".hdf", ".h5", ".nc", ".bil", ".bsq", ".dat"}
_METRES = re.compile(r"[_R](\d+)m\b")
_COMPANION = re.compile(r"[_/\\](QA_\w+|ST_\w+|MSK_\w+|SCL|AOT|WVP|TCI|PVI|Fmask)(_\d+m)?\.\w+$")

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
    found = _find_scenes(rasters, rendering.filled_from(task.rendering) if task else rendering)
    forget_downloads(found)
    tile = layout.tile
    if tile is None:
        tile = (task.tile if task and not layout.polygons else None) or DEFAULT_TILE
    scenes, grids, renderings, files, crs = list[Scene](), [], {}, [], None
    for scene in (replace(_upright(scene), any_format=True) for scene in found):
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


def _find_scenes(rasters: Rasters, rendering: Rendering) -> list[Scene]:
    sources: dict[object, RasterSource] = {}
    for raster in [rasters] if isinstance(rasters, str | np.ndarray) or not isinstance(rasters, Iterable) else rasters:
        if not isinstance(raster, str | os.PathLike | Image.Image | np.ndarray):
            raise InputError(f"A raster is a path, a URL, a PIL image or a numpy array, not {type(raster).__name__}.")
        if not isinstance(raster, str | os.PathLike):
            sources[len(sources)] = as_bands_last(raster, f"image {len(sources)}")
        elif is_url(raster):
            sources[raster] = raster
        else:
            found = find_images([raster])
            sources |= {path.resolve(): path for path in found.images if path == Path(raster) or not has_map_mark(path)}
            if others := [path for path in found.skipped if path.suffix.lower() in _OTHER_RASTERS]:
                _log.warning(
                    "%d file(s) such as %s are mapped only if they are named one by one.", len(others), others[0]
                )
    if not (scenes := gather_scenes(sources.values(), rendering)):
        raise InputError("There is no raster in that folder.")
    # A product holds its bands, often at several resolutions, among its quality masks.
    finest: dict[str, Scene] = {}
    for scene in sorted(
        (s for s in scenes if len(s.parts) > 1), key=lambda s: [int(m) for m in _METRES.findall(s.name)]
    ):
        finest.setdefault(_METRES.sub("", scene.name), scene)
    names = {scene.name for scene in finest.values()}
    extras = {
        s.name for s in scenes if finest and s.name not in names and (len(s.parts) > 1 or _COMPANION.search(s.name))
    }
    if extras:
        _log.info("Note: leaving out %d mask(s) and coarser copies of a scene, such as %s", len(extras), min(extras))
    return [scene for scene in scenes if scene.name not in extras]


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
