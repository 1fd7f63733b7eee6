"""The knowledge graph. Nothing here imports torch, and each name loads its libraries on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.lazy import lazy_names
from .graph import Entity, Fact, KnowledgeGraph, Relation
from .reader import load_graph
from .sources import GraphSource
from .vocabulary import Kind

if TYPE_CHECKING:
    from .categories import Category
    from .diff import diff_graphs
    from .drawing import draw_graph
    from .exporting import export_graph
    from .importing import add_categories, import_file
    from .query import SparqlEngine
    from .saving import edit_graph, format_graph, init_graph
    from .structure import graph_stats, neighbourhood, shortest_path, to_networkx
    from .validation import validate_graph

__all__ = [
    "Category",
    "Entity",
    "Fact",
    "GraphSource",
    "Kind",
    "KnowledgeGraph",
    "Relation",
    "SparqlEngine",
    "add_categories",
    "diff_graphs",
    "draw_graph",
    "edit_graph",
    "export_graph",
    "format_graph",
    "graph_stats",
    "import_file",
    "init_graph",
    "load_graph",
    "neighbourhood",
    "shortest_path",
    "to_networkx",
    "validate_graph",
]

_LAZY = {
    "categories": ["Category"],
    "diff": ["diff_graphs"],
    "drawing": ["draw_graph"],
    "exporting": ["export_graph"],
    "importing": ["add_categories", "import_file"],
    "query": ["SparqlEngine"],
    "saving": ["edit_graph", "format_graph", "init_graph"],
    "structure": ["graph_stats", "neighbourhood", "shortest_path", "to_networkx"],
    "validation": ["validate_graph"],
}


__getattr__ = lazy_names(__name__, _LAZY)
