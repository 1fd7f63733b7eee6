"""A legend from a graph file."""

from pathlib import Path

import pyoxigraph as ox

from ...core import limits
from ...core.errors import InputError
from ..graph import Entity, KnowledgeGraph
from ..reader import ParsedGraph, default_graph, load_graph, parse_graph
from ..vocabulary import Kind
from .from_table import whole_number
from .legend import Legend, LegendClass


def legend_from_graph(path: Path) -> Legend:
    """The entities that have a code, and those above them. Where none has a code, the scene categories."""
    parsed: ParsedGraph = parse_graph(path)
    graph = load_graph(path)
    reached = [entity for entity in graph.entities.values() if entity.code] or graph.of_kind(Kind.SCENE)
    limits.check_limit(len(reached), 2 * limits.CANDIDATES, f"classes in {path}")
    parents: dict[str, Entity | None] = {}
    for entity in reached:
        if entity.iri not in parents:
            parents[entity.iri] = parent = _parent(entity, graph)
            reached += [parent] if parent else []
    groups = {parent.iri for parent in parents.values() if parent}
    classes = []
    for iri in (node.value for node in parsed.index if isinstance(node, ox.NamedNode) and node.value in parents):
        entity, parent = graph.entities[iri], parents[iri]
        code = whole_number(entity.code)
        if entity.code and code is None and iri not in groups:
            raise InputError(
                f"{path}: '{entity.label}' has the code '{entity.code}'. "
                f"In a legend, a code is a whole number from 0 to {limits.CLASS_CODE}."
            )
        words = {"definition": entity.definition, "looks": entity.looks, "synonyms": entity.synonyms}
        measurements = tuple(sorted(graph.measurements(entity).items()))
        classes.append(
            LegendClass(
                entity.label, code, entity.map_color, parent and parent.label, measurements=measurements, **words
            )
        )
    return Legend(tuple(classes), str(path))


def _parent(entity: Entity, graph: KnowledgeGraph) -> Entity | None:
    usual = default_graph().entities
    above = [graph.entities[iri] for iri in entity.broader if iri in graph.entities]
    # Someone who gives codes to both 'vegetation' and 'forest' in a copy of the default graph wants both mapped.
    above = [p for p in above if not (p.code and entity.iri in usual and p.iri in usual[entity.iri].broader)]
    return min(above, key=lambda parent: (not parent.code, parent.iri in usual), default=None)
