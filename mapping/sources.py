"""From what the user names to scenes."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..core import limits
from ..core.errors import InputError
from ..core.threads import without_warnings
from ..imagery.folders import find_images
from ..imagery.images import as_bands_last
from ..imagery.products import gather_scenes, with_one_scaling
from ..imagery.rasters import Raster
from ..imagery.rendering import Rendering
from ..imagery.scenes import ImageSource, Scene, is_url
from ..imagery.stac import StacSearch, is_stac, stac_scenes
from .outputs.marks import has_map_mark

RasterSource = str | os.PathLike[str] | Image.Image | np.ndarray | Scene
Rasters = RasterSource | Iterable[RasterSource]

_OTHER_RASTERS = {".img", ".vrt", ".ntf", ".nitf", ".ecw", ".sid", ".hdf", ".h5", ".nc", ".bil", ".bsq", ".dat"}

_log = logging.getLogger(__name__)


def find_scenes(
    rasters: Rasters, rendering: Rendering, search: StacSearch | None = None, area: Any = None
) -> list[Scene]:
    """Each scene is upright. `area` is a shapely geometry in longitude and latitude."""
    sources: dict[object, ImageSource] = {}
    is_one = isinstance(rasters, str | np.ndarray) or not isinstance(rasters, Iterable) or is_stac(rasters)
    for raster in [rasters] if is_one else cast(Iterable[Any], rasters):
        if isinstance(raster, Scene):
            sources[len(sources)] = raster
        elif is_stac(raster, search):
            sources |= {scene.name: scene for scene in stac_scenes(raster, rendering, search, area)}
        elif not isinstance(raster, str | os.PathLike | Image.Image | np.ndarray):
            raise InputError(f"A raster is a path, a URL, a PIL image or a numpy array, not {type(raster).__name__}.")
        elif not isinstance(raster, str | os.PathLike):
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
    return with_one_scaling([replace(_upright(scene), any_format=True) for scene in scenes])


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
