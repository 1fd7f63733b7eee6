"""The user's own polygons, as the areas to label."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import rasterio.features
import shapely
import shapely.affinity
from PIL import Image
from rasterio import Affine
from rasterio.windows import Window

from ..core.arrays import Indices
from ..core.errors import InputError
from ..imagery.chips import Chip
from ..imagery.rasters import Raster
from ..imagery.scaling import fill_gaps
from ..imagery.scenes import Scene
from .areas import LONGEST_SIDE
from .ground import Shapes, join_across_antimeridian, reproject, square_metres, to_map, world_width
from .layers import Layer, polygons_of
from .overlaps import Overlaps, within_data

#: A parcel under this many pixels both ways is small: alone, it would be enlarged to a blur.
SMALL_SIDE = 32
#: The window that a small parcel is seen in. In a wider one, its neighbours decide its label more often.
LEAST_SIDE = 48
# Shares of a parcel that differ by less than this differ only by rounding.
_SAME_SHARE = 1e-3


@dataclass(frozen=True)
class Parcels:
    """Those that overlap a raster, from its top down."""

    scenes: Sequence[Scene]
    #: For each parcel: its row in the layer, its raster, its part in that raster's pixels, the share of it that
    #: this part is, and its area. Of several rasters, that is the area where any of them has data.
    rows: Indices
    owners: Indices
    outlines: Shapes
    shares: np.ndarray
    square_metres: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def owner(self, number: int) -> int:
        return int(self.owners[number])

    def open(self, owner: int) -> Raster:
        return Raster(self.scenes[owner])

    def chip(self, raster: Raster, number: int) -> Chip:
        """A large parcel is seen alone, and a small one with its surroundings."""
        outline = self.outlines[number]
        window = _window_around(outline)
        is_small = max(window.width, window.height) < SMALL_SIDE
        if is_small:
            window = _widened(window, raster)
        patch = raster.read(window, LONGEST_SIDE)
        height, width = patch.valid.shape
        place = Affine(window.width / width, 0, window.col_off, 0, window.height / height, window.row_off)
        inside = rasterio.features.geometry_mask([outline], (height, width), place, all_touched=True, invert=True)
        valid = inside & patch.valid
        if not valid.any():
            return Chip(raster.name, valid=0)
        shown = patch.valid if is_small else valid
        return Chip(raster.name, Image.fromarray(fill_gaps(patch.rgb, shown)), valid.sum() / inside.sum())


def _window_around(outline: Any) -> Window:
    left, top = map(math.floor, outline.bounds[:2])
    right, bottom = map(math.ceil, outline.bounds[2:])
    return Window(left, top, right - left, bottom - top)


def _widened(window: Window, raster: Raster) -> Window:
    """With the same middle, or moved inwards at the raster's edge."""
    width = min(LEAST_SIDE, raster.width)
    height = min(LEAST_SIDE, raster.height)
    left = np.clip(window.col_off - (width - window.width) // 2, 0, raster.width - width)
    top = np.clip(window.row_off - (height - window.height) // 2, 0, raster.height - height)
    return Window(int(left), int(top), width, height)


class _ParcelIndex:
    """The parcels in one coordinate system, to be found by the raster that they lie on."""

    def __init__(self, polygons: Shapes, own_crs: Any, crs: Any) -> None:
        placed = (reproject(polygons, own_crs, crs) if crs else polygons).copy()
        placed[~np.isfinite(shapely.bounds(placed)).all(axis=1)] = None
        width = world_width(crs) if crs else None
        if width:
            placed = join_across_antimeridian(placed, width)
        # The same ground may be at 181 degrees in a raster, and at -179 in the parcels.
        self._shifts = (0, -width, width) if width else (0,)
        self._tree = shapely.STRtree(placed)

    def parts_on(self, raster: Raster) -> Iterator[tuple[Indices, Shapes, np.ndarray]]:
        """Some parcels' rows, their parts in the raster's pixels, and the share of each parcel that its part is.

        A parcel comes twice if it lies at both edges of a raster of the whole world.
        """
        frame = shapely.box(0, 0, raster.width, raster.height)
        footprint = to_map(raster, np.array([frame]))[0]
        for shift in self._shifts:
            rows = self._tree.query(shapely.affinity.translate(footprint, shift))
            whole = _in_pixels(self._tree.geometries[rows], ~raster.transform @ Affine.translation(-shift, 0))
            parts = shapely.intersection(whole, frame)
            is_on = shapely.area(parts) > 0
            if is_on.any():
                # An intersection also holds the lines where a parcel only touches the raster's edge.
                parts = polygons_of(parts[is_on])
                yield rows[is_on], parts, shapely.area(parts) / shapely.area(whole[is_on])


def _in_pixels(shapes: Shapes, to_pixels: Affine) -> Shapes:
    # Rounded, or an edge on a pixel's border would take in the next pixel.
    moved = shapely.transform(shapes, lambda x, y: np.round(to_pixels @ (x, y), 3), interleaved=False)
    return np.asarray(shapely.make_valid(moved, method="structure", keep_collapsed=False))


def place_parcels(layer: Layer, scenes: Sequence[Scene], overlaps: Overlaps, name: str) -> Parcels:
    """A parcel that several rasters cover goes to the first of those that have the most data under it."""
    polygons = polygons_of(layer.shapes)
    owners = np.full(len(polygons), -1)
    outlines = np.full(len(polygons), None)
    shares = np.zeros(len(polygons))
    sizes = np.zeros(len(polygons))
    most_data = np.full(len(polygons), -1.0)

    @cache
    def index_in(crs: Any) -> _ParcelIndex:
        return _ParcelIndex(polygons, layer.crs, crs)

    for position, scene in enumerate(scenes):
        with Raster(scene) as raster:
            if bool(layer.crs) != bool(raster.crs):
                raise InputError(
                    f"{raster.name if layer.crs else name} has no coordinate system, so the polygons can't be placed."
                )
            for rows, parts, covered in index_in(raster.crs or None).parts_on(raster):
                with_data = within_data(raster, parts) if len(scenes) > 1 else parts
                sizes[rows] += square_metres(raster, overlaps.without_earlier(position, raster, with_data))
                data = covered * shapely.area(with_data) / shapely.area(parts)
                is_better = data > most_data[rows] + _SAME_SHARE
                won = rows[is_better]
                most_data[won] = data[is_better]
                owners[won] = position
                outlines[won] = parts[is_better]
                shares[won] = covered[is_better]
    rows = np.flatnonzero(owners >= 0)
    if not len(rows):
        raise InputError(f"No polygon of {name} overlaps the raster. Check its coordinate system.")
    rows = rows[np.lexsort((shapely.bounds(outlines[rows])[:, 1], owners[rows]))]
    return Parcels(scenes, rows, owners[rows], outlines[rows], shares[rows], sizes[rows])
