"""The part of a graph to validate: all of it, or only what an edit can have changed."""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import Any

import pyoxigraph as ox

from .. import vocabulary as v
from ..graph import Entity, Fact
from ..reader import ParsedGraph


class Scope:
    """A check reports at least the problems that one of the `nodes` has a part in. None stands for all nodes."""

    def __init__(self, parsed: ParsedGraph, nodes: Collection[Any] | None = None) -> None:
        self.parsed = parsed
        self._is_whole = nodes is None
        self.subjects = list(parsed.index) if nodes is None else [node for node in nodes if node in parsed.index]
        iris = {node.value for node in self.subjects if isinstance(node, ox.NamedNode)}
        self.entities = [parsed.graph.entities[iri] for iri in sorted(iris & parsed.graph.entities.keys())]

    @cached_property
    def facts(self) -> Collection[Fact]:
        graph = self.parsed.graph
        return graph.facts if self._is_whole else {f for entity in self.entities for f in graph.facts_about(entity)}

    @cached_property
    def broken_facts(self) -> dict[Any, list[ox.Triple]]:
        """For each node, those that have it as head or tail."""
        found = defaultdict(list)
        for fact in self.parsed.broken_facts:
            for node in {fact.subject, fact.object}:
                found[node].append(fact)
        return found

    @cached_property
    def narrower(self) -> dict[str, list[Entity]]:
        """For each IRI, the whole graph's entities that are directly below it."""
        found = defaultdict(list)
        for entity in self.parsed.graph.entities.values():
            for parent in entity.broader:
                found[parent].append(entity)
        return dict(found)


def affected_nodes(before: ParsedGraph, after: ParsedGraph, changed: Collection[ox.Triple]) -> set[Any] | None:
    """The nodes that have a part in any problem that comes with the `changed` triples. None if any node may."""
    subjects = {triple.subject for triple in changed}
    is_large = len(subjects) > len(after.index) / 2
    if is_large or before.graph.relations != after.graph.relations or before.changes_ontology(after, subjects):
        return None
    nodes = subjects | {triple.object for triple in changed if not isinstance(triple.object, ox.Literal)}
    # When a name's owner goes, those that have it as a synonym compete for it.
    for entity in Scope(before, subjects).entities:
        namesakes = (iri for _, name in entity.ranked_names() for iri in before.graph.entity_names.bearers(name))
        nodes.update(map(ox.NamedNode, namesakes))
    retyped = {t.subject.value for t in changed if t.predicate.value == v.TYPE and isinstance(t.subject, ox.NamedNode)}
    for iri in retyped & (before.graph.entities.keys() | after.graph.entities.keys()):
        graph = before.graph if iri in before.graph.entities else after.graph
        nodes.update(ox.NamedNode(end) for f in graph.facts_about(graph.entities[iri]) for end in (f.head, f.tail))
        nodes.update(map(ox.NamedNode, graph.entities[iri].broader))
    if retyped:
        nodes.update(ox.NamedNode(e.iri) for e in after.graph.entities.values() if not retyped.isdisjoint(e.broader))
    return nodes
