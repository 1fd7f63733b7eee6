"""Which files a map is written to, by their extensions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ..core.errors import InputError
from .areas import Tiles
from .geotiff import write_geotiff
from .inputs import Plan
from .legend import MAP_MARK
from .pictures import write_overlay
from .summary import ClassArea, write_areas
from .vector_files import write_parcels, write_tiles

_VECTORS = (".geojson", ".json", ".gpkg", ".parquet", ".geoparquet")
_PICTURES = (".tif", ".tiff", ".png")


def check_outputs(paths: Sequence[Path], polygons: Path | None) -> None:
    """Before the long work starts."""
    allowed = (*_VECTORS, *(() if polygons else _PICTURES), ".csv")
    for path in paths:
        if path.suffix.lower() not in allowed or path.is_dir():
            raise InputError(f"Can't write {path}: it must be a file that ends in one of {', '.join(allowed)}.")
        if polygons and path.resolve() == polygons.resolve():
            raise InputError(f"{path} holds the polygons. Write the map somewhere else.")
        if path.suffix.lower() == ".gpkg" and path.exists() and (others := _other_layers(path)):
            raise InputError(
                f"{path} holds other layers ({', '.join(others)}), which would be lost. Choose another file."
            )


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
        tags = {MAP_MARK: method, "rendering": "; ".join(dict.fromkeys(plan.renderings.values()))}
        if path.suffix.lower() == ".csv":
            write_areas(path, classes)
        elif not isinstance(areas, Tiles):
            assert plan.layer is not None
            write_parcels(path, plan.layer, areas, answers, labels, tags)
        elif path.suffix.lower() in _VECTORS:
            write_tiles(path, areas, answers, labels, tags)
        else:
            for own, sheet, grid, start in zip(
                own_paths(path, areas), areas.sheets, areas.grids, areas.starts, strict=False
            ):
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


def own_paths(path: Path, tiles: Tiles) -> list[Path]:
    """Of several rasters, each gets a file: map.tif becomes map_north.tif and map_south.tif."""
    stems = [Path(sheet.scene.name.partition("?")[0].replace("*", "")).stem for sheet in tiles.sheets]
    if len(set(map(str.casefold, stems))) < len(stems):
        stems = [f"{number}_{stem}" for number, stem in enumerate(stems, 1)]
    return [path.with_stem(f"{path.stem}_{stem}") for stem in stems] if len(stems) > 1 else [path]


def _other_layers(path: Path) -> list[str]:
    import pyogrio

    try:
        return [
            name
            for name, _ in pyogrio.list_layers(path)
            if MAP_MARK not in (pyogrio.read_info(path, name)["layer_metadata"] or {})
        ]
    except RuntimeError:
        return []
