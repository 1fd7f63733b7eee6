"""A student from the tiles of the very rasters that it will map."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..classifiers.candidates import Labels
from ..core.errors import InputError
from ..core.files import cache_folder
from ..core.progress import track
from ..imagery.scenes import as_scene
from ..kg.categories import Categories
from .areas import Areas, gdal_environment
from .inputs import Layout, Rasters, make_plan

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
    """Distil from a random sample of the tiles that `make_map` would label. `options` are those of `train_dkd`."""
    from ..classifiers import train_dkd

    if not labels and not categories:
        raise InputError(
            "A raster's tiles have no classes. Give labels or categories, for the large model to label them."
        )
    layout = layout or Layout()
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="tiles-", dir=cache_folder()) as folder:
        with gdal_environment():
            areas = make_plan(rasters, layout).areas
        with gdal_environment(areas.sheets):
            count = _save_sample(areas, Path(folder), progress)
        if count < 4:
            raise InputError(f"There are only {count} tiles with data. Give a smaller --tile, or more rasters.")
        # The tiles are plain pictures by now, so the bands and the stretch are left to the other images.
        tiles = [as_scene(path) for path in sorted(Path(folder).iterdir())]
        return train_dkd(
            tiles, labels, categories, bands=layout.bands, stretch=layout.stretch, progress=progress, **options
        )


def _save_sample(areas: Areas, folder: Path, progress: bool) -> int:
    """Tiles are drawn until enough of them have data, and each draw is read in order, which is fastest."""
    order = np.random.default_rng(0).choice(len(areas), min(len(areas), 100 * MOST_TILES), replace=False)
    count = 0
    while len(order) and count < MOST_TILES:
        numbers, order = np.sort(order[: MOST_TILES - count]), order[MOST_TILES - count :]
        for view in track(areas.views(numbers), "Cutting tiles", "tile", show=progress, total=len(numbers)):
            if view.image and view.valid >= _LEAST_DATA:
                view.image.save(folder / f"{count:05}.bmp")
                count += 1
    return count
