"""Which files a map is written to, by their extensions."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.outputs import Recogniser, check_output
from ..areas import Areas, Tiles
from ..inputs import Plan
from .geotiff import confidence_path, is_legend, legend_path, write_geotiff
from .legend import AREAS, CONFIDENCE, LEGEND, MAP, MAP_MARK, is_map
from .pictures import write_overlay
from .summary import ClassArea, is_table_of_areas, write_areas
from .vector_files import is_vector_map, write_parcels, write_tiles

_VECTORS = (".geojson", ".json", ".gpkg", ".parquet", ".geoparquet")
_PICTURES = (".tif", ".tiff", ".png")


def check_outputs(paths: Sequence[Path], plan: Plan) -> None:
    """Before the long work starts."""
    allowed = (*_VECTORS, *(() if plan.layer else _PICTURES), ".csv")
    kinds: dict[Path, str] = {}
    for path in paths:
        if path.suffix.lower() not in allowed or path.is_dir():
            raise InputError(f"Can't write {path}: it must be a file that ends in one of {', '.join(allowed)}.")
        if any("\ud800" <= character <= "\udfff" for character in str(path.absolute())):
            raise InputError(f"Can't write {path}: GDAL needs a path that is valid UTF-8.")
        if path.suffix.lower() == ".gpkg" and path.exists() and path.with_name(f"{path.name}-wal").exists():
            raise InputError(f"{path} is open in another program, such as QGIS. Close it there, and run this again.")
        for file, kind, recognise in _files(path, plan.areas):
            check_output(file, kind, recognise)
            if kinds.setdefault(file.resolve(), kind) != kind:
                raise InputError(f"{file} would be both a map and its confidence. Choose another name.")


def _files(path: Path, areas: Areas) -> Iterator[tuple[Path, str, Recogniser | None]]:
    """All that is written for one output, each with its kind and the way to recognise it."""
    if path.suffix.lower() == ".csv":
        yield path, AREAS, is_table_of_areas
    elif path.suffix.lower() in _VECTORS:
        yield path, MAP, is_vector_map
    elif isinstance(areas, Tiles):
        for own in own_paths(path, areas):
            yield own, MAP, is_map
            if path.suffix.lower() != ".png":
                yield confidence_path(own), CONFIDENCE, None
                yield legend_path(own), LEGEND, is_legend


def write_outputs(
    paths: Sequence[Path],
    plan: Plan,
    answers: NDArray[Any],
    labels: Sequence[str],
    classes: Sequence[ClassArea],
    method: str,
) -> list[Path]:
    written, areas = [], plan.areas
    tags = {MAP_MARK: method, "rendering": "; ".join(dict.fromkeys(plan.renderings.values()))}
    for path in paths:
        check_outputs([path], plan)  # again: it may have been made or opened since
        if path.suffix.lower() == ".csv":
            write_areas(path, classes)
        elif not isinstance(areas, Tiles):
            assert plan.layer is not None
            write_parcels(path, plan.layer, areas, answers, labels, tags)
        elif path.suffix.lower() in _VECTORS:
            write_tiles(path, areas, answers, labels, tags)
        else:
            each = own_paths(path, areas)
            for own, mosaic, grid, start in zip(each, areas.mosaics, areas.grids, areas.starts, strict=False):
                with mosaic.open() as raster:
                    part = answers[start : start + len(grid)]
                    if path.suffix.lower() == ".png":
                        write_overlay(own, raster, grid, part, labels)
                    else:
                        rendering = "; ".join(dict.fromkeys(plan.renderings[scene.name] for scene in mosaic.scenes))
                        write_geotiff(own, raster, grid, part, labels, tags | {"rendering": rendering})
        written += [file for file, kind, _ in _files(path, areas) if kind != LEGEND]
    return written


def own_paths(path: Path, tiles: Tiles) -> list[Path]:
    """Of several mosaics, each gets a file: map.tif becomes map_north.tif and map_south.tif."""
    stems = [Path(mosaic.name.partition("?")[0].replace("*", "")).stem for mosaic in tiles.mosaics]
    if len(set(map(str.casefold, stems))) < len(stems):
        stems = [f"{number}_{stem}" for number, stem in enumerate(stems, 1)]
    return [path.with_stem(f"{path.stem}_{stem}") for stem in stems] if len(stems) > 1 else [path]
