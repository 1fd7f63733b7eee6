"""Which vectors a graph uses when none are named."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

import rskg_data

from ..core.files import cache_folder
from ..core.saved_model import MANIFEST_FILE
from ..kg import KnowledgeGraph
from .vectors import GraphVectors

VectorsSource = GraphVectors | str | os.PathLike[str] | None


def cached_vectors_folder(graph_source: str) -> Path:
    """Where `rskg embed` keeps a graph's vectors. It follows the graph's path, so that it survives edits."""
    digest = hashlib.sha256(os.fsencode(graph_source)).hexdigest()[:16]
    return cache_folder() / "vectors" / f"{Path(graph_source).stem[:40]}-{digest}"


def find_vectors(graph: KnowledgeGraph, source: VectorsSource = None) -> GraphVectors:
    """The vectors given; else those that `rskg embed` stored for this graph; else the bundled ones."""
    if isinstance(source, GraphVectors):
        return source
    if source is not None:
        return GraphVectors.load(Path(source))
    cached = cached_vectors_folder(graph.source)
    return GraphVectors.load(cached if (cached / MANIFEST_FILE).exists() else rskg_data.VECTORS)
