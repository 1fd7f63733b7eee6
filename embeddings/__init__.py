"""Graph embeddings. PyKEEN and torch are imported only when training starts."""

from .embed import EmbeddingRun, embed_files, embed_graph
from .exploring import similar, suggest
from .exporting import export_vectors
from .settings import EmbeddingSettings
from .space import GraphSpace
from .store import VectorsSource, cached_vectors_folder, find_vectors, open_space, store_vectors, vectors_folders
from .vectors import GraphVectors

__all__ = [
    "EmbeddingRun",
    "EmbeddingSettings",
    "GraphSpace",
    "GraphVectors",
    "VectorsSource",
    "cached_vectors_folder",
    "embed_files",
    "embed_graph",
    "export_vectors",
    "find_vectors",
    "open_space",
    "similar",
    "store_vectors",
    "suggest",
    "vectors_folders",
]
