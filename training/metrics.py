"""Measures of classification and of tagging, and the thresholds that turn scores into tags."""

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from ..core.arrays import Floats, Indices

Marks = NDArray[np.bool_]
_CALIBRATION_BINS = 15
# With fewer validation images that have it, or that lack it, a label takes the threshold of all labels together.
_FEWEST_FOR_OWN_THRESHOLD = 10


def mean_class_accuracy(truth: Indices, predicted: Indices) -> float:
    """The mean, over the classes in `truth`, of the share of each class's images that are right."""
    return float(metrics.recall_score(truth, predicted, labels=np.unique(truth), average="macro"))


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


def mean_average_precision(truth: Marks, scores: Floats) -> float:
    """Over the labels that some image has."""
    columns = zip(truth.T, scores.T, strict=True)
    return float(np.mean([metrics.average_precision_score(t, s) for t, s in columns if t.any()]))


def label_metrics(truth: Marks, scores: Floats, present: Marks) -> dict[str, float | None]:
    """Of one label."""
    ranking = float(metrics.average_precision_score(truth, scores)) if truth.any() else None
    decisions = dict(zip(("precision", "recall", "f1"), _precision_recall_f1(truth, present), strict=True))
    return {"images": int(truth.sum()), "average_precision": ranking, **decisions}


def tagging_metrics(truth: Marks, scores: Floats, present: Marks) -> dict[str, float]:
    """Overall (O) measures pool every label's decisions. Class (C) ones are means over the labels that some
    image has."""
    each = [_precision_recall_f1(t, p) for t, p in zip(truth.T, present.T, strict=True) if t.any()]
    overall = _precision_recall_f1(truth.ravel(), present.ravel())
    values = [mean_average_precision(truth, scores), *overall, *np.mean(each, axis=0).tolist()]
    return dict(zip(("mAP", "OP", "OR", "OF1", "CP", "CR", "CF1"), values, strict=True))


def _precision_recall_f1(truth: Marks, present: Marks) -> list[float]:
    found = metrics.precision_recall_fscore_support(truth, present, average="binary", zero_division=0)
    return [float(value) for value in found[:3]]


def fit_thresholds(truth: Marks, scores: Floats) -> Floats:
    """For each label the threshold with the best F1. A rare label takes the one that is best for all together."""
    is_enough = np.minimum(truth.sum(axis=0), (~truth).sum(axis=0)) >= _FEWEST_FOR_OWN_THRESHOLD
    pooled = _best_threshold(truth.ravel(), scores.ravel()) if truth.any() else 0.5
    own = [_best_threshold(truth[:, n], scores[:, n]) if is_enough[n] else pooled for n in range(truth.shape[1])]
    return np.array(own, dtype=np.float32)


def _best_threshold(truth: Marks, scores: Floats) -> float:
    precision, recall, levels = metrics.precision_recall_curve(truth, scores)
    f1 = (precision * recall / (precision + recall).clip(min=1e-12))[:-1]
    best = np.flatnonzero(np.isclose(f1, f1.max()))[-1]
    # Halfway to the next score down, since any threshold between the two does as well.
    return float(levels[best] + (levels[best - 1] if best else 0)) / 2
