"""Counting ground once: where rasters overlap, it belongs to the first that has data there."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyproj
import rasterio.features
import shapely
from rasterio import Affine
from rasterio.windows import Window, subdivide

from ..imagery.rasters import Raster
from ..imagery.scenes import Scene
from .frames import Frame
from .ground import Shapes, is_on_earth, reproject, to_map

Shape = Any

# Shapes are cut a block of pixels at a time, so that a ragged mask never becomes one huge polygon.
_BLOCK = 1_024
# A smaller share of a shape is a rounding error.
_SLIVER = 1e-6


class Overlaps:
    """Which rasters lie over which. The shapes that it takes and gives are in one raster's pixels."""

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self._scenes = scenes
        self._grids, frames = [], []
        for scene in scenes:
            with Raster(scene) as raster:
                self._grids.append(Frame.of(raster))
        self._in_degrees = len({grid.crs for grid in self._grids}) > 1
        for scene in scenes:
            with Raster(scene) as raster:
                frames.append(self._placed(raster, _frame(raster)))
        # A little smaller, so that rasters which share only an edge don't meet.
        self._frames = shapely.STRtree(shapely.buffer(frames, -_SLIVER * np.sqrt(shapely.area(frames))))
        #: For each raster, whether another lies over it.
        self.is_overlapped = [len(self._under(frame)) > 1 for frame in frames]

    def groups(self) -> list[list[int]]:
        """The positions of the rasters that overlap, directly or through others. All are in their first order."""
        groups, left = [], dict.fromkeys(range(len(self._scenes)))
        while left:
            group = [next(iter(left))]
            del left[group[0]]
            for position in group:  # it grows on the way
                for other in self._under(self._frames.geometries[position]):
                    if other in left and self._do_meet(position, other):
                        del left[other]
                        group.append(other)
            groups.append(sorted(group))
        return groups

    def _do_meet(self, position: int, other: int) -> bool:
        """Their bounds in degrees can meet although they don't."""
        one, another = self._grids[position], self._grids[other]
        return not self._in_degrees or _lies_on(one, another) or _lies_on(another, one)

    def without_earlier(self, position: int, raster: Raster, shapes: Shapes) -> Shapes:
        """The parts of the shapes where no raster before this one has data."""
        if not self.is_overlapped[position]:
            return shapes
        return cut_to(shapes, partial(self._unclaimed, position, raster))

    def _unclaimed(self, position: int, raster: Raster, ground: Shape) -> Shape:
        # Asking again after each raster means that in a deep stack only a few are opened.
        while earlier := [n for n in self._under(self._placed(raster, ground)) if n < position]:
            position = max(earlier)
            shared = shapely.intersection(self._placed(raster, ground).envelope, self._frames.geometries[position])
            with Raster(self._scenes[position]) as other:
                near = _in_pixels(other, shared, 4326 if self._in_degrees else other.crs)
                data = _data_in(other, near.envelope.buffer(near.length / 1_000, join_style="mitre"))
                ground = ground.difference(_in_pixels(raster, _on_map(other, data), other.crs))
        return ground

    def _under(self, placed: Shape) -> list[int]:
        return list(self._frames.query(placed, "intersects").tolist())

    def _placed(self, raster: Raster, shape: Shape) -> Shape:
        """In the rasters' common coordinate system or, if they have none, its bounds in degrees."""
        if shape.is_empty or not raster.crs or (self._in_degrees and not is_on_earth(raster)):
            return shapely.Polygon()
        if not self._in_degrees:
            return _on_map(raster, shape)
        to_degrees = pyproj.Transformer.from_crs(raster.crs, 4326, always_xy=True)
        west, south, east, north = to_degrees.transform_bounds(*_on_map(raster, shape).bounds)
        if west > east:  # across the antimeridian
            return shapely.box(west, south, 180, north) | shapely.box(-180, south, east, north)
        return shapely.box(west, south, east, north)


def within_data(raster: Raster, shapes: Shapes) -> Shapes:
    """The parts of the shapes where the raster has data."""
    return shapes if raster.is_all_valid else cut_to(shapes, partial(_data_in, raster))


def cut_to(shapes: Shapes, kept_of: Callable[[Shape], Shape]) -> Shapes:
    """`kept_of` is given a box around some of the shapes, and says what is kept of it."""
    parts = shapes.copy()
    numbers = np.flatnonzero(~shapely.is_empty(shapes))
    corners = shapely.bounds(shapes[numbers])[:, :2] // _BLOCK
    for corner in np.unique(corners, axis=0):
        group = numbers[(corners == corner).all(axis=1)]
        shapely.prepare(kept := kept_of(shapely.box(*shapely.total_bounds(shapes[group]))))
        crossed = group[~shapely.covers(kept, shapes[group])]
        parts[crossed] = [_polygons(part) for part in shapely.intersection(shapes[crossed], kept)]
    parts[shapely.area(parts) <= _SLIVER * shapely.area(shapes)] = shapely.Polygon()
    return parts


def _lies_on(one: Frame, other: Frame) -> bool:
    """Whether it covers more than a pixel of the other. False also if the other's projection can't hold it."""
    outline = one.outline_in(other)
    if not np.isfinite(outline).all():
        return False
    shared = _mended(shapely.Polygon(outline)).intersection(shapely.box(0, 0, other.width, other.height))
    return bool(shared.area > 1)


def _data_in(raster: Raster, box: Shape) -> Shape:
    box = box.intersection(_frame(raster))
    if not box.area:
        return shapely.Polygon()
    if raster.is_all_valid:
        return box
    left, top = map(math.floor, box.bounds[:2])
    right, bottom = map(math.ceil, box.bounds[2:])
    pieces = []
    for window in subdivide(Window(left, top, right - left, bottom - top), _BLOCK, _BLOCK):
        valid, place = raster.valid_pixels(window), Affine.translation(window.col_off, window.row_off)
        outlines = rasterio.features.shapes(valid.astype(np.uint8), valid, transform=place)
        pieces += [shapely.geometry.shape(outline) for outline, _ in outlines]
    return _polygons(shapely.union_all(shapely.make_valid(pieces)).intersection(box))


def _polygons(shape: Shape) -> Shape:
    """Without the lines and points that an intersection leaves where two shapes only touch."""
    return shapely.MultiPolygon([part for part in shapely.get_parts(shape) if part.area])


def _frame(raster: Raster) -> Shape:
    return shapely.box(0, 0, raster.width, raster.height)


def _on_map(raster: Raster, shape: Shape) -> Shape:
    return to_map(raster, np.array([shape]))[0]


def _in_pixels(raster: Raster, shape: Shape, crs: Any) -> Shape:
    if crs != raster.crs and not shape.is_empty:
        # A straight edge bends in another coordinate system.
        shape = reproject(np.array([shape.segmentize(shape.envelope.length / 256)]), crs, raster.crs)[0]
    # Rounded, so that edges which should meet do.
    shape = shapely.transform(shape, lambda x, y: np.round(~raster.transform @ (x, y), 6), interleaved=False)
    return _mended(shape)


def _mended(shape: Shape) -> Shape:
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)
