"""Pixels whose class the user has drawn."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from ...core import limits
from ...core.arrays import Indices
from ...core.errors import InputError, first_few
from ...core.notes import Note, NoteKind
from ...core.threads import map_on_threads
from ...kg.names import name_key
from ..areas import Tiles
from ..ground import Shapes
from ..labelled_features import LabelledFeatures
from ..outputs.class_raster import NO_DATA
from ..outputs.key import UNKNOWN, MapKey
from .features import Described, Describer, joined, picked
from .painting import Painting

# A polygon or a line gives at most so many pixels, and fewer if its class has many, to stay near the second number.
_PIXELS_A_SHAPE, _PIXELS_A_CLASS = 100, 400
_TRIES = 20
_BLOCK = 256


@dataclass(frozen=True)
class Drawn:
    """Example shapes, placed on a job's mosaics."""

    #: For each mosaic, the shapes that touch it, in its pixels.
    shapes: list[Shapes]
    #: The mosaic, row and column of each pixel that is taken from them.
    places: Indices
    #: Each pixel's class: a position in the labels, or the number of labels for `unknown`.
    targets: Indices
    #: Whether each pixel was clicked, and not merely taken from a line or a polygon.
    is_clicked: NDArray[np.bool_]
    notes: list[Note]


@dataclass(frozen=True)
class Examples:
    described: Described = field(default_factory=dict)
    targets: Indices = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of_all(cls, parts: Sequence["Examples"]) -> "Examples":
        if not (parts := [part for part in parts if len(part.targets)]):
            return cls()
        return cls(joined(part.described for part in parts), np.concatenate([part.targets for part in parts]))


def place_examples(
    features: LabelledFeatures, tiles: Tiles, key: MapKey, find_label: Callable[[str], int | None]
) -> Drawn:
    limits.check_limit(len(features), limits.DRAWN_EXAMPLES, "examples")
    if len(tiles.mosaics) > 1 and not tiles.mosaics[0].frame.crs:
        raise InputError(
            f"The rasters have no coordinate system, so nothing says which of them {features.name} was drawn on. "
            "Map that one alone with --save-model (save_model= in Python), and the others with that model."
        )
    classes = _classes(features, key, find_label)
    allowances = (_PIXELS_A_CLASS // np.bincount(classes)[classes]).clip(1, _PIXELS_A_SHAPE)
    random, shapes, places, targets = np.random.default_rng(0), [], [], []
    is_used, is_clicked = np.zeros(len(features), bool), []
    for owner, (mosaic, grid) in enumerate(zip(tiles.mosaics, tiles.grids, strict=True)):
        (top, bottom), (left, right) = grid.extent.toranges()
        outline = shapely.box(left, top, right, bottom)
        if grid.area is not None:  # nothing beyond it is encoded
            outline = shapely.intersection(outline, grid.area)
        placed = features.in_pixels(mosaic.frame)
        touching = np.flatnonzero(shapely.intersects(outline, placed))
        # A polygon that only borders on the raster shows none of it.
        only_borders = (shapely.get_dimensions(placed[touching]) == 2) & shapely.touches(
            outline, shapely.make_valid(placed[touching])
        )
        touching = touching[~only_borders]
        shapes.append(placed[touching])
        is_used[touching] = True
        for number in touching:
            inside = shapely.intersection(shapely.make_valid(placed[number]), outline)
            points = _points_in(inside, int(allowances[number]), random)
            pixels = np.unique(points.astype(np.int64).clip((left, top), (right - 1, bottom - 1)), axis=0)
            places.append(np.column_stack([np.full(len(pixels), owner), pixels[:, ::-1]]))
            targets.append(np.full(len(pixels), classes[number]))
            is_clicked.append(np.full(len(pixels), shapely.get_dimensions(placed[number]) == 0))
    where = "the raster" if tiles.grids[0].area is None else "the area that is mapped"
    if not places:
        raise InputError(f"No example of {features.name} lies within {where}. Check the file's coordinate system.")
    notes = list(features.notes)
    if outside := int((~is_used).sum()):
        notes.append(Note(f"Left out {outside:,} example(s) that lie outside {where}.", NoteKind.DATA))
    return Drawn(shapes, np.concatenate(places), np.concatenate(targets), np.concatenate(is_clicked), notes)


def _classes(features: LabelledFeatures, key: MapKey, find_label: Callable[[str], int | None]) -> Indices:
    """By name or by code."""
    by_code = {str(item.code): position for position, item in enumerate(key.classes)}
    if not key.is_from_legend and all(map(str.isdecimal, features.labels)) and "0" not in features.labels:
        raise InputError(
            f"The codes in {features.name} seem to count from 1, and this map's count from 0. "
            "Label the examples by name, or give their codes with --legend (legend= in Python)."
        )
    others = by_code | {UNKNOWN: len(key.classes)}
    found = {label: find_label(label) for label in dict.fromkeys(features.labels)}
    found = {label: others.get(name_key(label)) if position is None else position for label, position in found.items()}
    if strays := [label for label, position in found.items() if position is None]:
        known = [f"{item.label} ({item.code})" for item in key.classes]
        raise InputError(
            f"{features.name} has examples of {first_few([repr(label) for label in strays])}, which the map lacks. "
            f"Add that to the labels, or use one of these names or codes: {first_few(known, most=50)}."
        )
    return np.array([found[label] for label in features.labels], dtype=np.int64)


def _points_in(shape: Any, count: int, random: np.random.Generator) -> np.ndarray:
    """As columns and rows."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    dimensions = shapely.get_dimensions(parts)
    parts = parts[dimensions == dimensions.max()]
    if dimensions.max() == 0:
        return np.asarray(shapely.get_coordinates(parts))
    found, sizes = [], shapely.area(parts) if dimensions.max() == 2 else shapely.length(parts)
    for part, own in zip(parts, np.ceil(count * sizes / sizes.sum()).astype(int), strict=True):
        if dimensions.max() == 1:
            along = shapely.line_interpolate_point(part, (np.arange(own) + 0.5) / own, normalized=True)
            found.append(shapely.get_coordinates(along))
            continue
        left, top, right, bottom = part.bounds
        middles = np.floor(random.uniform((left, top), (right, bottom), (_TRIES * own, 2))) + 0.5
        inside = middles[shapely.contains_xy(part, *middles.T)][:own]
        found.append(inside if len(inside) else shapely.get_coordinates(part.point_on_surface()))
    return np.concatenate(found)


def describe_examples(drawn: Drawn, describer: Describer) -> tuple[Examples, list[Note]]:
    blocks = defaultdict(list)
    for number, (owner, row, column) in enumerate(drawn.places.tolist()):
        blocks[owner, row // _BLOCK, column // _BLOCK].append(number)

    def describe(numbers: Sequence[int]) -> Examples:
        places = drawn.places[numbers]
        (rows, down), (columns, across) = (np.unique(line, return_inverse=True) for line in places[:, 1:].T)
        around = describer.read(int(places[0, 0]), rows, columns)
        is_valid = around.is_valid(rows, columns)[down, across]
        described = picked(describer.describe(around, rows, columns), (down[is_valid], across[is_valid]))
        return Examples(described, drawn.targets[numbers][is_valid])

    examples = Examples.of_all(list(map_on_threads(describe, (blocks[block] for block in sorted(blocks)))))
    if not len(examples.targets):
        raise InputError("Every example lies where the raster has no data, or under a masked cloud.")
    lost = len(drawn.targets) - len(examples.targets)
    return examples, [Note(f"Left out {lost:,} example pixel(s) that have no data.", NoteKind.DATA)] if lost else []


def keep_clicks(drawn: Drawn, paintings: Sequence[Painting]) -> None:
    """Give each clicked pixel its class. The model may have skipped that pixel, or have weighed it against others."""
    blocks = defaultdict(list)
    for (owner, row, column), target in zip(
        drawn.places[drawn.is_clicked], drawn.targets[drawn.is_clicked], strict=True
    ):
        (block,) = paintings[owner].blocks(Window(int(column), int(row), 1, 1))
        blocks[owner, block].append((row - block.row_off, column - block.col_off, target))
    for (owner, block), clicks in blocks.items():
        classes, percents = paintings[owner].read(block)
        if wrong := [click for click in clicks if classes[click[:2]] not in (NO_DATA, click[2])]:
            rows, columns, targets = np.transpose(wrong)
            classes[rows, columns], percents[rows, columns] = targets, 100
            paintings[owner].write(block, classes, percents)
