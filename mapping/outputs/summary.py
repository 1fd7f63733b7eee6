"""How much of a map each class takes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from ...core.outputs import output_path
from ...core.tables import delimited_text
from ..areas import Tiles
from ..ground import square_metres
from ..parcels import Parcels
from ..tile_shapes import tile_shapes
from .legend import AREAS

_COLUMNS = ["label", "count", "square_metres", "share"]
_ROW = re.compile(rb".+,\d+,(\d+\.\d)?,\d\.\d{6}\r?\n")


@dataclass(frozen=True)
class ClassArea:
    """How much of a map one label takes."""

    label: str
    #: Tiles or parcels.
    count: int
    #: Of the pixels that have data. None where the raster isn't placed on the Earth.
    square_metres: float | None
    share: float


def class_areas(areas: Tiles | Parcels, answers: NDArray[Any], labels: Sequence[str]) -> list[ClassArea]:
    """Largest first."""
    totals = np.zeros((3, len(labels)))
    for classes, pixels, metres in _sizes(areas, answers):
        for total, weights in zip(totals, (None, pixels, metres), strict=True):
            total += np.bincount(classes, weights, len(labels))
    counts, pixels, metres = totals
    is_placed = not np.isnan(metres).any()
    sizes = metres if is_placed else pixels
    return [
        ClassArea(
            labels[n],
            int(counts[n]),
            float(metres[n]) if is_placed else None,
            float(sizes[n] / max(sizes.sum(), 1e-12)),
        )
        for n in np.argsort(-sizes, kind="stable")
    ]


def write_areas(path: Path, classes: Sequence[ClassArea]) -> None:
    rows = [
        [c.label, str(c.count), "" if c.square_metres is None else f"{c.square_metres:.1f}", f"{c.share:.6f}"]
        for c in classes
    ]
    with output_path(path, AREAS, is_table_of_areas) as draft:
        draft.write_bytes(delimited_text([_COLUMNS, *rows]).encode())


def is_table_of_areas(path: Path) -> bool:
    """A CSV file has no place for a mark, so it is known by its exact form."""
    header = delimited_text([_COLUMNS]).encode()
    with path.open("rb") as file:
        return file.read(len(header)) == header and all(map(_ROW.fullmatch, file))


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
