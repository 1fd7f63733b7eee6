"""What differs between two graphs in meaning. Layout, order, prefixes and comments don't count."""

from contextlib import suppress
from dataclasses import dataclass

import pyoxigraph as ox

from ...core.errors import InputError
from .. import vocabulary as v
from ..graph import Fact, KnowledgeGraph
from ..measurements import PROPERTIES
from ..reader import VALUE_PARSERS, node_name, parse_graph
from ..sources import GraphSource
from ..turtle.blank_nodes import differences

_FIELDS = {
    v.TYPE: "kind",
    v.LABEL: "label",
    v.PREFERRED_LABEL: "label",
    v.SYNONYM: "synonym",
    v.HIDDEN_NAME: "hidden name",
    v.DEFINITION: "definition",
    v.BROADER: "broader",
    v.LOOK: "look",
    v.CODE: "code",
    v.MAP_COLOR: "map color",
    v.SUB_PROPERTY: "group",
}


@dataclass(frozen=True)
class Changes:
    """What one graph has and the other lacks."""

    entities: list[str]
    relations: list[str]
    #: Measurements are among them.
    facts: list[tuple[str, str, str]]
    #: A name, one of its fields, such as `definition`, and the value.
    words: list[tuple[str, str, str]]
    #: Any other triples, as N-Triples.
    other: list[str]

    def __bool__(self) -> bool:
        return any(vars(self).values())


@dataclass(frozen=True)
class GraphDiff:
    """What was added and removed between two graphs. It is false if nothing was."""

    added: Changes
    removed: Changes

    def __bool__(self) -> bool:
        return bool(self.added or self.removed)


def diff_graphs(old: GraphSource, new: GraphSource = None) -> GraphDiff:
    """Compare two graphs in meaning. Layout, comments and blank node labels don't count.

    Args:
        old, new: Each is a Turtle file, `default` or `published`. Without `new`: `$RSKG_GRAPH`, else `default`.

    Example:
        >>> new_facts = diff_graphs("published", "my.ttl").added.facts
    """
    first, second = parse_graph(old), parse_graph(new)
    return diff_triples(*differences(first.triples, second.triples), first.graph, second.graph)


def diff_triples(removed: set[ox.Triple], added: set[ox.Triple], old: KnowledgeGraph, new: KnowledgeGraph) -> GraphDiff:
    """`removed` are the triples that only `old` has, and `added` those that only `new` has."""
    removed, added = set(map(_in_standard_form, removed)), set(map(_in_standard_form, added))
    return GraphDiff(_changes(added - removed, new, old), _changes(removed - added, old, new))


def _in_standard_form(triple: ox.Triple) -> ox.Triple:
    """40, "40" and "40 m" are one size, and "white" and "#FFF" one map colour."""
    predicate = triple.predicate.value
    if predicate in VALUE_PARSERS and isinstance(triple.object, ox.Literal):
        with suppress(InputError):
            value = VALUE_PARSERS[predicate](triple.object.value)
            return ox.Triple(triple.subject, triple.predicate, ox.Literal(str(value)))
    return triple


def _changes(triples: set[ox.Triple], graph: KnowledgeGraph, other: KnowledgeGraph) -> Changes:
    entities = [entity.name for iri, entity in graph.entities.items() if iri not in other.entities]
    relations = [relation.name for iri, relation in graph.relations.items() if iri not in other.relations]
    changes = Changes(entities, relations, facts=[], words=[], other=[])
    for triple in sorted(triples, key=str):
        fact = Fact(*(getattr(node, "value", "") for node in triple))
        term = graph.entities.get(fact.head) or graph.relations.get(fact.head)
        if fact.head in graph.entities and fact.relation in graph.relations and fact.tail in graph.entities:
            changes.facts.append(graph.named(fact))
        elif term and fact.relation in PROPERTIES:
            changes.facts.append((term.name, graph.quantity_names[PROPERTIES[fact.relation]], fact.tail))
        elif term and fact.relation in _FIELDS:
            changes.words.append((term.name, _FIELDS[fact.relation], node_name(triple.object)))
        else:
            changes.other.append(f"{triple} .")
    return changes
