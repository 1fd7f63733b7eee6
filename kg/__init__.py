"""The knowledge graph. Nothing here imports torch."""

from .graph import Entity, Fact, KnowledgeGraph, Relation
from .reader import load_graph
from .sources import GraphSource, init_graph
from .validation import validate_graph
from .vocabulary import Kind

__all__ = [
    "Entity",
    "Fact",
    "GraphSource",
    "Kind",
    "KnowledgeGraph",
    "Relation",
    "init_graph",
    "load_graph",
    "validate_graph",
]
