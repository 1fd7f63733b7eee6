"""Reading the user's own features: from GeoParquet, from any file that GDAL reads, or from a zip of such files."""

import json
import logging
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyproj
import shapely

from ..core.errors import InputError, first_line
from ..core.threads import without_warnings
from .ground import Shapes

_POLYGONS = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
#: What is looked for in a zip. A `.gdb` is a folder.
_ZIPPED = {".shp", ".gpkg", ".geojson", ".json", ".kml", ".kmz", ".fgb", ".gml", ".tab", ".mif", ".gdb"}
#: The columns that GDAL adds to every KML layer, each with the value that it has if the file says nothing.
_KML_DEFAULTS = {
    "id": None,
    "description": None,
    "timestamp": None,
    "begin": None,
    "end": None,
    "altitudeMode": None,
    "tessellate": -1,
    "extrude": 0,
    "visibility": -1,
    "drawOrder": None,
    "icon": None,
}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layer:
    """Features as their file has them: a row of attributes and a shape each."""

    attributes: pa.Table
    shapes: Shapes
    crs: Any


@dataclass(frozen=True)
class _Source:
    """A layer that GDAL can open."""

    #: GDAL's name for the file, which may be inside a zip.
    address: str
    #: The file's own name or, in a zip, its path there.
    file: PurePosixPath
    layer: str
    #: The type of geometry that the layer declares.
    kind: str


def read_layer(path: Path, name: str | None = None) -> Layer:
    """The layer of that name, or else the file's only layer of polygons."""
    with _reading(path):
        layer = _read_parquet(path) if _is_parquet(path) else _read_source(_choose_source(path, name))
    others = int(shapely.is_missing(polygons_of(layer.shapes)).sum())
    if others == len(layer.shapes):
        raise InputError(f"{path} has no polygons. Buffer points or lines first.")
    if others:
        _log.warning("%d feature(s) of %s have no polygon, and get no label.", others, path)
    return layer


def read_layers(path: Path, name: str | None = None) -> dict[str, Layer]:
    """The layer of that name, or else every layer that has shapes of any kind."""
    with _reading(path):
        if _is_parquet(path):
            return {path.stem: _read_parquet(path)}
        sources = _named_sources(path)
        if not sources:
            raise InputError(f"{path} has no layer of shapes.")
        if name is not None and name not in sources:
            raise InputError(f"Choose one of {path}'s layers of shapes with --layer: {', '.join(sources)}.")
        return {own: _read_source(source) for own, source in sources.items() if name in (None, own)}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.exists():
        raise InputError(f"No such file: {path}")
    try:
        # GDAL warns of what is mended here, such as a ring that isn't closed.
        with without_warnings():
            yield
    except NotImplementedError as error:
        raise InputError(f"{path} has curved outlines. Straighten them with ogr2ogr -nlt CONVERT_TO_LINEAR.") from error
    except (RuntimeError, ValueError, KeyError, TypeError, shapely.errors.ShapelyError) as error:
        raise _unreadable(path, error) from error


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".geoparquet")


def polygons_of(shapes: Shapes) -> Shapes:
    """Each shape's polygons, without heights. None for a shape that has none."""
    kinds = shapely.get_type_id(shapes)
    polygons = np.where(np.isin(kinds, _POLYGONS), shapely.force_2d(shapes), np.array(None))
    for number in np.flatnonzero(kinds == shapely.GeometryType.GEOMETRYCOLLECTION):
        members = polygons_of(shapely.get_parts(shapes[number]))
        polygons[number] = shapely.MultiPolygon(list(shapely.get_parts(members)))
    polygons[shapely.is_empty(polygons)] = None
    return polygons


def _unreadable(path: Path, error: Exception) -> InputError:
    cause = str(error).lower()
    if ".shx" in cause:
        return InputError(f"{path} lacks a shapefile's .shx file. Keep the .shp, .shx, .dbf and .prj files together.")
    hint = " Save it as UTF-8, or name its encoding in a .cpg file." if "utf" in cause else ""
    return InputError(f"{path} can't be read as points or polygons ({first_line(error)}).{hint}")


def _named_sources(path: Path) -> dict[str, _Source]:
    sources = _zipped_sources(path) if path.suffix.lower() == ".zip" else []
    return _by_name(sources or _sources(str(path), PurePosixPath(path.name)))


def _choose_source(path: Path, name: str | None) -> _Source:
    by_name = _named_sources(path)
    if name in by_name:
        return by_name[name]
    if len(by_name) > 1:
        by_name = {own: source for own, source in by_name.items() if _has_polygons(source)}
    if not by_name:
        raise InputError(f"{path} has no polygons. Buffer points or lines first.")
    if name or len(by_name) > 1:
        raise InputError(f"Choose one of {path}'s layers of shapes with --layer: {', '.join(by_name)}.")
    return next(iter(by_name.values()))


def _sources(address: str, file: PurePosixPath) -> list[_Source]:
    import pyogrio

    return [_Source(address, file, layer, kind) for layer, kind in pyogrio.list_layers(address) if kind]


def _zipped_sources(path: Path) -> list[_Source]:
    """Those at any depth. GDAL itself looks only at the top of a zip."""
    root = f"/vsizip/{{{path.absolute()}}}/"
    sources, failures = [], {}
    for file in _zip_members(path, root):
        # macOS adds a hidden file with the same extension for each real one.
        if file.suffix.lower() not in _ZIPPED or "__MACOSX" in file.parts or file.name.startswith("."):
            continue
        try:
            sources += _sources(f"{root}{file}", file)
        except RuntimeError as error:
            # Most JSON files hold no features.
            if file.suffix.lower() != ".json":
                failures[file] = error
    for file, failure in failures.items():
        if not sources:
            raise _unreadable(path / file, failure) from failure
        _log.warning("Left out: %s", _unreadable(path / file, failure))
    return sources


def _zip_members(path: Path, root: str) -> list[PurePosixPath]:
    """Its files and folders, named as GDAL names them. Python decodes some names differently."""
    import pyogrio

    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        # GDAL takes a zip of one file for that file, and can't list it.
        if sum(not name.endswith("/") for name in names) > 1:
            names = [address.removeprefix(root) for address in pyogrio.vsi_listtree(root)]
    except (zipfile.BadZipFile, OSError) as error:
        raise InputError(f"{path} can't be read as a zip ({first_line(error)}). Download or pack it again.") from error
    return sorted(map(PurePosixPath, names))


def _by_name(sources: list[_Source]) -> dict[str, _Source]:
    """Layers that share a name are told apart by their files, as `2023/fields.shp` or `old.gpkg/fields`."""
    layers = Counter(source.layer for source in sources)
    files = Counter(source.file for source in sources)
    named = {}
    for source in sources:
        if layers[source.layer] == 1:
            named[source.layer] = source
        elif files[source.file] == 1:
            named[str(source.file)] = source
        else:
            named[f"{source.file}/{source.layer}"] = source
    return named


def _has_polygons(source: _Source) -> bool:
    if "Point" in source.kind or "LineString" in source.kind:
        return False
    if "Polygon" in source.kind:
        return True
    # Some layers, such as KML's folders, don't say what they hold.
    try:
        return bool(shapely.is_geometry(polygons_of(_read_source(source).shapes)).any())
    except NotImplementedError:  # curved outlines, which are reported if this layer is chosen
        return True


def _read_source(source: _Source) -> Layer:
    import pyogrio

    about, table = pyogrio.read_arrow(source.address, layer=source.layer, return_fids=True)
    column = about["geometry_name"] or "wkb_geometry"
    suffix = source.file.suffix.lower()
    attributes = _with_own_ids(table.drop_columns(column).replace_schema_metadata(), suffix)
    if suffix in (".kml", ".kmz"):
        attributes = _without_kml_defaults(attributes)
    attributes.validate(full=True)
    return Layer(attributes, _from_wkb(table[column]), about["crs"] and pyproj.CRS(about["crs"]))


def _with_own_ids(table: pa.Table, suffix: str) -> pa.Table:
    """The first column, GDAL's ids, stays only if the file stores them. Other data is often joined by such a key."""
    key, *others = table.column_names
    key = "id" if key == "OGC_FID" else key
    ids = table.column(0).to_numpy()
    are_stored = suffix == ".gpkg" or ("json" in suffix and (ids != np.arange(len(ids))).any())
    if are_stored and key not in others:
        return table.rename_columns([key, *others])
    return table.remove_column(0)


def _without_kml_defaults(table: pa.Table) -> pa.Table:
    for name, default in _KML_DEFAULTS.items():
        if table.column_names.count(name) == 1 and set(table[name].unique().to_pylist()) <= {default}:
            table = table.drop_columns(name)
    return table


def _read_parquet(path: Path) -> Layer:
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(path)
    table.validate(full=True)
    if b"geo" not in (table.schema.metadata or {}):
        raise InputError(f"{path} is Parquet without GeoParquet's metadata. Save it as GeoParquet or a GeoPackage.")
    about = json.loads(table.schema.metadata[b"geo"])
    column = about["primary_column"]
    details = about["columns"][column]
    encoding = details.get("encoding", "WKB").upper()
    shapes = _from_wkb(table[column]) if encoding == "WKB" else _from_geoarrow(table[column], encoding)
    # The column of bounding boxes is the file's index, not an attribute.
    boxes = {place[0] for place in details.get("covering", {}).get("bbox", {}).values() if len(place) > 1}
    crs = details.get("crs", "OGC:CRS84")
    return Layer(table.drop_columns([column, *boxes]).replace_schema_metadata(), shapes, crs and pyproj.CRS(crs))


def _from_wkb(column: pa.ChunkedArray) -> Shapes:
    """Rings that aren't closed, which are common in KML, are closed."""
    return np.asarray(shapely.from_wkb(column.to_numpy(), on_invalid="fix"))


def _from_geoarrow(column: pa.ChunkedArray, encoding: str) -> Shapes:
    """GeoArrow nests lists, such as polygons of rings of points. Shapely takes the points and the lists' offsets."""
    values = column.combine_chunks()
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    is_missing = values.is_null().to_numpy(zero_copy_only=False)
    offsets: list[np.ndarray] = []
    while pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        lengths = values.value_lengths().fill_null(0).to_numpy()
        offsets.insert(0, np.concatenate([[0], lengths.cumsum()]))
        values = values.flatten()
    if pa.types.is_struct(values.type):
        axes = [values.field(axis) for axis in "xyz" if values.type.get_field_index(axis) >= 0]
        points = np.column_stack([axis.to_numpy(zero_copy_only=False) for axis in axes])
    elif pa.types.is_fixed_size_list(values.type):
        points = values.flatten().to_numpy().reshape(-1, values.type.list_size)[:, :3]
    else:
        raise ValueError(f"its geometry is not the {encoding} that its metadata names")
    shapes = shapely.from_ragged_array(shapely.GeometryType[encoding], points, tuple(offsets) or None)
    shapes[is_missing] = None
    return np.asarray(shapes)
