"""Finding one of a model's or a task's labels, by any name that the graph has for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from ..kg import GraphSource, KnowledgeGraph, load_graph
from ..kg.names import name_key


class LabelIndex:
    def __init__(
        self, labels: Sequence[str], graph: KnowledgeGraph | GraphSource, iris: Sequence[str] | None = None
    ) -> None:
        """`iris` are the labels' entities, if they are known. The graph is read only once a name needs it."""
        self._labels, self._source, self._iris = labels, graph, iris
        self._by_label, self._by_key = _positions(labels), _positions(map(name_key, labels))

    def find(self, name: str) -> int | None:
        """The position of the label of this name or, failing that, of the only one that is the same entity."""
        matches = self._by_label.get(name) or self._by_key.get(name_key(name)) or self._same_entity(name)
        return matches[0] if len(matches) == 1 else None

    def _same_entity(self, name: str) -> list[int]:
        return self._by_iri.get(iri, []) if (iri := self._iri(name)) else []

    def _iri(self, name: str) -> str:
        entity = self._graph.entity_names.find(name)
        return entity.iri if entity else ""

    @cached_property
    def _by_iri(self) -> dict[str, list[int]]:
        return _positions(self._iris or map(self._iri, self._labels))

    @cached_property
    def _graph(self) -> KnowledgeGraph:
        return load_graph(self._source)


def _positions(keys: Iterable[str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return positions
