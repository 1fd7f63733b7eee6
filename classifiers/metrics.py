"""Measures of classification."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Indices


def mean_class_accuracy(truth: Indices, predicted: Indices) -> float:
    """The mean, over the classes in `truth`, of the share of each class's images that are right."""
    return float(np.mean([np.mean(predicted[truth == label] == label) for label in np.unique(truth)]))


def harmonic_mean(seen: float, unseen: float) -> float:
    return 2 * seen * unseen / (seen + unseen) if seen + unseen else 0.0
