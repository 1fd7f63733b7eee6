"""A student from the tiles of the very rasters that it will map."""

from __future__ import annotations

import io
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..classifiers.distillation.student import KIND
from ..classifiers.remembered import rendering_settings
from ..classifiers.words.labels import Labels
from ..core.errors import InputError
from ..core.progress import track
from ..core.saved_model import check_destination
from ..imagery.folders import expand_sources
from ..imagery.headers import LARGE_SIDE, read_header
from ..imagery.rendering import Rendering
from ..imagery.scenes import ImageBytes, Scene, as_scene
from ..kg.categories import Categories
from .areas import AreaReader, Areas, draw_areas, gdal_environment
from .inputs import Layout, make_plan
from .sources import Rasters

if TYPE_CHECKING:
    from ..classifiers.distillation.training import DkdRun

MOST_TILES = 3_000
_LEAST_DATA = 0.5


def train_on_tiles(
    rasters: Rasters,
    labels: Labels = None,
    categories: Categories = None,
    *,
    layout: Layout | None = None,
    progress: bool = False,
    **options: Any,
) -> DkdRun:
    """Distil a student from a random sample of the tiles that `make_map` would label.

    Args:
        rasters, layout: As for `make_map`.
        labels, categories, progress, options: As for `train_dkd`.

    Example:
        >>> run = train_on_tiles("scene.tif", "beach,forest", layout=Layout(tile="128m"), out="scene-student")
    """
    from ..classifiers.distillation.training import train_dkd  # loads torch

    if not labels and not categories:
        raise InputError(
            "A raster's tiles have no classes. Give labels or categories, for the large model to label them."
        )
    if options.get("out"):
        check_destination(options["out"], KIND)
    layout = layout or Layout()
    with gdal_environment():
        plan = make_plan(rasters, layout)
    plan.log_notes()
    areas = plan.areas
    with gdal_environment(areas.scenes), closing(AreaReader(areas)) as read:
        tiles = _sample(read, areas, progress)
    if len(tiles) < 4:
        raise InputError(f"There are only {len(tiles)} tiles with data. Give a smaller --tile, or more rasters.")
    rendering: dict[str, Any] = {"bands": layout.bands, "stretch": layout.stretch}  # for examples and unlabelled images
    tiling = rendering_settings(Rendering.parse(**rendering), areas.scenes)
    # If each raster had its own size, the student's maps work theirs out in the same way.
    if plan.tile is not None:
        tiling["tile"] = int(plan.tile) if str(plan.tile).isdecimal() else plan.tile
    return train_dkd(tiles, labels, categories, progress=progress, tiling=tiling, **rendering, **options)


def holds_whole_scenes(folder: Path) -> bool:
    """Whether all its images are large and georeferenced, unlike chips and photos."""
    headers = map(read_header, expand_sources(folder))
    return all(header and header.is_georeferenced and header.longest_side >= LARGE_SIDE for header in headers)


def _sample(read: AreaReader, areas: Areas, progress: bool) -> list[Scene]:
    """Tiles are drawn until enough of them have data, and each draw is read in order, which is fastest."""
    order = draw_areas(areas, 100 * MOST_TILES)
    tiles: list[Scene] = []
    while len(order) and (wanted := MOST_TILES - len(tiles)):
        numbers, order = np.sort(order[:wanted]), order[wanted:]
        for chip in track(read(numbers.tolist()), "Cutting tiles", "tile", show=progress, total=len(numbers)):
            if chip.image and chip.valid >= _LEAST_DATA:
                # Their pixels could take gigabytes.
                chip.image.save(content := io.BytesIO(), "JPEG", quality=95, subsampling=0)
                tiles.append(as_scene(ImageBytes(f"tile {len(tiles)}", content.getvalue())))
    return tiles
