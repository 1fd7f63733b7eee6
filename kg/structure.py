"""The graph's shape as a network."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import networkx as nx

from .graph import Fact, KnowledgeGraph
from .reader import load_graph
from .sources import GraphSource
from .vocabulary import Kind


@dataclass(frozen=True)
class Stats:
    """Counts of a graph's contents, and how they connect."""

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


def undirected(graph: KnowledgeGraph) -> nx.Graph:
    network = nx.Graph()
    network.add_nodes_from(graph.entities)
    network.add_edges_from((fact.head, fact.tail) for fact in graph.facts)
    return network


def graph_stats(graph: KnowledgeGraph | GraphSource = None) -> Stats:
    """Count the entities, relations and facts, and find the hubs and connected components.

    Args:
        graph: A graph, or what `load_graph` takes.

    Example:
        >>> hubs = graph_stats("my.ttl").hubs
    """
    graph = load_graph(graph)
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


def shortest_path(graph: KnowledgeGraph | GraphSource, start: str, end: str) -> list[Fact] | None:
    """The fewest facts, followed in either direction, that join two entities. None if none do.

    Args:
        graph: A graph, or what `load_graph` takes.
        start, end: The entities' names.

    Example:
        >>> facts = shortest_path("my.ttl", "harbor", "forest")
    """
    graph = load_graph(graph)
    try:
        iris = nx.shortest_path(undirected(graph), graph.entity(start).iri, graph.entity(end).iri)
    except nx.NetworkXNoPath:
        return None
    return [
        next(fact for fact in graph.facts_about(graph.entities[here]) if there in (fact.head, fact.tail))
        for here, there in pairwise(iris)
    ]


def neighbourhood(graph: KnowledgeGraph | GraphSource, name: str, depth: int = 1) -> KnowledgeGraph:
    """The entities near one entity, with the facts that lead to them.

    Args:
        graph: A graph, or what `load_graph` takes.
        name, depth: The entity, and how many facts away from it to reach.

    Example:
        >>> near = neighbourhood("my.ttl", "harbor", depth=2)
    """
    graph = load_graph(graph)
    distances = nx.single_source_shortest_path_length(undirected(graph), graph.entity(name).iri, cutoff=depth)
    inner = [graph.entities[iri] for iri, distance in distances.items() if distance < depth]
    facts = [fact for entity in inner for fact in graph.facts_about(entity)]
    return KnowledgeGraph((graph.entities[iri] for iri in distances), graph.relations.values(), facts, graph.source)
