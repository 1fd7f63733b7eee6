"""A map beside its reference: what each says of the same places, and how those places were chosen."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import shapely

from ...core import tables
from ...core.errors import InputError, first_few
from ...core.notes import Note, NoteKind
from ...kg.graph import KnowledgeGraph
from ...kg.legends import Legend
from ...kg.names import name_key
from ...kg.sources import GraphSource
from ..ground import Shapes
from ..labelled_features import read_labelled
from .burning import PixelShapes, single_parts
from .class_files import ClassFile, open_classes
from .classes import MapClasses, Matcher
from .draws import DRAW_FIELD, design_weights, read_draw
from .estimators import Observations
from .tallies import Tally, tally_features, tally_raster

_VECTOR_SUFFIXES = {".geojson", ".json", ".shp", ".zip", ".kml", ".kmz", ".parquet", ".geoparquet", ".gpkg", ".gdb"}
# Polygons that cover this share of a map are counted like a raster. Fewer are a sample.
_CENSUS_COVER = 0.5
# A stratum that got no label, or a new edge to the map's data, may take this share without a note.
_SAME_AREA = 0.02


@dataclass(frozen=True)
class Comparison:
    design: Literal["stratified", "points", "polygons", "census"]
    classes: MapClasses
    seen: Observations
    #: What was left out of `seen`, because the map was taught there.
    taught: Observations
    notes: list[Note]
    #: The points or polygons in `seen`, in the map's pixels.
    shapes: Shapes


@dataclass(frozen=True)
class Comparer:
    file: ClassFile
    examples: PixelShapes
    legend: Legend | None
    graph: KnowledgeGraph | GraphSource
    progress: bool

    def compare(self, path: Path, field: str | None, layer: str | None) -> Comparison:
        if not path.exists():
            raise InputError(f"No such file: {path}")
        comparison = self._with_features(path, field, layer) if _has_features(path) else self._with_raster(path)
        if not len(comparison.seen.units):
            raise InputError(
                f"The map was taught with all of {path}, and would be flattered by it. "
                "Draw other points with 'rskg sample' (sample_map in Python), and label those."
            )
        return comparison

    def _with_raster(self, path: Path) -> Comparison:
        with open_classes(path) as reference:
            tally = tally_raster(self.file, reference, self.examples, self.progress)
            names = reference.names
        classes = self._classes(tally, path)
        matcher = Matcher(classes, self.legend, self.graph)
        codes = sorted({unit for unit, _, _ in tally.pixels})
        actual = dict(zip(codes, matcher.match_codes(codes, names, str(path)), strict=True))
        notes = [*classes.notes, *matcher.notes, *tally.notes]
        if unlabelled := [str(code) for code in codes if actual[code] is None]:
            text = f"The reference's value(s) {first_few(unlabelled)} name no class, and count as unlabelled."
            notes.append(Note(text, NoteKind.DATA))
        seen, taught = (_observations(tally, classes, actual, path, is_example) for is_example in (False, True))
        matcher.check_shift(seen, str(path))
        return Comparison("census", classes, seen, taught, notes, np.empty(0, object))

    def _with_features(self, path: Path, field: str | None, layer: str | None) -> Comparison:
        features = read_labelled(path, field, layer, also=[DRAW_FIELD])
        shapes, owners = single_parts(features.in_pixels(self.file.frame))
        spellings = {name_key(label): label for label in reversed(features.labels)}
        keys, labels = np.unique([name_key(label) for label in features.labels], return_inverse=True)
        tally = tally_features(self.file, shapes, labels[owners], self.examples, self.progress)
        classes = self._classes(tally, path)
        matcher = Matcher(classes, self.legend, self.graph)
        matches = matcher.match_labels([spellings[key] for key in keys.tolist()], str(path))
        actual = {unit: matches[label] for unit, label in enumerate(labels[owners].tolist())}
        seen, taught = (_observations(tally, classes, actual, path, is_example) for is_example in (False, True))
        matcher.check_shift(seen, str(path))
        unsure = sum(matches[label] is None for label in labels.tolist())
        off_map = len(features) - unsure - len(np.unique(owners[np.concatenate([seen.units, taught.units])]))
        notes = [*classes.notes, *features.notes, *matcher.notes, *tally.notes]
        for count, cause in ((unsure, "whose label names no class"), (off_map, "under which the map has no data")):
            if count:
                notes.append(Note(f"Left out {count:,} reference feature(s) {cause}.", NoteKind.DATA))
        used, mapped_area = shapes[np.unique(seen.units)], sum(item.area for item in classes.items)
        if (shapely.get_dimensions(shapes) > 0).any():
            is_census = seen.weights.sum() + taught.weights.sum() >= _CENSUS_COVER * mapped_area
            return Comparison("census" if is_census else "polygons", classes, seen, taught, notes, used)
        draws = [read_draw(text) for text in features.columns[DRAW_FIELD]]
        strata = {unit: draw for unit, owner in enumerate(owners.tolist()) if (draw := draws[owner])}
        if added := len(set(seen.units.tolist()) - strata.keys()):
            if strata:
                text = f"{added:,} of the points were not drawn by 'rskg sample'. Remove them to keep it a random one."
                notes.append(Note(text, NoteKind.WARNING))
            seen.weights[:] = 1
            return Comparison("points", classes, seen, taught, notes, used)
        strata = {unit: stratum for unit, stratum in strata.items() if actual[unit] is not None}
        weights = dict(zip(strata, design_weights(list(strata.values())), strict=True))
        seen.weights[:] = [weights[unit] for unit in seen.units.tolist()]
        if (share := sum(stratum.area for stratum in set(strata.values())) / mapped_area) < 1 - _SAME_AREA:
            text = f"The labelled points were drawn from only {100 * share:.2g}% of this map's area."
            notes.append(Note(text, NoteKind.WARNING))
        return Comparison("stratified", classes, seen, taught, notes, used)

    def _classes(self, tally: Tally, path: Path) -> MapClasses:
        classes = MapClasses(self.file, self.legend, tally.sizes)
        if not any(code in classes.positions for _, code, _ in tally.pixels):
            raise InputError(f"No label of {path} lies where {self.file.path} has data. Check its coordinate system.")
        return classes


def _has_features(path: Path) -> bool:
    import pyogrio

    if path.suffix.lower() in (*tables.SUFFIXES, *_VECTOR_SUFFIXES - {".gpkg", ".gdb"}):
        return True
    try:
        return any(kind for _, kind in pyogrio.list_layers(path))
    except RuntimeError:
        return path.suffix.lower() in _VECTOR_SUFFIXES


def _observations(
    tally: Tally, classes: MapClasses, actual: dict[int, int | None], path: Path, is_example: bool
) -> Observations:
    """Those where both the map and the reference have a class. The weights are their areas."""
    keys = [key for key in tally.pixels if key[1] in classes.positions and actual[key[0]] is not None]
    if not keys:
        raise InputError(f"Where the map has data, no label of {path} names a class. Check its coordinate system.")
    keys = [key for key in keys if key[2] == is_example]
    numbers = [(key[0], classes.positions[key[1]], actual[key[0]], tally.pixels[key]) for key in keys]
    units, mapped, truth, counts = np.array(numbers, np.int64).reshape(-1, 4).T
    return Observations(units, mapped, truth, np.array([tally.areas[key] for key in keys], float), counts)
