"""Evidence from images whose category is known: a user's examples, or the classes that a DAN has seen."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Indices, softmax
from .kernel_ridge import KernelRidge, gaussian_kernel

# Chosen on the first half of each UCM and AID class.
_WIDE_GAMMA = 1.5
_RIDGE = 0.05
_LOCAL_GAMMA = 7.5
_PULL = 5.0
_FULL_PULL_EXAMPLES = 5
EXAMPLES_WEIGHT = 10.0


def redistribute(logits: Floats, columns: Indices, evidence: Floats) -> Floats:
    """Let evidence reorder some candidates without lifting the best of them. Evidence that only some
    candidates have then can't crowd out the others."""
    old = logits[:, columns]
    new = old + evidence
    result = logits.copy()
    result[:, columns] = new + (old.max(axis=1) - new.max(axis=1))[:, None]
    return result


class Exemplars:
    """Kernel ridge regression from images to their candidates, which tells those candidates apart."""

    def __init__(self, features: Floats, targets: Indices, gamma: float = _WIDE_GAMMA, ridge: float = _RIDGE) -> None:
        self.features = features
        self.columns = np.unique(targets)
        marks = (targets[:, None] == self.columns).astype(np.float32)
        self._ridge = KernelRidge.fit(features, marks, gamma, ridge)

    def apply(self, logits: Floats, features: Floats, weight: float | Floats) -> Floats:
        votes = self._ridge.predict(features)
        return redistribute(logits, self.columns, np.asarray(weight * votes, dtype=np.float32))


@dataclass(frozen=True)
class Correction:
    """Kernel logistic regression on top of existing scores. It lifts a category only near those of its
    examples that the scores get wrong, so it works even if just one category has examples."""

    features: Floats
    weights: Floats

    @classmethod
    def fit(cls, features: Floats, targets: Indices, logits: Floats) -> Correction:
        gram = gaussian_kernel(features, features, _LOCAL_GAMMA)
        truth = np.eye(logits.shape[1], dtype=np.float32)[targets]
        pull = (_PULL * np.minimum(1, _FULL_PULL_EXAMPLES / np.bincount(targets)[targets]))[:, None].astype(np.float32)
        # A softmax's slope is at most a half, so these steps can't overshoot.
        step = 1 / (1 + pull * gram.sum(axis=1, keepdims=True) / 2)
        weights = np.zeros_like(logits)
        for _ in range(60):
            weights += step * (pull * (truth - softmax(logits + gram @ weights)) - weights)
        return cls(features, weights)

    def bonus(self, features: Floats) -> Floats:
        return gaussian_kernel(features, self.features, _LOCAL_GAMMA) @ self.weights
