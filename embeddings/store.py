"""Which vectors a graph uses when none are named."""

from __future__ import annotations

import hashlib
import os
from functools import cached_property
from pathlib import Path

import rskg_data

from ..core.errors import ModelError
from ..core.files import cache_folder
from ..core.saved_model import MANIFEST_FILE
from ..kg import Entity, GraphSource, Kind, KnowledgeGraph, Relation, load_graph
from .space import GraphSpace
from .vectors import GraphVectors

VectorsSource = GraphVectors | str | os.PathLike[str] | None


def cached_vectors_folder(graph_source: str) -> Path:
    """Where `rskg embed` keeps a graph's vectors. It follows the graph's path, so that it survives edits."""
    digest = hashlib.sha256(os.fsencode(graph_source)).hexdigest()[:16]
    return cache_folder() / "vectors" / f"{Path(graph_source).stem[:40]}-{digest}"


def find_vectors(graph: KnowledgeGraph, source: VectorsSource = None) -> GraphVectors:
    """The vectors given; else those that `rskg embed` stored for this graph; else the bundled ones."""
    if source is None:
        cached = cached_vectors_folder(graph.source)
        if not (cached / MANIFEST_FILE).exists():
            return GraphVectors.load(rskg_data.VECTORS)
        try:
            return GraphVectors.load(cached)
        except ModelError as error:
            raise ModelError(
                f"The vectors that 'rskg embed' stored for this graph are damaged. Run it again, or delete {cached}."
            ) from error
    vectors = _load(source)
    if vectors.by_entity.keys().isdisjoint(graph.entities):
        raise ModelError(f"These vectors have no entity of the graph '{graph.source}'. Give their graph with --graph.")
    return vectors


def open_space(graph: KnowledgeGraph | GraphSource = None, vectors: VectorsSource = None) -> GraphSpace:
    """A graph with its vectors. Vectors that were trained on TSV files need no graph."""
    vectors = None if vectors is None else _load(vectors)
    if vectors and graph is None and vectors.manifest.graph_fingerprint is None:
        entities = (_PlainEntity(iri=name, label=name, kind=Kind.ELEMENT) for name in vectors.manifest.entities)
        relations = (_PlainRelation(iri=name, label=name) for name in vectors.manifest.relations)
        return GraphSpace(KnowledgeGraph(entities, relations, vectors.facts, "the train file"), vectors)
    graph = load_graph(graph)
    space = GraphSpace(graph, find_vectors(graph, vectors))
    if not space.entities:
        raise ModelError(f"No entity of {graph.source} has a vector yet. Run 'rskg embed' on it.")
    return space


def _load(source: GraphVectors | str | os.PathLike[str]) -> GraphVectors:
    return source if isinstance(source, GraphVectors) else GraphVectors.load(Path(source))


class _PlainlyNamed:
    """A TSV file's names are not IRIs, so nothing is cut from them."""

    iri: str

    @cached_property
    def name(self) -> str:
        return self.iri


class _PlainEntity(_PlainlyNamed, Entity): ...


class _PlainRelation(_PlainlyNamed, Relation): ...
