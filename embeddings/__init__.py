"""Graph embeddings. PyKEEN and torch are imported only when training starts."""

from .embed import EmbeddingRun, embed_graph
from .settings import EmbeddingSettings
from .space import GraphSpace
from .store import VectorsSource, cached_vectors_folder, find_vectors
from .vectors import GraphVectors

__all__ = [
    "EmbeddingRun",
    "EmbeddingSettings",
    "GraphSpace",
    "GraphVectors",
    "VectorsSource",
    "cached_vectors_folder",
    "embed_graph",
    "find_vectors",
]
