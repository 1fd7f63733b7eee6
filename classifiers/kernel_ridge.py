"""Kernel ridge regression, which the examples, the fast path, pixel maps and the tagger all use."""

from collections.abc import Callable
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


def laplacian_kernel(first: NDArray[Any], second: NDArray[Any], gamma: float) -> Floats:
    """k(x, z) = exp(-gamma |x - z|). Pixel maps spend much of their time here, so it works in place."""
    distances = first @ (-2 * second.T)
    distances += np.einsum("ij,ij->i", first, first)[:, None]
    distances += np.einsum("ij,ij->i", second, second)
    np.sqrt(np.abs(distances, out=distances), out=distances)
    distances *= -gamma
    return np.asarray(np.exp(distances, out=distances))


Kernel = Callable[[NDArray[Any], NDArray[Any], float], Floats]


@dataclass(frozen=True)
class KernelRidge:
    """f(x) = k(x, landmarks) weights. scikit-learn's takes a second to import, and keeps every training row."""

    landmarks: Floats
    weights: Floats
    gamma: float
    ridge: float
    kernel: Kernel = gaussian_kernel

    @classmethod
    def fit(
        cls,
        points: Floats,
        targets: Floats,
        gamma: float,
        ridge: float,
        landmarks: Floats | None = None,
        kernel: Kernel = gaussian_kernel,
    ) -> Self:
        """The landmarks are the points themselves, unless fewer are given (the Nystrom method)."""
        if landmarks is None:
            return cls(
                points, np.linalg.solve(_regularised(kernel, points, gamma, ridge), targets), gamma, ridge, kernel
            )
        anchors = landmarks.astype(np.float64)
        system = ridge * _regularised(kernel, anchors, gamma, 1e-6 / ridge)
        wanted = np.zeros((len(anchors), targets.shape[1]))
        for start in range(0, len(points), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            likeness = kernel(points[rows].astype(np.float64), anchors, gamma)
            system += likeness.T @ likeness
            wanted += likeness.T @ targets[rows]
        return cls(landmarks, np.linalg.solve(system, wanted).astype(np.float32), gamma, ridge, kernel)

    def predict(self, points: Floats) -> Floats:
        runs = (points[start : start + _ROWS_AT_ONCE] for start in range(0, len(points) or 1, _ROWS_AT_ONCE))
        return np.concatenate([self.kernel(run, self.landmarks, self.gamma) @ self.weights for run in runs])

    def variance(self, points: Floats) -> Floats:
        """That of the Gaussian process whose mean is f. It is near 1 far from every landmark."""
        from scipy.linalg import solve_triangular

        whitened = solve_triangular(self._cholesky, self.kernel(self.landmarks, points, self.gamma), lower=True)
        return np.asarray(1 - np.square(whitened).sum(axis=0))

    @cached_property
    def _cholesky(self) -> Floats:
        return np.linalg.cholesky(_regularised(self.kernel, self.landmarks, self.gamma, self.ridge))


def _regularised(kernel: Kernel, points: NDArray[Any], gamma: float, ridge: float) -> NDArray[Any]:
    gram = kernel(points, points, gamma)
    gram[np.diag_indices_from(gram)] += ridge
    return gram
