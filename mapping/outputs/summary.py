"""How much of a map each class takes."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from ...core.outputs import output_path
from ...core.tables import delimited_text
from ...imagery.rasters import Raster
from ..areas import Tiles
from ..ground import square_metres
from ..parcels import Parcels
from ..tile_shapes import tile_shapes
from .class_raster import ClassRaster, windows_of
from .key import MapKey
from .marks import AREAS
from .pixel_areas import PixelAreas

#: Shape (3, labels + 1): the count, the pixels and the square metres of each class, with `unknown` last.
Tally = NDArray[np.float64]

_COLUMNS = ["label", "count", "square_metres", "share", "code", "parent", "kind"]
_HEADER = re.compile(rb"label,count,square_metres,share(,code(,parent,kind)?)?\r?\n")
_ROW = re.compile(rb".+,\d+,(\d+\.\d)?,\d\.\d{6}(,\d*(,.*,(class|parent))?)?\r?\n")


@dataclass(frozen=True)
class ClassArea:
    """How much of a map one label takes."""

    label: str
    #: Pixels, tiles or parcels.
    count: int
    #: Of the pixels that have data. None where the raster isn't placed on the Earth.
    square_metres: float | None
    share: float
    #: Its pixel value. For a parent, its code in the legend, if it has one.
    code: int | None = None
    #: The class of the legend that it is a kind of.
    parent: str | None = None


@dataclass(frozen=True)
class Summary:
    #: Largest first.
    classes: list[ClassArea]
    #: The legend's broader classes, each with the sum of the classes under it. Largest first.
    parents: list[ClassArea]


def tally_pixels(raster: Raster, extent: Window, source: ClassRaster, key: MapKey) -> Tally:
    size, areas = len(key.classes) + 2, PixelAreas(raster, extent)
    pixels, metres = np.zeros((2, size))
    for window in windows_of(extent):
        bins = np.add(source.read(window)[0], 1, dtype=np.intp).ravel()
        pixels += np.bincount(bins, minlength=size)
        if areas.uniform is None:
            metres += np.bincount(bins, areas.within(window).ravel(), size)
    return np.array([pixels, pixels, metres if areas.uniform is None else pixels * areas.uniform])[:, 1:]


def tally_answers(areas: Tiles | Parcels, answers: NDArray[Any], key: MapKey) -> Tally:
    totals = np.zeros((3, len(key.classes) + 1))
    for classes, pixels, metres in _sizes(areas, answers):
        for total, weights in zip(totals, (None, pixels, metres), strict=True):
            total += np.bincount(classes, weights, len(total))
    return totals


def summarise(tally: Tally, key: MapKey) -> Summary:
    """`unknown` is listed only if the map has some."""
    counts, pixels, metres = tally
    is_placed = not np.isnan(metres).any()
    sizes = metres if is_placed else pixels

    def area(label: str, code: int | None, parent: str | None, members: list[int]) -> ClassArea:
        ground = float(metres[members].sum()) if is_placed else None
        share = float(sizes[members].sum() / max(sizes.sum(), 1e-12))
        return ClassArea(label, int(counts[members].sum()), ground, share, code, parent)

    listed = key.with_unknown if counts[-1] else key.classes
    classes = [area(c.label, c.code, c.parent, [n]) for n, c in enumerate(listed)]
    parents = [
        area(p.label, p.code, p.parent, [n for n, c in enumerate(key.classes) if p.label in c.parents])
        for p in key.parents
    ]
    return Summary(*(sorted(rows, key=lambda row: -row.share) for rows in (classes, parents)))


def outline(classes: Sequence[ClassArea], parents: Sequence[ClassArea]) -> Iterator[tuple[int, ClassArea]]:
    """Those that the map has, each with its depth. A parent comes above its classes."""
    rows = sorted((row for row in (*classes, *parents) if row.count), key=lambda row: -row.share)

    def under(parent: str | None, depth: int) -> Iterator[tuple[int, ClassArea]]:
        for row in rows:
            if row.parent == parent:
                yield depth, row
                yield from under(row.label, depth + 1)

    return under(None, 0)


def rough_hectares(row: ClassArea) -> str:
    """Two digits, or three from 100 ha up. A map that hasn't been assessed supports no more."""
    if not row.square_metres:
        return ""
    hectares = row.square_metres / 1e4
    rounded = float(f"{hectares:.{3 if hectares >= 100 else 2}g}")
    return f"{rounded:,.{max(0, 1 - math.floor(math.log10(rounded)))}f}"


def rough_share(row: ClassArea) -> str:
    if row.share < 0.001:
        return "<0.1%"
    return f"{row.share:.{1 if row.share < 0.0995 else 0}%}"


def write_areas(path: Path, summary: Summary) -> None:
    rows = [_COLUMNS]
    for kind, areas in (("class", summary.classes), ("parent", summary.parents)):
        for c in areas:
            metres = "" if c.square_metres is None else f"{c.square_metres:.1f}"
            code = "" if c.code is None else str(c.code)
            rows.append([c.label, str(c.count), metres, f"{c.share:.6f}", code, c.parent or "", kind])
    with output_path(path, AREAS, is_table_of_areas) as draft:
        draft.write_bytes(delimited_text(row if summary.parents else row[:-2] for row in rows).encode())


def is_table_of_areas(path: Path) -> bool:
    """A CSV file has no place for a mark, so it is known by its exact form."""
    with path.open("rb") as file:
        return bool(_HEADER.fullmatch(file.readline(100))) and all(map(_ROW.fullmatch, file))


def _sizes(areas: Tiles | Parcels, answers: NDArray[Any]) -> Iterator[tuple[NDArray[Any], ...]]:
    """For runs of labelled areas: their classes, and the size of their data in pixels and in square metres."""
    if isinstance(areas, Parcels):
        kept, valid = answers["label"] >= 0, answers["valid"]
        metres = areas.square_metres * valid if len(areas.scenes) == 1 else areas.square_metres
        yield answers["label"][kept], (shapely.area(areas.outlines) * valid)[kept], metres[kept]
        return
    for run in tile_shapes(areas, answers):
        pixels, metres = shapely.area(run.shapes), square_metres(run.raster, run.shapes)
        yield run.answers["label"], pixels * run.answers["valid"], metres * run.answers["valid"]
