"""Measures of classification."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Floats, Indices

_CALIBRATION_BINS = 15


def mean_class_accuracy(truth: Indices, predicted: Indices) -> float:
    """The mean, over the classes in `truth`, of the share of each class's images that are right."""
    return float(np.mean([np.mean(predicted[truth == label] == label) for label in np.unique(truth)]))


def calibration_error(truth: Indices, scores: Floats) -> float:
    """Expected calibration error: how far the best score is from the share that is right, over equal bins."""
    gaps = scores.max(axis=1) - (scores.argmax(axis=1) == truth)
    bins = np.minimum(scores.max(axis=1) * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, weights=gaps)).sum() / len(truth))


def classification_metrics(truth: Indices, scores: Floats) -> dict[str, float]:
    predicted = scores.argmax(axis=1)
    return {
        "accuracy": float(np.mean(predicted == truth)),
        "mean_class_accuracy": mean_class_accuracy(truth, predicted),
        "calibration_error": calibration_error(truth, scores),
    }


def zero_shot_metrics(truth: Indices, scores: Floats, unseen: Indices) -> dict[str, float]:
    """Mean class accuracy on the unseen classes with only them as candidates (ZSL), and on the seen and the
    unseen classes with all as candidates (GZSL)."""
    is_unseen, predicted = np.isin(truth, unseen), scores.argmax(axis=1)
    if is_unseen.all() or not is_unseen.any():
        return {}
    seen, others = (mean_class_accuracy(truth[rows], predicted[rows]) for rows in (~is_unseen, is_unseen))
    return {
        "zsl_accuracy": mean_class_accuracy(truth[is_unseen], unseen[scores[is_unseen][:, unseen].argmax(axis=1)]),
        "seen_accuracy": seen,
        "unseen_accuracy": others,
        "harmonic_mean": 2 * seen * others / (seen + others) if seen + others else 0.0,
    }
