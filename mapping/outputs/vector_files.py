"""A map as polygons: GeoJSON, GeoPackage or GeoParquet."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyproj
import shapely
from numpy.typing import NDArray

from ...core.errors import InputError, first_line
from ...core.outputs import Recogniser, output_path
from ...core.threads import without_warnings
from ...imagery.rasters import Raster
from ..areas import Tiles
from ..ground import Shapes, is_on_earth, reproject, to_map
from ..layers import Layer
from ..parcels import Parcels
from ..tile_shapes import tile_shapes
from .class_raster import ClassRaster
from .key import MapClass, MapKey
from .marks import MAP, MAP_MARK, is_map
from .pixel_areas import PixelAreas
from .qgis_style import COUNT_OTHER_STYLES, STYLES_TABLE, add_style

Batch = tuple[dict[str, Any], Shapes]

# In pixels. A straight edge bends in another coordinate system, and a long one would part from its neighbours.
_LONGEST_EDGE = 32


def write_regions(
    path: Path, tiles: Tiles, sources: Sequence[ClassRaster], key: MapKey, tags: Mapping[str, str]
) -> None:
    """A polygon for each connected region of a class."""
    from .regions import dissolve  # loads SciPy

    with Raster(tiles.scenes[0]) as first:
        crs = _file_crs(path, first.crs, first)
    found: set[int] = set()

    def batches() -> Iterator[Batch]:
        for mosaic, grid, source in zip(tiles.mosaics, tiles.grids, sources, strict=True):
            with mosaic.open() as raster:
                is_moved = bool(crs) and not crs.equals(raster.crs, ignore_axis_order=True)
                for regions in dissolve(source, grid.extent, PixelAreas(raster, grid.extent)):
                    found.update(np.unique(regions.classes).tolist())
                    fields = _class_fields(key, regions.classes)
                    fields["square_metres"] = pa.array(regions.square_metres, from_pandas=True)
                    fields["confidence"] = pa.array((regions.mean_percents / 100).round(3))
                    if len(tiles.scenes) > 1:
                        fields["raster"] = pa.array([raster.name] * len(regions.classes), pa.string())
                    if is_moved:
                        shapes = to_map(raster, shapely.segmentize(regions.shapes, _LONGEST_EDGE))
                        shapes = reproject(shapes, raster.crs, crs)
                    else:
                        shapes = to_map(raster, regions.shapes)
                    yield fields, shapely.orient_polygons(shapes)

    write_features(path, batches(), crs, "Polygon", tags, lambda: [key.with_unknown[n] for n in sorted(found)])


def write_tiles(path: Path, tiles: Tiles, answers: NDArray[Any], key: MapKey, tags: Mapping[str, str]) -> None:
    with Raster(tiles.scenes[0]) as first:
        crs = _file_crs(path, first.crs, first)
    # The edge of an area or of a mosaic's data can cut a tile into pieces.
    is_cut = len(tiles.scenes) > len(tiles.mosaics) or tiles.grids[0].area is not None
    kind = "MultiPolygon" if is_cut else "Polygon"
    has_several = len(tiles.scenes) > 1

    def batches() -> Iterator[Batch]:
        for run in tile_shapes(tiles, answers, cut=True):
            row, column = run.places
            fields = _answer_fields(run.answers, key) | {"row": pa.array(row), "col": pa.array(column)}
            if has_several:
                fields["raster"] = pa.array([run.raster.name] * len(row), pa.string())
            shapes = to_map(run.raster, run.shapes)
            if kind == "MultiPolygon" and len(shapes):
                pieces, owners = shapely.get_parts(shapes, return_index=True)
                shapes = shapely.multipolygons(pieces, indices=owners)
            yield fields, shapely.orient_polygons(reproject(shapes, run.raster.crs, crs) if crs else shapes)

    write_features(path, batches(), crs, kind, tags)


def write_parcels(
    path: Path, layer: Layer, parcels: Parcels, answers: NDArray[Any], key: MapKey, tags: Mapping[str, str]
) -> None:
    """Every feature, in its order and with its attributes. One that has no data under it has no label."""
    every = np.zeros(len(layer.shapes), answers.dtype)
    every["label"], every[parcels.rows] = -1, answers
    coverage = np.zeros(len(every))
    coverage[parcels.rows] = (parcels.shares * answers["valid"]).round(3)
    own = [
        (name, column.combine_chunks())
        for name, column in zip(layer.attributes.column_names, layer.attributes.columns, strict=True)
    ]
    fields: dict[str, Any] = {}
    for name, values in [*own, *_answer_fields(every, key).items(), ("coverage", pa.array(coverage))]:
        while name.lower() in ("geometry", "geom", *map(str.lower, fields)):
            name = f"rskg_{name}"
        fields[name] = values.cast(pa.string()) if pa.types.is_null(values.type) else values
    with Raster(parcels.scenes[0]) as first:
        crs = _file_crs(path, layer.crs, first)
    kinds = {shape.geom_type + " Z" * shape.has_z for shape in layer.shapes if shape}
    shapes = reproject(layer.shapes, layer.crs, crs) if crs else layer.shapes
    write_features(path, [(fields, shapes)], crs, kinds.pop() if len(kinds) == 1 else "Unknown", tags)


def is_vector_map(path: Path) -> bool:
    return has_only_marked_layers(path, MAP_MARK) if path.suffix.lower() == ".gpkg" else is_map(path)


def has_only_marked_layers(path: Path, mark: str) -> bool:
    """Raises for a GeoPackage that holds other layers, to name them."""
    tables, maps = set(), set()
    address = f"{path.resolve().as_uri()}?immutable=1"
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(address, uri=True)) as database:
        tables = {name for (name,) in database.execute("SELECT table_name FROM gpkg_contents")}
        marked = (
            "SELECT table_name FROM gpkg_metadata_reference "
            "JOIN gpkg_metadata ON id = md_file_id WHERE instr(metadata, ?)"
        )
        maps = {name for (name,) in database.execute(marked, (mark,))}
        if STYLES_TABLE in tables and not database.execute(COUNT_OTHER_STYLES).fetchone()[0]:
            tables.remove(STYLES_TABLE)
    if others := tables - maps:
        raise InputError(
            f"{path} holds other data ({', '.join(sorted(others))}), which would be lost. "
            "Choose another name, or replace it with --force (force=True in Python)."
        )
    return bool(maps)


def _answer_fields(answers: NDArray[Any], key: MapKey) -> dict[str, Any]:
    is_empty = answers["label"] < 0
    fields = _class_fields(key, np.ascontiguousarray(answers["label"]))
    if not key.is_from_legend:
        del fields["code"], fields["parent"]
    score, none = (pa.array(answers[name].astype(float).round(4), mask=is_empty) for name in ("score", "none"))
    return fields | {"score": score, "none_score": none}


def _class_fields(key: MapKey, classes: NDArray[Any]) -> dict[str, Any]:
    positions = pa.array(classes, mask=classes < 0)
    return {
        name: pa.array([getattr(c, name) for c in key.with_unknown], kind).take(positions)
        for name, kind in (("label", pa.string()), ("code", pa.int32()), ("parent", pa.string()))
    }


def _file_crs(path: Path, own: Any, raster: Raster) -> Any:
    """GeoJSON is in longitude and latitude, where there are any."""
    if path.suffix.lower() in (".geojson", ".json"):
        return pyproj.CRS(4326) if is_on_earth(raster) else None
    return own and pyproj.CRS(own)


def write_features(
    path: Path,
    batches: Iterable[Batch],
    crs: Any,
    kind: str,
    tags: Mapping[str, str],
    styled: Callable[[], list[MapClass]] | None = None,
    *,
    output: tuple[str, Recogniser] = (MAP, is_vector_map),
) -> None:
    """`styled` gives the classes for a GeoPackage's style, once the batches have been read. `output` is the file's
    kind, with what knows an earlier one."""
    import pyarrow.parquet
    import pyogrio

    rest = (
        pa.record_batch(fields | {"geometry": pa.array(shapely.to_wkb(shapes, flavor="iso"), pa.binary())})
        for fields, shapes in batches
    )
    first = next(rest)
    with output_path(path, *output) as draft, without_warnings():
        if path.suffix.lower().endswith("parquet"):
            column = {
                "encoding": "WKB",
                "geometry_types": [kind] * (kind != "Unknown"),
                "crs": crs.to_json_dict() if crs else None,
            }
            about = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
            with pyarrow.parquet.ParquetWriter(
                draft, first.schema.with_metadata({"geo": json.dumps(about), **tags})
            ) as file:
                for batch in chain([first], rest):
                    file.write_batch(batch)
            return
        # A field called fid becomes the key, which only whole numbers that differ can be.
        keys = [first[name] for name in first.schema.names if name.lower() == "fid"]
        is_key = all(pa.types.is_integer(k.type) and not k.null_count and len(k.unique()) == len(k) for k in keys)
        options = {
            "driver": "GPKG",
            "dataset_options": {"VERSION": "1.2"},  # an older QGIS warns of a later one
            "layer_metadata": dict(tags),
            "layer_options": {"FID": "fid" if is_key else "rskg_fid"},
        }
        if path.suffix.lower() != ".gpkg":
            members = {"FOREIGN_MEMBERS_COLLECTION": json.dumps(dict(tags)), "COORDINATE_PRECISION": "9"}
            options = {"driver": "GeoJSON", "layer_options": members | ({"RFC7946": "YES"} if crs else {})}
        reader = pa.RecordBatchReader.from_batches(first.schema, chain([first], rest))
        try:
            pyogrio.write_arrow(
                reader,
                draft,
                geometry_name="geometry",
                geometry_type=kind,
                crs=crs.to_wkt() if crs else None,
                **options,
            )
            is_whole = _is_whole(draft)
            if is_whole and styled and options["driver"] == "GPKG":
                add_style(draft, styled())
        except (RuntimeError, sqlite3.Error) as error:
            raise InputError(f"Can't write {path} ({first_line(error)[:200]}). Is the disk full?") from error
        if not is_whole:
            raise InputError(f"Can't write {path} to its end. Is the disk full?")


def _is_whole(path: Path) -> bool:
    """GDAL doesn't report a write that fails as it closes a file, so this looks for what it writes last."""
    import pyogrio

    if path.suffix.lower() == ".gpkg":
        return bool(pyogrio.read_info(path)["capabilities"]["fast_spatial_filter"])
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 8))
        return file.read().split()[-2:] == [b"]", b"}"]
