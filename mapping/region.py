"""The part of the Earth that a map is limited to: what `--area` names."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely
import shapely.affinity
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

from ..core.errors import InputError
from .frames import Frame
from .ground import join_across_antimeridian, reproject
from .layers import Layer, polygons_of, read_layer

#: West, south, east and north, as numbers or as text, or a file of polygons.
AreaSource = str | os.PathLike[str] | Sequence[float]
Shape = Any

_DEGREES = Frame(CRS.from_epsg(4326), Affine.identity(), 0, 0)
# A straight edge bends in another coordinate system, so it is cut into short pieces first.
_PIECES = 1_024
_HOW = (
    "Give --area (area= in Python) as west,south,east,north in degrees, such as 13.3,52.4,13.5,52.6, "
    "or as a file of polygons."
)


def area_file(source: AreaSource | None) -> Path | None:
    """None for a box."""
    if isinstance(source, os.PathLike) or (isinstance(source, str) and os.path.exists(source)):  # noqa: PTH110
        return Path(source)
    return None


def read_area(source: AreaSource, layer_name: str | None = None) -> Shape:
    """In longitude and latitude, and cut in two if it crosses the antimeridian."""
    path = area_file(source)
    whole = _from_file(path, layer_name) if path else _from_box(source)
    return _between(whole, shapely.box(-180, -90, 180, 90))


def area_in_pixels(area: Shape, frame: Frame) -> Shape:
    """Its part on the frame."""
    box = shapely.box(0, 0, frame.width, frame.height)
    corners = np.array([frame.transform @ corner for corner in box.exterior.coords])
    to_degrees = pyproj.Transformer.from_crs(frame.crs, 4326, always_xy=True)
    (left, bottom), (right, top) = corners.min(axis=0), corners.max(axis=0)
    west, south, east, north = to_degrees.transform_bounds(left, bottom, right, top, densify_pts=101)
    # Only what is near is moved, because a projection may not hold the rest.
    near = _between(area, shapely.box(west, south, east + 360 if east < west else east, north))
    if near.is_empty:
        return near
    move = _DEGREES.move_to(frame)
    # Rounded, so that edges which should meet do.
    moved = shapely.transform(_in_pieces(near), lambda x, y: np.round(move(x, y), 4), interleaved=False)
    return _polygons(_mended(moved).intersection(box))


def window_of(shape: Shape) -> Window | None:
    """The pixels whose middles lie within the bounds of a shape. None if there are none."""
    if shape.is_empty:
        return None
    left, top, right, bottom = map(round, shape.bounds)
    return Window(left, top, right - left, bottom - top) if left < right and top < bottom else None


def cut_layer(layer: Layer, area: Shape, name: str) -> tuple[Layer, np.ndarray]:
    """Each polygon's part in the area, and the share of the polygon that it is."""
    if not layer.crs:
        raise InputError(f"{name} has no coordinate system, so the polygons can't be placed.")
    whole = _mended(_in_degrees(layer))
    area = shapely.union_all(_copies(area))
    shapely.prepare(area)
    is_inside = shapely.covers(area, whole)
    crossed = np.flatnonzero(shapely.intersects(area, whole) & ~is_inside)
    parts = polygons_of(shapely.intersection(whole[crossed], area))
    shapes = np.where(is_inside, layer.shapes, np.array(None))
    shapes[crossed] = reproject(parts, 4326, layer.crs)
    if shapely.is_missing(shapes).all():
        raise InputError(f"No polygon of {name} lies in the area. Check --area, which has longitude before latitude.")
    shares = is_inside.astype(float)
    shares[crossed] = np.nan_to_num(shapely.area(parts) / shapely.area(whole[crossed]))
    return replace(layer, shapes=shapes), shares


def _from_box(source: Any) -> Shape:
    try:
        west, south, east, north = map(float, source.split(",") if isinstance(source, str) else source)
    except (TypeError, ValueError) as error:
        raise InputError(f"'{source}' is neither a file nor four numbers. {_HOW}") from error
    if not (abs(west) <= 180 and abs(east) <= 180 and abs(south) <= 90 and abs(north) <= 90):
        raise InputError(f"'{source}' is not in longitude and latitude. {_HOW}")
    # As in GeoJSON and STAC, a box whose west is the larger crosses the antimeridian. If it then goes around most
    # of the world, its sides were more likely swapped.
    east = east + 360 if west - east >= 180 else east
    if west >= east or south >= north:
        raise InputError(f"The west of '{source}' must come before its east, and its south before its north. {_HOW}")
    return shapely.box(west, south, east, north)


def _from_file(path: Path, layer_name: str | None) -> Shape:
    layer = read_layer(path, layer_name)
    if not layer.crs:
        raise InputError(f"{path} has no coordinate system, so the area can't be placed. Save it with one.")
    shapes = polygons_of(layer.shapes)
    shapes = shapes[shapely.area(shapes) > 0] if len(shapes) > 1 else shapes
    if pyproj.CRS(layer.crs).is_projected:
        shapes = shapely.segmentize(shapes, np.maximum(shapely.length(shapes) / 64, 1e-3))
    placed = _in_degrees(replace(layer, shapes=shapes))
    if not (np.abs(shapely.bounds(placed)) <= [540, 90, 540, 90]).all():
        raise InputError(f"The coordinates in {path} don't fit its coordinate system. Save it with the right one.")
    return shapely.union_all(_mended(placed))


def _in_degrees(layer: Layer) -> Any:
    shapes = reproject(polygons_of(layer.shapes), layer.crs, 4326).copy()
    shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
    return join_across_antimeridian(shapes, 360)


def _between(area: Shape, box: Shape) -> Shape:
    """Its part in a box of degrees. Either may reach past the antimeridian."""
    return _polygons(shapely.union_all(shapely.intersection(_copies(area), box)))


def _copies(area: Shape) -> list[Shape]:
    return [shapely.affinity.translate(area, shift) for shift in (-360, 0, 360)]


def _in_pieces(shape: Shape) -> Shape:
    return shape.segmentize(shape.envelope.length / _PIECES)


def _mended(shapes: Any) -> Any:
    return shapely.make_valid(shapes, method="structure", keep_collapsed=False)


def _polygons(shape: Shape) -> Shape:
    """Without the lines and points that an intersection leaves where two shapes only touch."""
    return polygons_of(np.array([shape]))[0] or shapely.Polygon()
