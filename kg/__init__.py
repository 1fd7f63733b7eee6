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
    from .drawing import draw_graph
    from .editing.diff import diff_graphs
    from .editing.saving import edit_graph, format_graph, init_graph
    from .exchange.exporting import export_graph
    from .exchange.importing import add_categories, import_file
    from .sparql.engine import SparqlEngine
    from .structure import graph_stats, neighbourhood, shortest_path, to_networkx
    from .validation.report import validate_graph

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
    "editing.diff": ["diff_graphs"],
    "drawing": ["draw_graph"],
    "exchange.exporting": ["export_graph"],
    "exchange.importing": ["add_categories", "import_file"],
    "sparql.engine": ["SparqlEngine"],
    "editing.saving": ["edit_graph", "format_graph", "init_graph"],
    "structure": ["graph_stats", "neighbourhood", "shortest_path", "to_networkx"],
    "validation.report": ["validate_graph"],
}


__getattr__ = lazy_names(__name__, _LAZY)
