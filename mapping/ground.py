"""Where shapes lie on the ground, and how large they and a raster's pixels are."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray

from ..core.errors import InputError
from ..imagery.rasters import Raster

# Within this of the true size, a projection's own units are taken as they are, as a GIS takes them.
_FAITHFUL = 0.01
# A shape is taken to cross the antimeridian only if it then spans less than this share of the world.
_WIDEST_CROSSING = 1 / 8

Shapes = NDArray[Any]


def to_map(raster: Raster, shapes: Shapes) -> Shapes:
    """Shapes in pixels, moved into the raster's coordinate system."""
    return np.asarray(shapely.transform(shapes, lambda x, y: raster.transform @ (x, y), interleaved=False))


def reproject(shapes: Shapes, source: Any, target: Any) -> Shapes:
    if pyproj.CRS(source).equals(pyproj.CRS(target), ignore_axis_order=True):
        return shapes
    try:
        transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        names = (pyproj.CRS(crs).name for crs in (source, target))
        raise InputError("There is no way from the coordinate system '{}' to '{}'.".format(*names)) from error
    return np.asarray(shapely.transform(shapes, transformer.transform, include_z=None, interleaved=False))


def world_width(crs: Any) -> float | None:
    """The step in x that leads once around the Earth: 360 in degrees, and about 40,000 km in Mercator.

    None for a system such as UTM, where no such step exists.
    """
    crs = pyproj.CRS(crs)
    if crs.is_geographic:
        return round(math.tau / float(crs.axis_info[0].unit_conversion_factor), 6)
    longitudes, latitudes = np.meshgrid([-135.0, -45.0, 45.0, 135.0], [0.0, 40.0])
    try:
        x, _ = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(longitudes, latitudes)
    except pyproj.exceptions.ProjError:
        return None
    if not (np.isfinite(x).all() and np.allclose(x[0], x[1], rtol=0, atol=1e-3)):
        return None
    # The median, because one of the three steps may cross the edge of the map.
    return 4 * float(np.median(np.abs(np.diff(x[0]))))


def join_across_antimeridian(shapes: Shapes, width: float) -> Shapes:
    """A shape with points at both edges of a world that is `width` wide is put together past the east edge."""

    def eastwards(x: NDArray[Any], y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        return x + width * np.round((x.max() - x) / width), y

    joined = shapes.copy()
    west, _, east, _ = shapely.bounds(shapes).T
    for number in np.flatnonzero(east - west > width / 2):
        shape = shapely.transform(shapes[number], eastwards, interleaved=False)
        left, _, right, _ = shape.bounds
        # A box around the whole world would have no width left.
        if 1e-12 < (right - left) / width < _WIDEST_CROSSING:
            joined[number] = shape
    return joined


def is_on_earth(raster: Raster) -> bool:
    """A site's own grid is not, nor is a raster whose coordinates don't fit its coordinate system."""
    try:
        return bool(raster.crs) and abs(_middle(raster)[1]) <= 90
    except pyproj.exceptions.ProjError:
        return False


def _middle(raster: Raster) -> tuple[float, float]:
    """Its longitude and latitude."""
    point = raster.transform @ (raster.width / 2, raster.height / 2)
    longitude, latitude = pyproj.Transformer.from_crs(raster.crs, 4326, always_xy=True).transform(*point)
    return longitude, latitude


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
    if pyproj.CRS(raster.crs).is_geographic:
        # Here meridians and parallels stay straight, so a tile's corners give its area however large it is.
        cylinder = pyproj.CRS(proj="cea", datum="WGS84")
        # Longitudes don't wrap, or a shape at the edge of the world would reach around it.
        transformer = pyproj.Transformer.from_crs(raster.crs, cylinder, always_xy=True, force_over=True)
        projected = shapely.transform(to_map(raster, shapes), transformer.transform, interleaved=False)
        return np.asarray(shapely.area(projected))
    return np.asarray(shapely.area(_in_metres(raster)(to_map(raster, shapes))))


def _in_metres(raster: Raster) -> Callable[[Shapes], Shapes]:
    crs = pyproj.CRS(raster.crs)
    middle = raster.transform @ (raster.width / 2, raster.height / 2)
    longitude, latitude = _middle(raster)
    equal_area = pyproj.CRS(proj="laea", lon_0=longitude, lat_0=latitude, datum="WGS84")
    if crs.is_projected:
        unit, (x, y) = crs.axis_info[0].unit_conversion_factor, middle
        probes = shapely.linestrings([[(x, y), (x + 100, y)], [(x, y), (x, y + 100)]])
        lengths = shapely.length(reproject(probes, crs, equal_area))
        if all(math.isclose(length, 100 * unit, rel_tol=_FAITHFUL) for length in lengths):
            return lambda shapes: np.asarray(shapely.transform(shapes, lambda points: points * unit))
    return lambda shapes: reproject(shapes, crs, equal_area)
