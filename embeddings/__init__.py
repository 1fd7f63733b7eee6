"""Graph embeddings: train them, compare entities and export them. Only training imports PyKEEN and torch."""

from ..core.saved_model import EncoderRecord, Manifest
from .embed import EmbeddingRun, embed_files, embed_graph
from .exploring import Neighbour, Suggestion, similar, suggest
from .exporting import export_vectors
from .plotting import plot_vectors
from .settings import EmbeddingSettings
from .space import GraphSpace
from .store import (
    VectorsSource,
    cached_vectors_folder as cached_vectors_folder,
    find_vectors as find_vectors,
    open_space,
    store_vectors,
    vectors_folders as vectors_folders,
)
from .vectors import GraphVectors

__all__ = [
    "EmbeddingRun",
    "EmbeddingSettings",
    "EncoderRecord",
    "GraphSpace",
    "GraphVectors",
    "Manifest",
    "Neighbour",
    "Suggestion",
    "VectorsSource",
    "embed_files",
    "embed_graph",
    "export_vectors",
    "open_space",
    "plot_vectors",
    "similar",
    "store_vectors",
    "suggest",
]
