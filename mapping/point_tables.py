"""Features in a CSV file or a workbook: a row each, with its coordinates in two columns or as WKT."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyproj
import shapely

from ..core.errors import InputError
from ..core.tables import Headed, Row, Table, read_tables
from .layers import Layer

_WKT = {"shape": ("wkt", "geometry", "geom", "wktgeom")}
_DEGREES = {"x": ("lon", "longitude", "long", "lng"), "y": ("lat", "latitude")}
_UNITS = {"x": ("x", "easting", "pointx", "xcoord"), "y": ("y", "northing", "pointy", "ycoord")}
_TITLES = {"label", "class"} | {title for way in (_WKT, _DEGREES, _UNITS) for own in way.values() for title in own}


def read_point_tables(path: Path, sheet: str | None = None) -> dict[str, Layer]:
    """The sheet of that name, or else every sheet that has coordinates."""
    if not path.is_file():
        raise InputError(f"No such file: {path}")
    layers = {table.sheet or path.stem: layer for table in read_tables(path, _TITLES) if (layer := _layer(table))}
    if not layers:
        raise InputError(f"{path} has no coordinates. Title two of its columns x and y, or lon and lat.")
    if sheet is not None and sheet not in layers:
        raise InputError(f"Choose one of {path}'s sheets of points with --layer: {', '.join(layers)}.")
    return {name: layer for name, layer in layers.items() if sheet in (None, name)}


def _layer(table: Table) -> Layer | None:
    for way in (_DEGREES, _UNITS, _WKT):
        if headed := table.find_header(way, way.keys()):
            shapes = np.empty(len(headed.rows), dtype=object)
            shapes[:] = [_shape(table, row, headed) for row in headed.rows]
            titles = {column: title for column, title in enumerate(headed.header.cells) if title}
            cells = [pa.array([row.cell(column) for row in headed.rows], pa.string()) for column in titles]
            crs = pyproj.CRS("OGC:CRS84") if way is _DEGREES else None
            return Layer(pa.table(cells, names=list(titles.values())), shapes, crs)
    return None


def _shape(table: Table, row: Row, headed: Headed) -> shapely.Geometry | None:
    columns = list(headed.columns.values())
    if not any(row.cell(column) for column in columns):
        return None
    if len(columns) == 2:
        return shapely.Point([_number(table, row, column) for column in columns])
    shape = shapely.from_wkt(row.cell(columns[0]), on_invalid="ignore")
    if shape is None:
        raise InputError(f"{table.where(row, columns[0])}: this is not WKT, such as POINT (10.5 48.2).")
    return shape


def _number(table: Table, row: Row, column: int) -> float:
    try:
        number = float(row.cell(column).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(
            f"{table.where(row, column)}: '{row.cell(column)}' is not a coordinate. Give a plain number, such as 48.25."
        )
    return number
