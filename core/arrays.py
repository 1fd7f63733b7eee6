"""The array types and the few operations on them that every part needs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]


def softmax(logits: Floats) -> Floats:
    """Along the last axis."""
    return np.asarray(np.exp(logits - log_sum_exp(logits)[..., None]), dtype=np.float32)


def log_sum_exp(logits: Floats) -> Floats:
    """Along the last axis. Of no values, minus infinity."""
    return np.asarray(np.logaddexp.reduce(logits, axis=-1, dtype=np.float64))


def unit(vectors: ArrayLike) -> Floats:
    """Scale to length 1 along the last axis. A zero vector stays zero."""
    array = np.asarray(vectors, dtype=np.float32)
    lengths = np.linalg.norm(array, axis=-1, keepdims=True)
    return np.asarray(array / np.maximum(lengths, 1e-12), dtype=np.float32)
