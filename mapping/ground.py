"""How large a raster's pixels are on the ground."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray

from ..imagery.rasters import Raster

# Within this of the true size, a projection's own units are taken as they are, as a GIS takes them.
_FAITHFUL = 0.01

Shapes = NDArray[Any]


def to_map(raster: Raster, shapes: Shapes) -> Shapes:
    """Shapes in pixels, moved into the raster's coordinate system."""
    return np.asarray(shapely.transform(shapes, lambda x, y: raster.transform @ (x, y), interleaved=False))


def reproject(shapes: Shapes, source: Any, target: Any) -> Shapes:
    if pyproj.CRS(source).equals(pyproj.CRS(target), ignore_axis_order=True):
        return shapes
    transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    return np.asarray(shapely.transform(shapes, transformer.transform, include_z=None, interleaved=False))


def is_on_earth(raster: Raster) -> bool:
    return bool(raster.crs and pyproj.CRS(raster.crs).geodetic_crs)


def pixel_metres(raster: Raster) -> tuple[float, float] | None:
    """The width and height of the middle pixel. None if the raster isn't placed on the Earth."""
    if not is_on_earth(raster):
        return None
    x, y = raster.width / 2, raster.height / 2
    steps = to_map(raster, shapely.linestrings([[(x, y), (x + 1, y)], [(x, y), (x, y + 1)]]))
    width, height = shapely.length(_in_metres(raster)(steps)).tolist()
    return width, height


def square_metres(raster: Raster, shapes: Shapes) -> NDArray[np.float64]:
    """The areas of shapes given in pixels, or NaN if the raster isn't placed on the Earth."""
    if not is_on_earth(raster):
        return np.full(len(shapes), np.nan)
    return np.asarray(shapely.area(_in_metres(raster)(to_map(raster, shapes))))


def _in_metres(raster: Raster) -> Callable[[Shapes], Shapes]:
    crs = pyproj.CRS(raster.crs)
    middle = raster.transform @ (raster.width / 2, raster.height / 2)
    longitude, latitude = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*middle)
    equal_area = pyproj.CRS(proj="laea", lon_0=longitude, lat_0=latitude, datum="WGS84")
    if crs.is_projected:
        unit, (x, y) = crs.axis_info[0].unit_conversion_factor, middle
        probes = shapely.linestrings([[(x, y), (x + 100, y)], [(x, y), (x, y + 100)]])
        lengths = shapely.length(reproject(probes, crs, equal_area))
        if all(math.isclose(length, 100 * unit, rel_tol=_FAITHFUL) for length in lengths):
            return lambda shapes: np.asarray(shapely.transform(shapes, lambda points: points * unit))
    return lambda shapes: reproject(shapes, crs, equal_area)
