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


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2), dtype=np.float32)


def log_odds(chances: ArrayLike) -> Floats:
    """The inverse of `sigmoid`. No chance counts as nearer to 0 or 1 than a hundredth."""
    kept = np.clip(chances, 0.01, 0.99)
    return np.asarray(np.log(kept / (1 - kept)), dtype=np.float32)


def unit(vectors: ArrayLike) -> Floats:
    """Scale to length 1 along the last axis. A zero vector stays zero."""
    array = np.asarray(vectors, dtype=np.float32)
    lengths = np.linalg.norm(array, axis=-1, keepdims=True)
    return np.asarray(array / np.maximum(lengths, 1e-12), dtype=np.float32)
