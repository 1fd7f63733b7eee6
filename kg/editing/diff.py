"""What differs between two graphs in meaning. Layout, order, prefixes and comments don't count."""

from dataclasses import dataclass

import pyoxigraph as ox

from .. import vocabulary as v
from ..graph import Fact, KnowledgeGraph
from ..reader import ParsedGraph, node_name, parse_graph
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
    v.SUB_PROPERTY: "group",
}


@dataclass(frozen=True)
class Changes:
    """What one graph has and the other lacks."""

    entities: list[str]
    relations: list[str]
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
    return diff_parsed(parse_graph(old), parse_graph(new))


def diff_parsed(old: ParsedGraph, new: ParsedGraph) -> GraphDiff:
    removed, added = differences(old.triples, new.triples)
    return GraphDiff(_changes(added, new.graph, old.graph), _changes(removed, old.graph, new.graph))


def _changes(triples: set[ox.Triple], graph: KnowledgeGraph, other: KnowledgeGraph) -> Changes:
    entities = [entity.name for iri, entity in graph.entities.items() if iri not in other.entities]
    relations = [relation.name for iri, relation in graph.relations.items() if iri not in other.relations]
    changes = Changes(entities, relations, facts=[], words=[], other=[])
    for triple in sorted(triples, key=str):
        fact = Fact(*(getattr(node, "value", "") for node in triple))
        term = graph.entities.get(fact.head) or graph.relations.get(fact.head)
        if fact.head in graph.entities and fact.relation in graph.relations and fact.tail in graph.entities:
            changes.facts.append(graph.named(fact))
        elif term and fact.relation in _FIELDS:
            changes.words.append((term.name, _FIELDS[fact.relation], node_name(triple.object)))
        else:
            changes.other.append(f"{triple} .")
    return changes
