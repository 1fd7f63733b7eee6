"""The graph's shape as a network."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import networkx as nx

from .graph import KnowledgeGraph
from .vocabulary import Kind


@dataclass(frozen=True)
class Stats:
    entities: int
    relations: int
    facts: int
    entities_by_kind: dict[str, int]
    facts_by_relation: dict[str, int]
    components: int


def to_networkx(graph: KnowledgeGraph) -> nx.MultiDiGraph:
    """A node an entity, keyed by IRI, and an edge a fact."""
    network = nx.MultiDiGraph()
    for iri, entity in graph.entities.items():
        network.add_node(iri, name=entity.name, label=entity.label, kind=str(entity.kind))
    for head, relation, tail in graph.facts:
        network.add_edge(head, tail, relation=graph.relations[relation].name)
    return network


def graph_stats(graph: KnowledgeGraph) -> Stats:
    by_relation = Counter(graph.relations[fact.relation].name for fact in graph.facts)
    return Stats(
        entities=len(graph.entities),
        relations=len(graph.relations),
        facts=len(graph.facts),
        entities_by_kind={str(kind): len(graph.of_kind(kind)) for kind in Kind},
        facts_by_relation=dict(by_relation.most_common()),
        components=nx.number_weakly_connected_components(to_networkx(graph)),
    )
