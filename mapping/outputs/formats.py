"""Which files a map is written to, by their extensions."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.outputs import Recogniser, check_output
from ...imagery.rasters import Raster
from ...imagery.scenes import Scene
from ..areas import Areas, Tiles
from ..ground import Shapes
from ..inputs import Plan
from .class_raster import ClassRaster, PaintedTiles
from .geotiff import confidence_path, is_legend, legend_path, write_geotiff
from .key import MapKey
from .map_sheet import write_sheet
from .marks import AREAS, CONFIDENCE, LEGEND, MAP, MAP_MARK, is_map
from .summary import ClassArea, Tally, is_table_of_areas, summarise, tally_answers, tally_pixels, write_areas
from .vector_files import is_vector_map, write_parcels, write_regions, write_tiles

_VECTORS = (".geojson", ".json", ".gpkg", ".parquet", ".geoparquet")
_PICTURES = (".tif", ".tiff", ".png")


class Written(NamedTuple):
    """Each is the field of `MapResult` that has its name."""

    classes: list[ClassArea]
    parents: list[ClassArea]
    files: list[str]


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


def write_pixel_map(
    paths: Sequence[Path],
    plan: Plan,
    sources: Sequence[ClassRaster],
    key: MapKey,
    method: str,
    examples: Sequence[Shapes | None] | None = None,
) -> Written:
    """`sources` and `examples` have an item for each mosaic. Examples are shapely geometries in its pixels."""
    tiles, tallies = plan.areas, []
    assert isinstance(tiles, Tiles)
    for mosaic, grid, source in zip(tiles.mosaics, tiles.grids, sources, strict=True):
        with mosaic.open() as raster:
            tallies.append(tally_pixels(raster, grid.extent, source, key))
    write_polygons = partial(write_regions, tiles=tiles, sources=sources, key=key)
    return _write(paths, plan, key, method, tallies, write_polygons, lambda n, _: sources[n], examples)


def write_tile_map(paths: Sequence[Path], plan: Plan, answers: NDArray[Any], key: MapKey, method: str) -> Written:
    """For parcels too. `answers` are a journal's rows."""
    tiles = plan.areas
    if not isinstance(tiles, Tiles):
        assert plan.layer is not None
        write_polygons = partial(write_parcels, layer=plan.layer, parcels=tiles, answers=answers, key=key)
        return _write(paths, plan, key, method, [tally_answers(tiles, answers, key)], write_polygons)
    parts = np.split(answers, tiles.starts[1:-1])
    tallies = [
        tally_answers(Tiles([mosaic], [grid]), part, key)
        for mosaic, grid, part in zip(tiles.mosaics, tiles.grids, parts, strict=True)
    ]
    write_polygons = partial(write_tiles, tiles=tiles, answers=answers, key=key)

    def painted(position: int, raster: Raster) -> ClassRaster:
        return PaintedTiles(raster, tiles.grids[position], parts[position])

    return _write(paths, plan, key, method, tallies, write_polygons, painted)


def _write(
    paths: Sequence[Path],
    plan: Plan,
    key: MapKey,
    method: str,
    tallies: Sequence[Tally],
    write_polygons: Callable[..., None],
    source_of: Callable[[int, Raster], ClassRaster] | None = None,
    examples: Sequence[Shapes | None] | None = None,
) -> Written:
    """`source_of` takes a mosaic's position and its open raster."""
    files, tiles, summary = [], plan.areas, summarise(np.sum(tallies, axis=0), key)

    def tags(scenes: Sequence[Scene]) -> dict[str, str]:
        return {MAP_MARK: method, "rendering": "; ".join(dict.fromkeys(plan.renderings[s.name] for s in scenes))}

    for path in paths:
        check_outputs([path], plan)  # again: it may have been made or opened since
        if path.suffix.lower() == ".csv":
            write_areas(path, summary)
        elif path.suffix.lower() in _VECTORS:
            write_polygons(path, tags=tags(tiles.scenes))
        elif isinstance(tiles, Tiles) and source_of:
            for n, (own, mosaic, grid) in enumerate(
                zip(own_paths(path, tiles), tiles.mosaics, tiles.grids, strict=True)
            ):
                with mosaic.open() as raster:
                    source, taught = source_of(n, raster), examples[n] if examples else None
                    if path.suffix.lower() == ".png":
                        write_sheet(own, raster, grid, source, key, summarise(tallies[n], key))
                    else:
                        write_geotiff(own, raster, grid.extent, source, key, tags(mosaic.scenes), taught)
        files += [str(file) for file, kind, _ in _files(path, tiles) if kind != LEGEND]
    return Written(summary.classes, summary.parents, files)


def own_paths(path: Path, tiles: Tiles) -> list[Path]:
    """Of several mosaics, each gets a file: map.tif becomes map_north.tif and map_south.tif."""
    stems = [Path(mosaic.name.partition("?")[0].replace("*", "")).stem for mosaic in tiles.mosaics]
    if len(set(map(str.casefold, stems))) < len(stems):
        stems = [f"{number}_{stem}" for number, stem in enumerate(stems, 1)]
    return [path.with_stem(f"{path.stem}_{stem}") for stem in stems] if len(stems) > 1 else [path]
