"""Hits as files, and a whole index as GeoParquet."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core import limits
from ..core.errors import InputError
from ..core.files import FilePath
from ..core.outputs import check_output, has_mark, mark, protecting, write_output
from ..core.tables import delimited_text
from .index import Index
from .results import HITS, SHEET, VECTORS, Hit

_TABLES = {".csv": ",", ".tsv": "\t"}
_LAYERS = (".geojson", ".json", ".gpkg", ".parquet", ".geoparquet")
_PICTURES = (".png", ".jpg", ".jpeg")
_WINDOW = ("left", "top", "width", "height")
_TYPES = {"rank": "int32", "image": "string", "score": "double", "fits": "bool", "id": "string"}
_TYPES |= dict.fromkeys(("longitude", "latitude"), "double") | dict.fromkeys(_WINDOW, "int64")


def check_hit_files(paths: Iterable[Path], count: int) -> None:
    """Raise if one of them may not be written."""
    for path in paths:
        if (suffix := path.suffix.lower()) not in (*_TABLES, *_LAYERS, *_PICTURES):
            raise InputError(f"Can't write hits to {path}. End its name in .csv, .geojson, .gpkg, .parquet or .png.")
        if suffix in _PICTURES:
            limits.check_limit(count, limits.PICTURED_HITS, "hits on a contact sheet")
        check_output(path, SHEET if suffix in _PICTURES else HITS, _is_layer_of_hits if suffix == ".gpkg" else None)


def write_hits(index: Index, hits: Sequence[Hit], out: FilePath | Iterable[FilePath], *, force: bool = False) -> None:
    """Save hits as a table, as footprints, or as a contact sheet.

    Args:
        index, hits: An index, and some hits from it.
        out: One or more files: .csv, .tsv, .geojson, .gpkg, .parquet, .png or .jpg.
        force: Let an output replace a file that is not an earlier one of its kind.

    Example:
        >>> build_index("scene.tif", "my-index")
        >>> index = Index("my-index")
        >>> write_hits(index, index.search("harbor").hits, ["hits.gpkg", "hits.png"])
    """
    paths = [Path(path) for path in ([out] if isinstance(out, str | os.PathLike) else out)]
    rows = [
        (n, hit.image, hit.score, hit.fits, hit.id, hit.longitude, hit.latitude, *(hit.window or [None] * 4))
        for n, hit in enumerate(hits, 1)
    ]
    with protecting(*(hit.image for hit in hits), force=force):
        check_hit_files(paths, len(hits))
        for path in paths:
            if (suffix := path.suffix.lower()) in _TABLES:
                cells = [list(_TYPES), *(["" if cell is None else str(cell) for cell in row] for row in rows)]
                write_output(path, HITS, delimited_text(cells, _TABLES[suffix]).encode("utf-8-sig"))
            elif suffix in _PICTURES:
                from .pictures import write_sheet

                write_sheet(path, index, hits)
            else:
                import pyarrow as pa

                fields = {name: pa.array([r[n] for r in rows], kind) for n, (name, kind) in enumerate(_TYPES.items())}
                corners = np.array([hit.footprint or np.full((4, 2), np.nan) for hit in hits])
                _write_footprints(path, [(fields, corners)], HITS)


def export_index(index: Index, out: FilePath, *, force: bool = False) -> None:
    """Save every vector as GeoParquet, with its image, window and footprint.

    Args:
        index: What to export.
        out: A .parquet file.
        force: Let it replace a file that is not an earlier export.

    Example:
        >>> build_index("scene.tif", "my-index")
        >>> export_index(Index("my-index"), "vectors.parquet")
    """
    import pyarrow as pa

    from .store import VECTOR, column

    if not Path(out).suffix.lower().endswith("parquet"):
        raise InputError(f"An index is exported as GeoParquet, so {out} must end in .parquet.")
    snapshot = index.snapshot()

    def batches() -> Iterator[tuple[dict[str, Any], NDArray[Any]]]:
        for batch in snapshot.table.batches(["id", "image", "window", "corners", "pixel_metres", VECTOR]):
            windows, vectors = column(batch, "window"), snapshot.vectors_in(batch)
            fields = {"id": pa.array([f"hit:{n}" for n in batch["id"].to_pylist()]), "image": batch["image"]}
            fields |= {name: pa.array(windows[:, n], mask=windows[:, 2] == 0) for n, name in enumerate(_WINDOW)}
            fields["pixel_metres"] = pa.array(column(batch, "pixel_metres"), from_pandas=True)
            fields["embedding"] = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            yield fields, column(batch, "corners")

    with protecting(force=force):
        check_output(Path(out), VECTORS)
        _write_footprints(Path(out), batches(), VECTORS, rskg_encoder=snapshot.manifest.encoder.source)


def _write_footprints(
    path: Path, batches: Iterable[tuple[dict[str, Any], NDArray[Any]]], kind: str, **tags: str
) -> None:
    """An image that isn't placed on the Earth has no geometry."""
    import pyproj
    import shapely

    from ..mapping.outputs.vector_files import write_features

    def shapes(corners: NDArray[Any]) -> NDArray[Any]:
        rings = corners.reshape(-1, 4, 2)
        polygons, is_placed = np.full(len(rings), None), np.isfinite(rings).all(axis=(1, 2))
        polygons[is_placed] = shapely.orient_polygons(shapely.polygons(rings[is_placed]))
        return polygons

    features = ((fields, shapes(corners)) for fields, corners in batches)
    recognise = _is_layer_of_hits if path.suffix.lower() == ".gpkg" else lambda old: has_mark(old, kind)
    tags["rskg_output"] = mark(kind)
    write_features(path, features, pyproj.CRS(4326), "Polygon", tags, output=(kind, recognise))


def _is_layer_of_hits(path: Path) -> bool:
    from ..mapping.outputs.vector_files import has_only_marked_layers

    return has_only_marked_layers(path, mark(HITS))
