"""A legend from a graph or a vocabulary."""

from collections.abc import Iterator
from pathlib import Path

import pyoxigraph as ox

from ...core import limits
from ...core.errors import InputError
from ..exchange.concepts import Concept, Vocabulary, is_rskg_graph
from ..exchange.rdf_files import read_rdf
from ..graph import Entity, KnowledgeGraph
from ..measurements import parse_range
from ..reader import ParsedGraph, default_graph, node_name
from ..vocabulary import Kind
from .from_table import whole_number
from .legend import Legend, LegendClass


def legend_from_graph(path: Path) -> Legend:
    parsed = ParsedGraph(read_rdf(path).triples)
    for node, reason in parsed.bad_values:
        raise InputError(f"{path}: '{node_name(node)}': {reason}")
    classes = _from_entities(parsed) if is_rskg_graph(parsed) else _from_concepts(Vocabulary(parsed).concepts)
    return Legend(tuple(classes), str(path))


def _from_concepts(concepts: list[Concept]) -> Iterator[LegendClass]:
    names = {concept.iri: concept.name for concept in concepts}
    for concept in concepts:
        yield LegendClass(
            concept.name,
            whole_number(concept.code),
            concept.map_color,
            names[concept.parents[0]] if concept.parents else None,
            definition=concept.definition,
            looks=tuple(concept.looks),
            synonyms=tuple(concept.synonyms[: limits.SYNONYMS_PER_CATEGORY]),
            measurements=tuple((key, parse_range(key, text)) for key, text in sorted(concept.measurements.items())),
        )


def _from_entities(parsed: ParsedGraph) -> Iterator[LegendClass]:
    """Those whose code is a number, and those above them. Where there are none, the scene categories."""
    graph = parsed.graph
    reached = [entity for entity in graph.entities.values() if whole_number(entity.code) is not None]
    reached = reached or graph.of_kind(Kind.SCENE)
    parents: dict[str, Entity | None] = {}
    for entity in reached:
        if entity.iri not in parents:
            parents[entity.iri] = parent = _parent(entity, graph)
            reached += [parent] if parent else []
    for iri in (node.value for node in parsed.index if isinstance(node, ox.NamedNode) and node.value in parents):
        entity, parent = graph.entities[iri], parents[iri]
        yield LegendClass(
            entity.label,
            whole_number(entity.code),
            entity.map_color,
            parent.label if parent else None,
            definition=entity.definition,
            looks=entity.looks,
            synonyms=entity.synonyms,
            measurements=tuple(sorted(graph.measurements(entity).items())),
        )


def _parent(entity: Entity, graph: KnowledgeGraph) -> Entity | None:
    usual = default_graph().entities
    above = [graph.entities[iri] for iri in entity.broader if iri in graph.entities]
    # Someone who gives codes to both 'vegetation' and 'forest' in a copy of the default graph wants both mapped.
    above = [p for p in above if not (p.code and entity.iri in usual and p.iri in usual[entity.iri].broader)]
    return min(above, key=lambda parent: (not parent.code, parent.iri in usual), default=None)
