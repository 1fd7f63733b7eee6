"""A map's key: each class's label, pixel value, colour and parents."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

from ...classifiers.words.candidates import Candidate, entity_candidate
from ...core.errors import InputError
from ...kg import Kind, KnowledgeGraph
from ...kg.names import as_words, name_key
from .palette import Colour, are_alike, choose_colours

if TYPE_CHECKING:
    from ...kg.legends import Legend, LegendClass

UNKNOWN = "unknown"
_MOST_WORDS_IN_A_NAME = 4


@dataclass(frozen=True)
class MapClass:
    label: str
    #: Its pixel value.
    code: int
    colour: Colour
    #: The legend's classes that it is a kind of, nearest first.
    parents: tuple[str, ...] = ()

    @property
    def parent(self) -> str | None:
        return self.parents[0] if self.parents else None


@dataclass(frozen=True)
class ParentClass:
    label: str
    code: int | None
    parent: str | None


@dataclass(frozen=True)
class MapKey:
    #: In the order of the labels.
    classes: tuple[MapClass, ...]
    #: For pixels that fit no class.
    unknown: MapClass
    #: The pixel value for no data.
    nodata: int
    parents: tuple[ParentClass, ...] = ()
    is_from_legend: bool = False

    @property
    def labels(self) -> list[str]:
        return [c.label for c in self.classes]

    @property
    def with_unknown(self) -> tuple[MapClass, ...]:
        return (*self.classes, self.unknown)


def make_key(
    labels: Sequence[str],
    graph: KnowledgeGraph,
    candidates: Sequence[Candidate] | None = None,
    legend: Legend | None = None,
) -> MapKey:
    """A student has no candidates, so its labels are looked up in the graph."""
    meanings = candidates or [_look_up(graph, label) for label in labels]
    lines = [lineage_in(legend, label) if legend else [] for label in labels]
    fixed = [line[0].map_color if line else None for line in lines]
    bases = []
    for n, (label, meaning, line) in enumerate(zip(labels, meanings, lines, strict=True)):
        above = next((c.map_color for c in line if c.map_color), None)
        own = meaning and meaning.map_color
        if own and not above and not any(are_alike(own, other) for other in fixed[:50] if other):
            fixed[n] = own
        bases.append(above or own or (meaning and meaning.inherited_color) or _colour_named_in(graph, label))
    *colours, grey = choose_colours(fixed, bases)

    values = pixel_values(legend) if legend else dict(zip(labels, range(len(labels)), strict=True))
    unknown, nodata = _spare_values(set(values.values()))
    classes = tuple(
        MapClass(label, values[line[0].name if line else label], colour, tuple(c.name for c in line[1:]))
        for label, colour, line in zip(labels, colours, lines, strict=True)
    )
    parents = {
        c.name: ParentClass(c.name, values.get(c.name), above.name if above else None)
        for line in lines
        for c, above in zip(line[1:], [*line[2:], None], strict=False)
    }
    is_taken = UNKNOWN in map(name_key, [*labels, *parents])
    other = MapClass(f"{UNKNOWN} (fits no class)" if is_taken else UNKNOWN, unknown, grey)
    return MapKey(classes, other, nodata, tuple(parents.values()), legend is not None)


def lineage_in(legend: Legend, label: str) -> list[LegendClass]:
    raise NotImplementedError


def pixel_values(legend: Legend) -> dict[str, int]:
    raise NotImplementedError


def _spare_values(used: set[int]) -> tuple[int, int]:
    """Values for `unknown` and for nodata that no class has, within 8 bits if they can be."""
    top = 255 if max(used) <= 255 and len(used) < 255 else 65_535
    nodata = next(value for value in range(top, -1, -1) if value not in used)
    spare = chain(range(max(used) + 1, top), range(top, -1, -1))
    return next(value for value in spare if value not in used and value != nodata), nodata


def _look_up(graph: KnowledgeGraph, name: str) -> Candidate | None:
    """A name that could mean two entities gets the colour of neither."""
    try:
        entity = graph.entity_names.find(name)
    except InputError:
        return None
    return entity_candidate(graph, entity) if entity and entity.kind != Kind.ATTRIBUTE else None


def _colour_named_in(graph: KnowledgeGraph, label: str) -> str | None:
    """That of 'water', for 'deep water'. The last name wins, because in English it says what the thing is."""
    words = re.findall(r"\w+", as_words(label))
    for stop in range(len(words), 0, -1):
        for start in range(max(0, stop - _MOST_WORDS_IN_A_NAME), stop):
            name = " ".join(words[start:stop])
            found = _look_up(graph, name) or _look_up(graph, name.removesuffix("s"))
            if found and (colour := found.map_color or found.inherited_color):
                return colour
    return None
