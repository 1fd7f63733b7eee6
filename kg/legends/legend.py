"""A legend, and the categories that it gives to a classifier."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...core import limits
from ...core.errors import InputError, UnknownNameError
from ...core.notes import Note
from ..categories import Category, as_categories
from ..graph import Entity, KnowledgeGraph
from ..measurements import Measurements
from ..names import name_key
from ..reader import load_graph
from ..sources import GraphSource
from ..vocabulary import Kind


@dataclass(frozen=True)
class LegendClass:
    """One class of a legend.

    Example:
        >>> rice = LegendClass("rice", code=12, map_color="#e6e600", parent="crops")
    """

    #: No other class of the legend has it.
    name: str
    #: Its pixel value in a map.
    code: int | None = None
    #: Like `#1f78b4`.
    map_color: str | None = None
    #: The name of the class that its area rolls up to.
    parent: str | None = None
    #: What it looks like from above.
    definition: str | None = None
    #: Other ways that it appears.
    looks: tuple[str, ...] = ()
    #: Other names for it.
    synonyms: tuple[str, ...] = ()
    #: Pairs such as `("ndvi", Range(0.6, 0.9))`.
    measurements: Measurements = ()
    #: The category of the graph that it is a kind of, and whose measurements it inherits.
    kind_of: str | None = None
    #: Each is a head, a relation and a tail.
    facts: tuple[tuple[str, str, str], ...] = ()


@dataclass(frozen=True)
class Legend:
    """The classes of a map. Names are distinct, and so are codes. Either every leaf has a code, or none has.

    Example:
        >>> legend = Legend((LegendClass("water", 1, "#0064c8"), LegendClass("forest", 2, "#006400")))
    """

    #: Every class, parents too, in the file's order.
    classes: tuple[LegendClass, ...]
    #: The file, or the bundled legend's name.
    source: str = "the legend"
    #: The code of the file's "no data" row, which is not a class.
    nodata: int | None = None
    #: What the user should know about how the file was understood.
    notes: tuple[Note, ...] = ()
    #: Whether it comes with rskg.
    is_bundled: bool = False

    def __post_init__(self) -> None:
        if not self.classes:
            raise InputError(f"{self.source} has no classes.")
        limits.check_limit(len(self.classes), 2 * limits.CANDIDATES, f"classes in {self.source}")
        if problem := next(self._problems(), None):
            raise InputError(f"{self.source}: {problem}")

    @cached_property
    def leaves(self) -> tuple[LegendClass, ...]:
        """The classes that are mapped: those that are no other's parent."""
        parents = {name_key(item.parent) for item in self.classes if item.parent}
        return tuple(item for item in self.classes if name_key(item.name) not in parents)

    def find(self, name: str) -> LegendClass | None:
        """The class of this name. Letter case and separators don't count."""
        return self._by_key.get(name_key(name))

    def ancestors(self, name: str) -> list[LegendClass]:
        """A class's parent, that one's parent and so on."""
        if not (current := self.find(name)):
            raise UnknownNameError(f"{self.source} has no class '{name}'.")
        found: dict[str, LegendClass] = {}
        while current.parent and (current := self._by_key[name_key(current.parent)]).name not in found:
            found[current.name] = current
        return list(found.values())

    def categories(self, graph: KnowledgeGraph | GraphSource = None) -> list[Category]:
        """The leaves, in order, to give to a classifier that uses this graph."""
        graph = load_graph(graph)
        return as_categories([self._category(leaf, graph) for leaf in self.leaves], self.source)

    def _category(self, leaf: LegendClass, graph: KnowledgeGraph) -> dict[str, Any]:
        lineage = [leaf, *self.ancestors(leaf.name)]
        measured = {quantity: value for above in reversed(lineage) for quantity, value in above.measurements}
        words: dict[str, Any] = {"synonyms": leaf.synonyms, "definition": leaf.definition, "looks": leaf.looks}
        # A legend that was read from this graph only repeats it.
        if (same := _category_named(leaf.name, graph)) and same.is_called(leaf.name):
            words = words if any(text and text != getattr(same, part) for part, text in words.items()) else {}
            measured = dict(sorted(measured.items() - graph.measurements(same).items()))
        named = graph.quantity_names
        facts = [*leaf.facts, *((leaf.name, named[quantity], str(value)) for quantity, value in measured.items())]
        broader = self._broader(lineage, graph, is_described=bool(leaf.definition or leaf.looks or leaf.facts))
        return words | {
            "name": leaf.name,
            "facts": facts,
            "broader": broader.name if broader else None,
            "code": leaf.code,
            "map_color": leaf.map_color,
        }

    def _broader(self, lineage: list[LegendClass], graph: KnowledgeGraph, is_described: bool) -> Entity | None:
        """What the first class of the lineage is a kind of. None if the graph knows the class itself."""
        leaf = lineage[0]
        for item in lineage:
            entity = self._kind_of(item, graph) or _category_named(item.name, graph)
            if entity is None:
                continue
            # A synonym with words of its own is a new category, and a kind of the one that has the synonym.
            is_synonym = entity.iri in graph.entity_names.bearers(leaf.name) and not item.kind_of
            return None if entity.is_called(leaf.name) or (is_synonym and not is_described) else entity
        return None

    def _kind_of(self, item: LegendClass, graph: KnowledgeGraph) -> Entity | None:
        if not item.kind_of:
            return None
        entity = _category_named(item.kind_of, graph)
        # A bundled legend names categories of the default graph, which the user's own may lack.
        if entity is None and not self.is_bundled:
            raise UnknownNameError(
                f"{self.source}: '{item.name}' is a kind of '{item.kind_of}', which the graph lacks."
                f"{graph.entity_names.did_you_mean(item.kind_of)}"
            )
        return entity

    @cached_property
    def _by_key(self) -> dict[str, LegendClass]:
        return {name_key(item.name): item for item in self.classes}

    def _problems(self) -> Iterator[str]:
        by_code: dict[int, LegendClass] = {}
        names: set[str] = set()
        for item in self.classes:
            if name_key(item.name) in names:
                yield f"two classes are named '{item.name}'. Merge them, or rename one."
            names.add(name_key(item.name))
            if item.parent and not self.find(item.parent):
                yield f"the parent of '{item.name}' is '{item.parent}', which is not one of the classes."
            if item.code is None:
                continue
            if not 0 <= item.code <= limits.CLASS_CODE:
                yield f"'{item.name}' has the code {item.code}. A code is a whole number from 0 to {limits.CLASS_CODE}."
            if (first := by_code.setdefault(item.code, item)) is not item:
                yield f"'{first.name}' and '{item.name}' both have the code {item.code}. Give each its own."
        for item in self.classes:
            if any(above is item for above in self.ancestors(item.name)):
                yield f"'{item.name}' is among its own parents."
        uncoded = [leaf.name for leaf in self.leaves if leaf.code is None]
        if 0 < len(uncoded) < len(self.leaves):
            yield f"'{uncoded[0]}' has no code. Give one to every class that is mapped, or to none."


def _category_named(name: str, graph: KnowledgeGraph) -> Entity | None:
    """Legends often name their classes in the plural."""
    for form in dict.fromkeys([name, name.rstrip().removesuffix("s")]):
        try:
            entity = graph.entity_names.find(form)
        except InputError:  # it could mean several
            return None
        if entity and entity.kind != Kind.ATTRIBUTE:
            return entity
    return None
