"""A map's classes, and which of them each label of the reference means."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...core import limits
from ...core.errors import InputError, first_few
from ...core.notes import Note, NoteKind
from ...kg.graph import KnowledgeGraph
from ...kg.legends import Legend
from ...kg.names import name_key
from ...kg.reader import load_graph
from ...kg.sources import GraphSource
from ..outputs.key import UNKNOWN
from .class_files import ClassFile
from .estimators import Observations

#: Labels for a point that shows none of the map's classes, and for one that the person can't tell.
OTHER, UNSURE = "other", "unsure"
_NO_CLASS = {UNKNOWN, UNSURE, "?", "n/a", "nodata", "unlabelled", "unlabeled"}
# What a raster's margin usually holds, where the file doesn't declare its nodata.
_FILL = (0, 255, 65535, -9999, -32768)
_TYPO_SIMILARITY = 80
_SHIFTED_GAIN = 0.3


@dataclass
class MapClass:
    name: str
    #: Usually one. A class that only the reference has, has none.
    codes: list[int] = field(default_factory=list)
    pixels: int = 0
    area: float = 0.0

    @property
    def code(self) -> int | None:
        return self.codes[0] if self.codes else None


class MapClasses:
    """`sizes` has the pixels and the area of each code that occurs. A file's own names come before the legend's."""

    def __init__(self, file: ClassFile, legend: Legend | None, sizes: Mapping[int, tuple[int, float]]) -> None:
        self.items: list[MapClass] = []
        self.notes: list[Note] = list(legend.notes) if legend else []
        #: Each code's position in `items`. A code that marks no data is not here.
        self.positions: dict[int, int] = {}
        self._by_key: dict[str, int] = {}
        self.names = names = file.names or legend_codes(legend)
        gaps = {code for code, name in names.items() if name_key(name) == "nodata"}
        if names:
            gaps |= {*_FILL, *([legend.nodata] if legend and legend.nodata is not None else [])} - names.keys()
        for code in sorted({*names, *sizes} - gaps):
            self.positions[code] = self.add(names.get(code, str(code)))
            item = self.items[self.positions[code]]
            pixels, area = sizes.get(code, (0, 0.0))
            item.codes.append(code)
            item.pixels += pixels
            item.area += area
        if not any(item.pixels for item in self.items):
            cause = "holds no code that has a name in its legend" if sizes else "has no pixel with data"
            raise InputError(f"{file.path} {cause}.")
        for code in sorted(gaps & sizes.keys() - names.keys()):
            text = f"The map's value {code} has no name, so its {sizes[code][0]:,} pixels count as no data."
            self.notes.append(Note(text, NoteKind.DATA))
        if names and (nameless := [str(code) for code in self.positions if code not in names]):
            self.notes.append(Note(f"The map's code(s) {first_few(nameless)} have no name.", NoteKind.WARNING))

    def find(self, name: str) -> int | None:
        return self._by_key.get(name_key(name))

    def add(self, name: str) -> int:
        """The position of the class of this name, which is new if there was none."""
        if name_key(name.partition("(")[0]) == UNKNOWN:
            name = UNKNOWN
        if name_key(name) not in self._by_key:
            limits.check_limit(len(self.items) + 1, 2 * limits.CANDIDATES, "classes in a map and its reference")
            self._by_key[name_key(name)] = len(self.items)
            self.items.append(MapClass(name))
        return self._by_key[name_key(name)]


def legend_codes(legend: Legend | None) -> dict[int, str]:
    """A legend that gives no codes counts from 0, as `rskg map` does."""
    if legend is None:
        return {}
    coded = {item.code: item.name for item in (*legend.classes, *legend.leaves) if item.code is not None}
    return coded or dict(enumerate(item.name for item in legend.leaves))


class Matcher:
    """Finds a reference label's class: by name, by code, by the legend's synonyms and parents, then by the graph."""

    def __init__(self, classes: MapClasses, legend: Legend | None, graph: KnowledgeGraph | GraphSource) -> None:
        self._classes = classes
        self._own = list(classes.items)
        self._legend = legend
        self._codes = legend_codes(legend)
        self._graph_source = graph
        self._may_be_shifted = False
        self.notes: list[Note] = []

    def match_labels(self, labels: Iterable[str], origin: str) -> list[int | None]:
        """Positions among the classes. None for a label that says that the class isn't known."""
        labels = list(labels)
        self._check_codes({int(label) for label in labels if _is_code(label) and self._find(label) is None}, origin)
        return self._checked([self._match_label(label, origin) for label in labels], labels, origin)

    def match_codes(self, codes: Iterable[int], names: Mapping[int, str], origin: str) -> list[int | None]:
        """The same for a raster, with the names that it gives its codes. A code that no legend has is unlabelled."""
        codes, names = list(codes), names or self._codes
        if names:
            found = [self._match_name(names[code], origin) if code in names else None for code in codes]
        else:
            self._check_codes(set(codes), origin)
            found = [self._match_code(code, is_new_allowed=not self._classes.names) for code in codes]
        return self._checked(found, [names.get(code, str(code)) for code in codes], origin)

    def _match_label(self, label: str, origin: str) -> int | None:
        if not _is_code(label) or self._find(label) is not None:
            return self._match_name(label, origin)
        if int(label) in self._codes:
            return self._match_name(self._codes[int(label)], origin)
        return self._match_code(int(label), is_new_allowed=True)

    def _match_code(self, code: int, is_new_allowed: bool) -> int | None:
        position = self._classes.positions.get(code)
        if position is None and is_new_allowed and code not in _FILL:
            return self._classes.add(str(code))
        return None if position is None or self._own[position].name == UNKNOWN else position

    def _match_name(self, name: str, origin: str) -> int | None:
        if name_key(name) in _NO_CLASS:
            return None
        if (position := self._find(name)) is not None:
            return position
        for position in (self._by_legend(name), self._by_graph(name)):
            if position is not None:
                self.notes.append(
                    Note(f"The reference's '{name}' counts as '{self._own[position].name}'.", subject=name)
                )
                return position
        self._refuse_typo(name, origin)
        return self._classes.add(name)

    def _find(self, name: str) -> int | None:
        position = self._classes.find(name)
        return position if position is not None and position < len(self._own) else None

    def _by_legend(self, name: str) -> int | None:
        for item in self._legend.classes if self._legend else ():
            if self._legend and name_key(name) in map(name_key, (item.name, *item.synonyms)):
                lineage = [item, *self._legend.ancestors(item.name)]
                found = (self._find(own) for above in lineage for own in (above.name, *above.synonyms))
                return next((position for position in found if position is not None), None)
        return None

    def _by_graph(self, name: str) -> int | None:
        entity = self._entity(name)
        found = [position for position, item in enumerate(self._own) if entity and self._entity(item.name) == entity]
        return found[0] if len(found) == 1 else None

    def _entity(self, name: str) -> str | None:
        try:
            entity = self._graph.entity_names.find(name)
        except InputError:  # the name has several meanings
            return None
        return entity.iri if entity else None

    @cached_property
    def _graph(self) -> KnowledgeGraph:
        return load_graph(self._graph_source)

    def _refuse_typo(self, name: str, origin: str) -> None:
        """As a class of its own, a misspelt label would lower the accuracy without a word."""
        from rapidfuzz import fuzz

        if name_key(name) == OTHER or self._entity(name) or (self._legend and self._legend.find(name)):
            return
        for item in self._own:
            is_close = fuzz.ratio(name_key(name), name_key(item.name)) >= _TYPO_SIMILARITY
            # Names such as 'zone 1' and 'zone 2', or 'forest' and 'non-forest', differ on purpose.
            is_numbered = re.findall(r"\d+", name) != re.findall(r"\d+", item.name)
            if is_close and not is_numbered and abs(len(name_key(name)) - len(name_key(item.name))) < 3:
                raise InputError(
                    f"{origin} has the label '{name}'. If it means '{item.name}', correct it. "
                    "If it is another class, list it in a legend and give that with --legend."
                )

    def _check_codes(self, codes: set[int], origin: str) -> None:
        """A map's codes often count from 0 where those of its reference count from 1."""
        own = {code for code, name in self._classes.names.items() if name_key(name) not in _NO_CLASS}
        self._may_be_shifted = bool(codes) and not self._codes and 0 in own
        if self._may_be_shifted and max(codes - set(_FILL), default=0) == max(own) + 1:
            raise self._shifted(origin)

    def check_shift(self, seen: Observations, origin: str) -> None:
        """The same fault, where the reference lacks the last class. It then agrees better with the codes before."""
        if not self._may_be_shifted or not len(seen.units):
            return
        codes = np.array([np.nan if item.code is None else item.code for item in self._classes.items])
        steps = codes[seen.actual] - codes[seen.mapped]
        as_given, shifted = (np.average(steps == step, weights=seen.counts) for step in (0, 1))
        if shifted > max(0.5, as_given + _SHIFTED_GAIN):
            raise self._shifted(origin)

    def _shifted(self, origin: str) -> InputError:
        listed = first_few([f"{code} {name}" for code, name in self._classes.names.items()], most=8)
        return InputError(
            f"The codes of {origin} seem to count from 1, but the map's classes count from 0: {listed}. "
            "Say what the reference's codes mean with --legend, a table with the columns code and name."
        )

    def _checked(self, found: list[int | None], labels: list[str], origin: str) -> list[int | None]:
        if labels and not any(position is not None and position < len(self._own) for position in found):
            raise InputError(
                f"No label of {origin} is a class of the map. It has {first_few(labels, most=8)}, and the map has "
                f"{first_few([item.name for item in self._own], most=8)}. Use the map's names or codes, or give "
                "--legend, a table with the columns code and name."
            )
        if new := [item.name for item in self._classes.items[len(self._own) :]]:
            text = f"The map has no class for the reference's {first_few(list(map(repr, new)), most=10)}"
            self.notes.append(Note(f"{text}, so it is wrong there.", NoteKind.WARNING))
        return found


def _is_code(label: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]{1,18}", label))
