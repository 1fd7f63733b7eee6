"""From what the user names to scenes."""

import logging
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..core import limits
from ..core.errors import InputError
from ..core.threads import without_warnings
from ..imagery.folders import find_images, gather_scenes
from ..imagery.images import as_bands_last
from ..imagery.rasters import Raster, is_url
from ..imagery.rendering import Rendering
from ..imagery.scenes import Scene
from .outputs.legend import has_map_mark

RasterSource = str | os.PathLike[str] | Image.Image | np.ndarray
Rasters = RasterSource | Iterable[RasterSource]

_OTHER_RASTERS = {".img", ".vrt", ".ntf", ".nitf", ".ecw", ".sid", ".hdf", ".h5", ".nc", ".bil", ".bsq", ".dat"}
_METRES = re.compile(r"[_R](\d+)m\b")
_COMPANION = re.compile(r"[_/\\](QA_\w+|ST_\w+|MSK_\w+|SCL|AOT|WVP|TCI|PVI|Fmask)(_\d+m)?\.\w+$")

_log = logging.getLogger(__name__)


def find_scenes(rasters: Rasters, rendering: Rendering, search: Any = None, area: Any = None) -> list[Scene]:
    """Each scene is upright. `area` is a shapely geometry in longitude and latitude."""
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
    return [_upright(scene) for scene in scenes if scene.name not in extras]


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
