"""Kernel ridge regression, which the examples, the fast path and the tagger all use."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats

_ROWS_AT_ONCE = 1_024


def gaussian_kernel(first: NDArray[Any], second: NDArray[Any], gamma: float) -> Floats:
    """k(x, z) = exp(-gamma |x - z|^2), for each pair of rows."""
    distances = np.square(first).sum(axis=1)[:, None] + np.square(second).sum(axis=1) - 2 * first @ second.T
    return np.asarray(np.exp(-gamma * distances))


@dataclass(frozen=True)
class KernelRidge:
    """f(x) = k(x, landmarks) weights. scikit-learn's takes a second to import, and keeps every training row."""

    landmarks: Floats
    weights: Floats
    gamma: float
    ridge: float

    @classmethod
    def fit(cls, points: Floats, targets: Floats, gamma: float, ridge: float, landmarks: Floats | None = None) -> Self:
        """The landmarks are the points themselves, unless fewer are given (the Nystrom method)."""
        if landmarks is None:
            return cls(points, np.linalg.solve(_regularised(points, gamma, ridge), targets), gamma, ridge)
        anchors = landmarks.astype(np.float64)
        system = ridge * _regularised(anchors, gamma, 1e-6 / ridge)
        wanted = np.zeros((len(anchors), targets.shape[1]))
        for start in range(0, len(points), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            likeness = gaussian_kernel(points[rows].astype(np.float64), anchors, gamma)
            system += likeness.T @ likeness
            wanted += likeness.T @ targets[rows]
        return cls(landmarks, np.linalg.solve(system, wanted).astype(np.float32), gamma, ridge)

    def predict(self, points: Floats) -> Floats:
        return gaussian_kernel(points, self.landmarks, self.gamma) @ self.weights

    def variance(self, points: Floats) -> Floats:
        """That of the Gaussian process whose mean is f. It is near 1 far from every landmark."""
        from scipy.linalg import solve_triangular

        whitened = solve_triangular(self._cholesky, gaussian_kernel(self.landmarks, points, self.gamma), lower=True)
        return np.asarray(1 - np.square(whitened).sum(axis=0))

    @cached_property
    def _cholesky(self) -> Floats:
        return np.linalg.cholesky(_regularised(self.landmarks, self.gamma, self.ridge))


def _regularised(points: NDArray[Any], gamma: float, ridge: float) -> NDArray[Any]:
    gram = gaussian_kernel(points, points, gamma)
    gram[np.diag_indices_from(gram)] += ridge
    return gram
