"""Checking that rasters have a place that a map can use, and giving a coordinate system to those that name none."""

from dataclasses import replace

import pyproj

from ..core.errors import InputError
from ..imagery.rasters import Raster
from ..imagery.scenes import Scene
from .ground import is_on_earth

_OPTION = "--crs (crs= in Python)"


def parse_crs(given: str | int) -> str:
    """As WKT. GDAL would also take the text for a file or an address to read."""
    try:
        crs = pyproj.CRS.from_user_input(given)
    except pyproj.exceptions.CRSError as error:
        raise InputError(
            f"'{given}' is not a coordinate system. Give {_OPTION} as a code such as EPSG:32633, or as WKT."
        ) from error
    if not (crs.is_projected or crs.is_geographic):
        raise InputError(
            f"'{given}' ({crs.name}) is not a coordinate system for maps. "
            f"Give {_OPTION} a projected or a geographic one, such as EPSG:32633."
        )
    return str(crs.to_wkt())


def with_crs(scene: Scene, crs: str | None) -> Scene:
    """What the scene's files or metadata say comes first."""
    return replace(scene, product=replace(scene.product, crs=scene.product.crs or crs))


def check_position(raster: Raster, crs: str | None, has_area: bool) -> None:
    if raster.is_unrectified:
        raise InputError(f"{raster.name} is placed only by control points or RPCs. Run gdalwarp on it first.")
    if raster.transform.is_identity and (crs or has_area):
        raise InputError(
            f"{raster.name} has no position, so {'--crs' if crs else '--area'} can't apply to it. "
            "Put its world file (such as a .tfw or .jgw) beside it, or georeference it in a GIS."
        )
    if crs and pyproj.CRS(raster.crs) == pyproj.CRS(crs) and not is_on_earth(raster):
        raise InputError(
            f"The coordinates of {raster.name} don't fit {pyproj.CRS(crs).name}: it starts at "
            f"{raster.transform.c:.10g}, {raster.transform.f:.10g}. Give {_OPTION} the system that they are in."
        )
    if has_area and not is_on_earth(raster):
        fix = "Leave out --area." if raster.crs else f"Name its coordinate system with {_OPTION}."
        raise InputError(f"{raster.name} isn't placed on the Earth, so it can't be cut to an area. {fix}")
