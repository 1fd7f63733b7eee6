"""A map's key: each class's label, pixel value, colour and parents."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from ...classifiers.words.candidates import Candidate, entity_candidate
from ...core.errors import InputError
from ...kg import Kind, KnowledgeGraph
from ...kg.legends import Legend, LegendClass
from ...kg.names import as_words, name_key
from ..legend_labels import leaf_named
from .palette import Colour, choose_colours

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
    lineages = [[leaf_named(legend, label), *legend.ancestors(label)] if legend else [] for label in labels]
    *colours, grey = _colours(labels, graph, candidates or [_look_up(graph, label) for label in labels], lineages)
    codes = [n if not line or line[0].code is None else line[0].code for n, line in enumerate(lineages)]
    classes = tuple(
        MapClass(label, code, colour, tuple(above.name for above in line[1:]))
        for label, code, colour, line in zip(labels, codes, colours, lineages, strict=True)
    )
    parents = {
        parent.name: ParentClass(parent.name, parent.code, above.name if above else None)
        for line in lineages
        for parent, above in zip(line[1:], [*line[2:], None], strict=False)
    }
    unknown, nodata = _spare_values(codes, legend)
    is_taken = UNKNOWN in map(name_key, [*labels, *parents])
    other = MapClass(f"{UNKNOWN} (fits no class)" if is_taken else UNKNOWN, unknown, grey)
    return MapKey(classes, other, nodata, tuple(parents.values()), legend is not None)


def _colours(
    labels: Sequence[str],
    graph: KnowledgeGraph,
    meanings: Sequence[Candidate | None],
    lineages: Sequence[Sequence[LegendClass]],
) -> list[Colour]:
    """A legend's colours are kept as they are. The graph's are shaded where two would look alike."""
    fixed = [line[0].map_color if line else None for line in lineages]
    own, bases = [], []
    for label, meaning, line in zip(labels, meanings, lineages, strict=True):
        in_legend = next((above.map_color for above in line if above.map_color), None)
        own.append(meaning.map_color if meaning and not in_legend else None)
        inherited = meaning.inherited_color if meaning else None
        bases.append(in_legend or inherited or _colour_named_in(graph, label))
    return choose_colours(fixed, own, bases)


def _spare_values(codes: Sequence[int], legend: Legend | None) -> tuple[int, int]:
    """Values for `unknown` and for nodata, in 8 bits if they can be. No class has them, even one that is left out."""
    used = {*codes, *(item.code for item in (legend.classes if legend else ()) if item.code is not None)}
    top = 255 if max(codes) <= 255 and len(used) < 255 else 65_535
    preferred = [legend.nodata] if legend and legend.nodata is not None and 0 <= legend.nodata <= top else []
    nodata = next(value for value in chain(preferred, range(top, -1, -1)) if value not in used)
    spare = chain(range(max(value for value in used if value <= top) + 1, top), range(top, -1, -1))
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
