"""A sample as a file of points to label in a GIS."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyproj
import shapely

from ...core.arrays import Indices
from ...core.errors import InputError, first_line
from ...core.outputs import check_output, output_path, write_output
from ...core.tables import delimited_text
from ...core.threads import without_warnings
from ..frames import Frame
from ..ground import reproject
from .classes import OTHER, UNSURE
from .draws import DRAW_FIELD
from .pixel_weights import PixelWeights

# A sample carries no mark, so one that a person has begun to label is never replaced by accident.
_SAMPLE = "sample"
_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".csv": None}
# The GeoPackage standard's extension for the values that a column may take.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS gpkg_data_columns (table_name TEXT NOT NULL, column_name TEXT NOT NULL, name TEXT,
    title TEXT, description TEXT, mime_type TEXT, constraint_name TEXT, PRIMARY KEY (table_name, column_name));
CREATE TABLE IF NOT EXISTS gpkg_data_column_constraints (constraint_name TEXT NOT NULL, constraint_type TEXT NOT NULL,
    value TEXT, min NUMERIC, min_is_inclusive BOOLEAN, max NUMERIC, max_is_inclusive BOOLEAN, description TEXT,
    UNIQUE (constraint_name, constraint_type, value));
INSERT INTO gpkg_extensions SELECT name, NULL, 'gpkg_schema', 'http://www.geopackage.org/spec121/#extension_schema',
    'read-write' FROM sqlite_master WHERE name IN ('gpkg_data_columns', 'gpkg_data_column_constraints');
INSERT INTO gpkg_data_columns (table_name, column_name, constraint_name)
    SELECT table_name, 'label', 'classes' FROM gpkg_contents;
"""


def check_sample_path(path: Path) -> None:
    if path.suffix.lower() not in _DRIVERS:
        raise InputError(f"Can't write a sample as {path.name}. End its name in {', '.join(_DRIVERS)}.")
    check_output(path, _SAMPLE)


def write_sample(
    path: Path, frame: Frame, rows: Indices, columns: Indices, draws: Sequence[str], choices: Sequence[str]
) -> None:
    """A point in the middle of each pixel, with an empty label."""
    import pyogrio

    x, y = frame.transform @ (columns + 0.5, rows + 0.5)
    if not frame.crs and frame.transform.is_identity:
        y = -y  # where QGIS draws a picture that isn't georeferenced
    fields = {
        "point": pa.array(np.arange(1, len(rows) + 1, dtype=np.int32)),
        "label": pa.nulls(len(rows), pa.string()),
        "row": pa.array(rows),
        "col": pa.array(columns),
        DRAW_FIELD: pa.array(draws),
    }
    driver = _DRIVERS[path.suffix.lower()]
    if driver is None:
        table = pa.table(fields | {"x": x, "y": y})
        cells = [["" if cell is None else str(cell) for cell in row.values()] for row in table.to_pylist()]
        write_output(path, _SAMPLE, delimited_text([table.column_names, *cells]).encode())
        return
    points, crs = shapely.points(x, y), frame.crs
    if driver == "GeoJSON" and PixelWeights(frame).is_on_earth:
        points, crs = reproject(points, crs, 4326), 4326
    table = pa.table(fields | {"geometry": pa.array(shapely.to_wkb(points), pa.binary())})
    options = {"geometry_name": "geometry", "geometry_type": "Point", "crs": crs and pyproj.CRS(crs).to_wkt()}
    if driver == "GPKG":
        options["dataset_options"] = {"VERSION": "1.2"}  # older releases of QGIS warn of a newer one
    with output_path(path, _SAMPLE) as draft, without_warnings():
        try:
            pyogrio.write_arrow(table, draft, driver=driver, **options)
            if driver == "GPKG":
                _add_choices(draft, [*choices, OTHER, UNSURE])
            pyogrio.read_bounds(draft)  # GDAL doesn't report a write that fails as it closes a file
        except (RuntimeError, sqlite3.Error) as error:
            raise InputError(f"Can't write {path} ({first_line(error)[:200]}). Is the disk full?") from error


def _add_choices(path: Path, choices: Sequence[str]) -> None:
    """QGIS and ArcGIS then offer the labels in a list, so nobody has to type them."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(_SCHEMA)
        database.executemany(
            "INSERT OR IGNORE INTO gpkg_data_column_constraints (constraint_name, constraint_type, value, description) "
            "VALUES ('classes', 'enum', ?1, ?1)",
            [(choice,) for choice in choices],
        )
