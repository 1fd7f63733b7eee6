"""A map as polygons: GeoJSON, GeoPackage or GeoParquet."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from ...core.outputs import output_path
from ...core.threads import without_warnings
from ...imagery.rasters import Raster
from ..areas import Tiles
from ..ground import Shapes, is_on_earth, reproject, to_map
from ..layers import Layer
from ..parcels import Parcels
from ..tile_shapes import tile_shapes
from .legend import MAP, MAP_MARK, is_map

Batch = tuple[dict[str, Any], Shapes]


def write_tiles(
    path: Path, tiles: Tiles, answers: NDArray[Any], labels: Sequence[str], tags: Mapping[str, str]
) -> None:
    with Raster(tiles.scenes[0]) as first:
        crs = _file_crs(path, first.crs, first)
    # The edge of an area or of a mosaic's data can cut a tile into pieces.
    is_cut = len(tiles.scenes) > len(tiles.mosaics) or tiles.grids[0].area is not None
    kind = "MultiPolygon" if is_cut else "Polygon"
    has_several = len(tiles.scenes) > 1

    def batches() -> Iterator[Batch]:
        for run in tile_shapes(tiles, answers, cut=True):
            row, column = run.places
            fields = _answer_fields(run.answers, labels) | {"row": pa.array(row), "col": pa.array(column)}
            if has_several:
                fields["raster"] = pa.array([run.raster.name] * len(row), pa.string())
            shapes = to_map(run.raster, run.shapes)
            if kind == "MultiPolygon" and len(shapes):
                pieces, owners = shapely.get_parts(shapes, return_index=True)
                shapes = shapely.multipolygons(pieces, indices=owners)
            yield fields, shapely.orient_polygons(reproject(shapes, run.raster.crs, crs) if crs else shapes)

    _write(path, batches(), crs, kind, tags)


def write_parcels(
    path: Path, layer: Layer, parcels: Parcels, answers: NDArray[Any], labels: Sequence[str], tags: Mapping[str, str]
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
    for name, values in [*own, *_answer_fields(every, labels).items(), ("coverage", pa.array(coverage))]:
        while name.lower() in ("geometry", "geom", *map(str.lower, fields)):
            name = f"rskg_{name}"
        fields[name] = values.cast(pa.string()) if pa.types.is_null(values.type) else values
    with Raster(parcels.scenes[0]) as first:
        crs = _file_crs(path, layer.crs, first)
    kinds = {shape.geom_type + " Z" * shape.has_z for shape in layer.shapes if shape}
    shapes = reproject(layer.shapes, layer.crs, crs) if crs else layer.shapes
    _write(path, [(fields, shapes)], crs, kinds.pop() if len(kinds) == 1 else "Unknown", tags)


def is_vector_map(path: Path) -> bool:
    """Raises for a GeoPackage that holds other layers, to name them."""
    if path.suffix.lower() != ".gpkg":
        return is_map(path)
    tables, maps = set(), set()
    address = f"{path.resolve().as_uri()}?immutable=1"
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(address, uri=True)) as database:
        tables = {name for (name,) in database.execute("SELECT table_name FROM gpkg_contents")}
        marked = (
            "SELECT table_name FROM gpkg_metadata_reference "
            "JOIN gpkg_metadata ON id = md_file_id WHERE instr(metadata, ?)"
        )
        maps = {name for (name,) in database.execute(marked, (MAP_MARK,))}
    if others := tables - maps:
        raise InputError(
            f"{path} holds other data ({', '.join(sorted(others))}), which would be lost. "
            "Choose another name, or replace it with --force (force=True in Python)."
        )
    return bool(maps)


def _answer_fields(answers: NDArray[Any], labels: Sequence[str]) -> dict[str, Any]:
    is_empty = answers["label"] < 0
    names = pa.array(labels, pa.string()).take(pa.array(np.ascontiguousarray(answers["label"]), mask=is_empty))
    score, none = (pa.array(answers[name].astype(float).round(4), mask=is_empty) for name in ("score", "none"))
    return {"label": names, "score": score, "none_score": none}


def _file_crs(path: Path, own: Any, raster: Raster) -> Any:
    """GeoJSON is in longitude and latitude, where there are any."""
    if path.suffix.lower() in (".geojson", ".json"):
        return pyproj.CRS(4326) if is_on_earth(raster) else None
    return own and pyproj.CRS(own)


def _write(path: Path, batches: Iterable[Batch], crs: Any, kind: str, tags: Mapping[str, str]) -> None:
    import pyarrow.parquet
    import pyogrio

    rest = (
        pa.record_batch(fields | {"geometry": pa.array(shapely.to_wkb(shapes, flavor="iso"), pa.binary())})
        for fields, shapes in batches
    )
    first = next(rest)
    with output_path(path, MAP, is_vector_map) as draft, without_warnings():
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
        except RuntimeError as error:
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
