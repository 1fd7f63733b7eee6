"""How much of a map each class takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from ..core.files import write_atomically
from ..core.tables import delimited_text
from .areas import Tiles
from .ground import square_metres
from .parcels import Parcels

_BATCH = 20_000


@dataclass(frozen=True)
class ClassArea:
    label: str
    #: Tiles or parcels.
    count: int
    #: Of the pixels that have data. None where the raster isn't placed on the Earth.
    square_metres: float | None
    share: float


def class_areas(areas: Tiles | Parcels, answers: NDArray[Any], labels: Sequence[str]) -> list[ClassArea]:
    """Largest first."""
    totals = np.zeros((3, len(labels)))
    for start, pixels, metres in _sizes(areas):
        part = answers[start : start + len(pixels)]
        kept = part["label"] >= 0
        for total, weights in zip(
            totals, (np.ones(len(part)), pixels * part["valid"], metres * part["valid"]), strict=True
        ):
            total += np.bincount(part["label"][kept], weights[kept], len(labels))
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
    write_atomically(path, delimited_text([["label", "count", "square_metres", "share"], *rows]).encode())


def _sizes(areas: Tiles | Parcels) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
    """For runs of areas: the first one's number, and their sizes in pixels and in square metres."""
    if isinstance(areas, Parcels):
        yield 0, shapely.area(areas.outlines), areas.square_metres
        return
    for sheet, grid, offset in zip(areas.sheets, areas.grids, areas.starts, strict=False):
        with sheet.open() as raster:
            for start in range(0, len(grid), _BATCH):
                cells = shapely.box(*grid.cell_bounds(np.arange(start, min(start + _BATCH, len(grid)))))
                yield int(offset + start), shapely.area(cells), square_metres(raster, cells)
