"""Which files a map is written to, by their extensions."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ..core.errors import InputError
from ..core.files import clear_drafts
from .areas import Areas, Tiles
from .geotiff import write_geotiff
from .inputs import Plan
from .legend import MAP_MARK
from .pictures import write_overlay
from .summary import ClassArea, write_areas
from .vector_files import write_parcels, write_tiles

_VECTORS = (".geojson", ".json", ".gpkg", ".parquet", ".geoparquet")
_PICTURES = (".tif", ".tiff", ".png")


def check_outputs(paths: Sequence[Path], plan: Plan, polygons: str | os.PathLike[str] | None) -> None:
    """Before the long work starts."""
    allowed = (*_VECTORS, *(() if polygons else _PICTURES), ".csv")
    for path in paths:
        if path.suffix.lower() not in allowed or path.is_dir():
            raise InputError(f"Can't write {path}: it must be a file that ends in one of {', '.join(allowed)}.")
        if any("\ud800" <= character <= "\udfff" for character in str(path.absolute())):
            raise InputError(f"Can't write {path}: GDAL needs a path that is valid UTF-8.")
        is_one_each = isinstance(plan.areas, Tiles) and path.suffix.lower() in _PICTURES
        own = own_paths(path, plan.areas) if is_one_each else [path]
        check_not_inputs(own, [*plan.files, Path(polygons)] if polygons else plan.files)
        _check_geopackage(path)


def check_not_inputs(paths: Sequence[Path], inputs: Sequence[Path]) -> None:
    read = {path.resolve() for path in inputs}
    if clash := [path for path in paths if path.resolve() in read]:
        raise InputError(f"{clash[0]} is one of the files to map. Write the map somewhere else.")


def write_outputs(
    paths: Sequence[Path],
    plan: Plan,
    answers: NDArray[Any],
    labels: Sequence[str],
    classes: Sequence[ClassArea],
    method: str,
) -> list[Path]:
    written, areas = [], plan.areas
    for path in paths:
        _check_geopackage(path)  # again: it may have been opened since
        clear_drafts([path])
        tags = {MAP_MARK: method, "rendering": "; ".join(dict.fromkeys(plan.renderings.values()))}
        if path.suffix.lower() == ".csv":
            write_areas(path, classes)
        elif not isinstance(areas, Tiles):
            assert plan.layer is not None
            write_parcels(path, plan.layer, areas, answers, labels, tags)
        elif path.suffix.lower() in _VECTORS:
            write_tiles(path, areas, answers, labels, tags)
        else:
            each = own_paths(path, areas)
            clear_drafts([*each, *(own.with_name(f"{own.name}.aux.xml") for own in each)])
            for own, sheet, grid, start in zip(each, areas.sheets, areas.grids, areas.starts, strict=False):
                with sheet.open() as raster:
                    part = answers[start : start + len(grid)]
                    if path.suffix.lower() == ".png":
                        write_overlay(own, raster, grid, part, labels)
                    else:
                        write_geotiff(own, raster, grid, part, labels, tags | {"rendering": raster.rendering})
                written.append(own)
            continue
        written.append(path)
    return written


def own_paths(path: Path, tiles: Areas) -> list[Path]:
    """Of several rasters, each gets a file: map.tif becomes map_north.tif and map_south.tif."""
    stems = [Path(sheet.scene.name.partition("?")[0].replace("*", "")).stem for sheet in tiles.sheets]
    if len(set(map(str.casefold, stems))) < len(stems):
        stems = [f"{number}_{stem}" for number, stem in enumerate(stems, 1)]
    return [path.with_stem(f"{path.stem}_{stem}") for stem in stems] if len(stems) > 1 else [path]


def _check_geopackage(path: Path) -> None:
    if path.suffix.lower() != ".gpkg" or not path.exists():
        return
    if path.with_name(f"{path.name}-wal").exists():
        raise InputError(f"{path} is open in another program, such as QGIS. Close it there, and run this again.")
    address = f"{path.resolve().as_uri()}?immutable=1"
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(address, uri=True)) as database:
        tables = {name for (name,) in database.execute("SELECT table_name FROM gpkg_contents")}
        with suppress(sqlite3.OperationalError):
            marked = (
                "SELECT table_name FROM gpkg_metadata_reference "
                "JOIN gpkg_metadata ON id = md_file_id WHERE instr(metadata, ?)"
            )
            tables -= {name for (name,) in database.execute(marked, (MAP_MARK,))}
        if tables:
            raise InputError(
                f"{path} holds other data ({', '.join(sorted(tables))}), which would be lost. Choose another file."
            )
