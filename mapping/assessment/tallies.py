"""One pass over a map that measures its classes, and notes what it shows under the reference."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from ...core.arrays import Indices
from ...core.errors import InputError
from ...core.notes import Note, NoteKind
from ...core.progress import track
from ...core.threads import without_warnings
from ...imagery.band_stack import reading
from ..ground import Shapes
from .burning import PixelShapes
from .class_files import ClassFile, Codes

# Any system will do for two rasters that have none, as long as it is the same.
_NOWHERE = CRS.from_epsg(3857)


@dataclass
class Tally:
    """A unit is a point or a polygon, by its number, or a code of a reference raster."""

    #: The pixels and the area of each code of the map.
    sizes: dict[int, tuple[int, float]] = field(default_factory=dict)
    #: For each unit, code of the map, and whether the map was taught there: the pixels, and their area.
    pixels: Counter[tuple[int, int, bool]] = field(default_factory=Counter)
    areas: dict[tuple[int, int, bool], float] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)

    def add(self, unit: int, code: int, is_example: bool, pixels: int, area: float) -> None:
        key = (unit, code, is_example)
        self.pixels[key] += pixels
        self.areas[key] = self.areas.get(key, 0.0) + area

    def scan(self, file: ClassFile, progress: bool) -> Iterator[tuple[Window, Codes]]:
        """The windows that have data. Each is measured as it passes."""
        for window in track(file.windows(), "Comparing", "part", show=progress):
            codes = file.read(window)
            totals = file.areas.totals(window, codes.positions, len(codes.present))
            for code, pixels, area in zip(codes.present, *totals, strict=True):
                before = self.sizes.get(code, (0, 0.0))
                self.sizes[code] = (before[0] + int(pixels), before[1] + float(area))
            if codes.present:
                yield window, codes

    def add_window(self, file: ClassFile, window: Window, codes: Codes, units: Codes, taught: NDArray[Any]) -> None:
        # Both have one more position, for no data.
        shape = (len(units.present) + 1, len(codes.present) + 1, 2)
        groups = (units.positions * shape[1] + codes.positions) * 2 + taught
        pixels, areas = (total.reshape(shape) for total in file.areas.totals(window, groups, int(np.prod(shape))))
        for place in map(tuple, np.argwhere(pixels[:-1, :-1]).tolist()):
            unit, code = units.present[place[0]], codes.present[place[1]]
            self.add(unit, code, bool(place[2]), int(pixels[place]), float(areas[place]))


def tally_features(file: ClassFile, shapes: Shapes, labels: Indices, examples: PixelShapes, progress: bool) -> Tally:
    """The shapes are in the map's pixels, and `labels` is equal where their labels are."""
    tally, spread = Tally(), PixelShapes(np.where(shapely.get_dimensions(shapes) > 0, shapes, np.array(None)))
    # A polygon so small that it holds no pixel's middle is read at a point inside it.
    points = shapely.point_on_surface(shapely.make_valid(shapes))
    is_placed = shapely.is_geometry(points) & ~shapely.is_empty(points)
    places = np.full((len(shapes), 2), -1.0)
    places[is_placed] = np.floor(shapely.get_coordinates(points[is_placed]))
    is_example, is_burnt = examples.hold(points), np.zeros(len(shapes), bool)
    under: dict[int, tuple[int, float]] = {}
    disputed = 0
    for window, codes in tally.scan(file, progress):
        columns, rows = (places - (window.col_off, window.row_off)).T
        inside = np.flatnonzero((columns >= 0) & (columns < window.width) & (rows >= 0) & (rows < window.height))
        near = spread.near(window)
        if not len(inside) and not len(near):
            continue
        taught, spots = examples.touched(window), (rows[inside].astype(int), columns[inside].astype(int))
        is_example[inside] |= taught[spots]
        areas = file.areas.within(window)[spots]
        for unit, position, area in zip(inside.tolist(), codes.positions[spots], areas, strict=True):
            if position < len(codes.present):
                under[unit] = (codes.present[position], float(area))
        if len(near):
            near = near[np.argsort(labels[near], kind="stable")]
            last, first = spread.burn(window, near), spread.burn(window, near[::-1])
            is_burnt[last[last >= 0]] = is_burnt[first[first >= 0]] = True
            is_disputed = labels[first] != labels[last]
            disputed += int(is_disputed.sum())
            positions = np.full(len(shapes) + 1, len(near))
            positions[near] = np.arange(len(near))
            tally.add_window(
                file, window, codes, Codes(near.tolist(), positions[np.where(is_disputed, -1, last)]), taught
            )
    for unit, (code, area) in under.items():
        if not is_burnt[unit]:
            tally.add(unit, code, bool(is_example[unit]), 1, area)
    if disputed:
        tally.notes.append(Note(f"Left out {disputed:,} pixels where polygons of two classes overlap.", NoteKind.DATA))
    return tally


def tally_raster(file: ClassFile, reference: ClassFile, examples: PixelShapes, progress: bool) -> Tally:
    tally = Tally()
    with _on_grid_of(file, reference, tally.notes) as view:
        for window, codes in tally.scan(file, progress):
            tally.add_window(file, window, codes, reference.read(window, view), examples.touched(window))
    return tally


@contextmanager
def _on_grid_of(file: ClassFile, reference: ClassFile, notes: list[Note]) -> Iterator[Any]:
    """The reference as a dataset with the map's pixels."""
    ours, theirs = file.frame, reference.frame
    if any(not frame.crs and frame.transform.is_identity for frame in (ours, theirs)):
        across, down = ours.width / theirs.width, ours.height / theirs.height
        if abs(across / down - 1) > 1e-3:
            raise InputError(
                f"{reference.path} has {theirs.width} x {theirs.height} pixels and the map has {ours.width} x "
                f"{ours.height}. Georeference both, or cut them to the same ground."
            )
        if ours.crs or theirs.crs or across != 1:
            notes.append(Note("The map and the reference are taken to cover the same ground.", NoteKind.METHOD))
        theirs = replace(theirs, crs=ours.crs, transform=ours.transform @ Affine.scale(across, down))
    offset = replace(theirs, crs=theirs.crs or ours.crs).offset_in(replace(ours, crs=ours.crs or theirs.crs))
    if offset == (0, 0) and (theirs.width, theirs.height) == (ours.width, ours.height):
        yield reference.dataset
        return
    if offset is None:
        notes.append(
            Note("The reference has other pixels, so it was read at the middle of the map's.", NoteKind.METHOD)
        )
    # GDAL takes an identity transform for none at all, so both grids are moved.
    shift = Affine.identity() if ours.crs or theirs.crs else Affine.translation(1, 1)
    source = {"src_crs": theirs.crs or ours.crs or _NOWHERE, "src_transform": shift @ theirs.transform}
    target = {"crs": ours.crs or theirs.crs or _NOWHERE, "transform": shift @ ours.transform}
    # Not a number marks what lies outside, which no code could.
    pixels = {"width": ours.width, "height": ours.height, "dtype": "float64", "nodata": np.nan}
    with reading(str(reference.path)), without_warnings():
        view = WarpedVRT(reference.dataset, tolerance=0.01, **source, **target, **pixels)
    with view:
        yield view
