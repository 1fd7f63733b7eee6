"""Where a graph's own vectors are kept, and which it uses when none are named."""

import hashlib
import logging
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import rskg_data

from ..core.errors import ModelError
from ..core.files import FilePath, cache_folder
from ..core.saved_model import MANIFEST_FILE
from ..kg import Entity, GraphSource, Kind, KnowledgeGraph, Relation, load_graph
from .space import GraphSpace
from .vectors import GraphVectors

VectorsSource = GraphVectors | FilePath | None


def cached_vectors_folder(graph_source: str) -> Path:
    """For a bundled graph, or one in a read-only folder. rskg 0.3.0 kept every graph's vectors here."""
    digest = hashlib.sha256(os.fsencode(graph_source)).hexdigest()[:16]
    return cache_folder() / "vectors" / f"{Path(graph_source).stem[:40]}-{digest}"


def vectors_folders(graph_source: str) -> list[Path]:
    """Where a graph's vectors are looked for, in order. `rskg embed` writes to the first."""
    file = Path(graph_source)
    cached = cached_vectors_folder(graph_source)
    if not file.is_absolute() or not file.is_file() or file.parent == rskg_data.FOLDER:
        return [cached]
    beside = file.with_name(file.name.removesuffix(".ttl") + ".vectors")
    is_writable = os.access(beside if beside.exists() else file.parent, os.W_OK)
    return [beside, cached] if is_writable else [cached, beside]


def store_vectors(vectors: GraphVectors, graph_source: str) -> Path:
    """Save vectors where every command finds them for this graph, and return that folder.

    Args:
        vectors: Vectors from `embed_graph`.
        graph_source: The graph's `source`.

    Example:
        >>> space = open_space("my.ttl")
        >>> store_vectors(space.vectors, space.graph.source)
    """
    folder = vectors_folders(graph_source)[0]
    cached = cached_vectors_folder(graph_source)
    vectors.save(folder)
    if folder != cached:
        with suppress(OSError):
            (cached / MANIFEST_FILE).unlink()  # first, so that no reader finds it without its weights
            shutil.rmtree(cached)
    return folder


def _own_vectors(graph_source: str) -> GraphVectors | None:
    """The vectors stored for this graph. If they are in the cache, they are moved beside it where possible."""
    folders = vectors_folders(graph_source)
    folder = next((folder for folder in folders if (folder / MANIFEST_FILE).exists()), None)
    if folder is None:
        return None
    try:
        vectors = GraphVectors.load(folder)
    except (ModelError, FileNotFoundError) as error:
        if not (folder / MANIFEST_FILE).exists():  # another process has just moved them
            return _own_vectors(graph_source)
        raise ModelError(
            f"This graph's vectors are damaged. Run 'rskg embed --force' on it, or delete {folder}. {error}"
        ) from error
    if folder != folders[0] and folder == cached_vectors_folder(graph_source):
        with suppress(OSError, ModelError):
            vectors = replace(vectors, source=str(store_vectors(vectors, graph_source)))
            logging.getLogger(__name__).info("Note: moved this graph's vectors from the cache to %s", vectors.source)
    return vectors


def find_vectors(graph: KnowledgeGraph, source: VectorsSource = None) -> GraphVectors:
    """The vectors given; else those that `rskg embed` stored for this graph; else the bundled ones."""
    if source is None:
        return _own_vectors(graph.source) or GraphVectors.load(rskg_data.VECTORS)
    vectors = _load(source)
    if vectors.by_entity.keys().isdisjoint(graph.entities):
        raise ModelError(f"These vectors have no entity of the graph '{graph.source}'. Give their graph with --graph.")
    return vectors


def open_space(graph: KnowledgeGraph | GraphSource = None, vectors: VectorsSource = None) -> GraphSpace:
    """Open a graph with its vectors. Entities that were edited since training are folded in.

    Args:
        graph: A graph, a Turtle file, `default` or `published`. Vectors from `embed_files` need none.
        vectors: Vectors or their folder. By default the graph's own, else the bundled ones.

    Example:
        >>> open_space("my.ttl").vector("harbor")
    """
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


def _load(source: GraphVectors | FilePath) -> GraphVectors:
    return source if isinstance(source, GraphVectors) else GraphVectors.load(Path(source))


class _PlainlyNamed:
    """A TSV file's names are not IRIs, so they are shown whole."""

    iri: str

    @cached_property
    def name(self) -> str:
        return self.iri


class _PlainEntity(_PlainlyNamed, Entity): ...


class _PlainRelation(_PlainlyNamed, Relation): ...
