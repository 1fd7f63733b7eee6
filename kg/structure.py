"""The graph's shape as a network."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import networkx as nx

from .graph import Fact, KnowledgeGraph
from .vocabulary import Kind


@dataclass(frozen=True)
class Stats:
    entities: int
    relations: int
    facts: int
    entities_by_kind: dict[str, int]
    facts_by_relation: dict[str, int]
    facts_per_scene: float
    #: The entities in the most facts, with their counts.
    hubs: dict[str, int]
    components: int
    largest_component: int
    without_facts: int
    without_definition: int


def to_networkx(graph: KnowledgeGraph) -> nx.MultiDiGraph:
    """A node an entity, keyed by IRI, and an edge a fact."""
    network = nx.MultiDiGraph()
    for iri, entity in graph.entities.items():
        network.add_node(iri, name=entity.name, label=entity.label, kind=str(entity.kind))
    for number, (head, relation, tail) in enumerate(graph.facts):
        network.add_edge(head, tail, key=number, relation=graph.relations[relation].name)
    return network


def undirected(graph: KnowledgeGraph) -> nx.Graph:
    network = nx.Graph()
    network.add_nodes_from(graph.entities)
    network.add_edges_from((fact.head, fact.tail) for fact in graph.facts)
    return network


def graph_stats(graph: KnowledgeGraph) -> Stats:
    by_relation = Counter(fact.relation for fact in graph.facts)
    degrees = Counter({entity: len(graph.facts_about(entity)) for entity in graph.entities.values()})
    scenes = graph.of_kind(Kind.SCENE)
    components = [len(component) for component in nx.connected_components(undirected(graph))]
    return Stats(
        entities=len(graph.entities),
        relations=len(graph.relations),
        facts=len(graph.facts),
        entities_by_kind={str(kind): len(graph.of_kind(kind)) for kind in Kind},
        facts_by_relation={graph.relations[iri].name: count for iri, count in by_relation.most_common()},
        facts_per_scene=round(sum(degrees[scene] for scene in scenes) / max(len(scenes), 1), 1),
        hubs={entity.name: count for entity, count in degrees.most_common(5)},
        components=len(components),
        largest_component=max(components, default=0),
        without_facts=sum(not count for count in degrees.values()),
        without_definition=sum(not entity.definition for entity in graph.entities.values()),
    )


def shortest_path(graph: KnowledgeGraph, start: str, end: str) -> list[Fact] | None:
    """The fewest facts, followed in either direction, that lead from one entity to another."""
    try:
        iris = nx.shortest_path(undirected(graph), graph.entity(start).iri, graph.entity(end).iri)
    except nx.NetworkXNoPath:
        return None
    return [
        next(fact for fact in graph.facts_about(graph.entities[here]) if there in (fact.head, fact.tail))
        for here, there in pairwise(iris)
    ]


def neighbourhood(graph: KnowledgeGraph, name: str, depth: int = 1) -> KnowledgeGraph:
    """The entities within `depth` facts of one, with the facts that lead to them."""
    distances = nx.single_source_shortest_path_length(undirected(graph), graph.entity(name).iri, cutoff=depth)
    inner = [graph.entities[iri] for iri, distance in distances.items() if distance < depth]
    facts = [fact for entity in inner for fact in graph.facts_about(entity)]
    return KnowledgeGraph((graph.entities[iri] for iri in distances), graph.relations.values(), facts, graph.source)
