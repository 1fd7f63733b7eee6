"""Measures of tagging, and the thresholds that turn scores into tags."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats

Marks = NDArray[np.bool_]

#: With fewer validation images that have it, or that lack it, a label takes the pooled threshold.
FEWEST_FOR_OWN_THRESHOLD = 10


@dataclass(frozen=True)
class LabelMetrics:
    images: int
    #: None for a label that no image has.
    average_precision: float | None
    precision: float
    recall: float
    f1: float


def average_precision(truth: Marks, scores: Floats) -> float:
    """The precision at each distinct score, weighted by the recall that it adds."""
    _, hits, taken = _cuts(truth, scores)
    return float(np.sum(np.diff(hits, prepend=0) * hits / taken) / hits[-1])


def mean_average_precision(truth: Marks, scores: Floats) -> float:
    """Over the labels that some image has."""
    return float(np.mean([average_precision(t, s) for t, s in zip(truth.T, scores.T, strict=True) if t.any()]))


def label_metrics(truth: Marks, scores: Floats, present: Marks) -> LabelMetrics:
    ranking = average_precision(truth, scores) if truth.any() else None
    return LabelMetrics(int(truth.sum()), ranking, *_precision_recall_f1(truth, present))


def tagging_metrics(truth: Marks, scores: Floats, present: Marks) -> dict[str, float]:
    """Overall (O) measures pool every label's decisions. Class (C) ones are means over the labels that some
    image has."""
    each = [_precision_recall_f1(t, p) for t, p in zip(truth.T, present.T, strict=True) if t.any()]
    values = [
        mean_average_precision(truth, scores),
        *_precision_recall_f1(truth, present),
        *np.mean(each, axis=0).tolist(),
    ]
    return dict(zip(("mAP", "OP", "OR", "OF1", "CP", "CR", "CF1"), values, strict=True))


def _precision_recall_f1(truth: Marks, present: Marks) -> tuple[float, float, float]:
    hits, wanted, given = int((truth & present).sum()), int(truth.sum()), int(present.sum())
    return hits / max(given, 1), hits / max(wanted, 1), 2 * hits / max(wanted + given, 1)


def fit_thresholds(truth: Marks, scores: Floats) -> Floats:
    """For each label the threshold with the best F1. A rare label takes the one that is best for all together."""
    is_enough = np.minimum(truth.sum(axis=0), (~truth).sum(axis=0)) >= FEWEST_FOR_OWN_THRESHOLD
    pooled = _best_threshold(truth.ravel(), scores.ravel()) if truth.any() else 0.5
    own = [_best_threshold(truth[:, n], scores[:, n]) if is_enough[n] else pooled for n in range(truth.shape[1])]
    return np.array(own, dtype=np.float32)


def _best_threshold(truth: Marks, scores: Floats) -> float:
    levels, hits, taken = _cuts(truth, scores)
    best = int(np.argmax(hits / (taken + hits[-1])))
    # Halfway to the next score down, since any threshold between the two does as well.
    return float(levels[best] + (levels[best + 1] if best + 1 < len(levels) else 0)) / 2


def _cuts(truth: Marks, scores: Floats) -> tuple[Floats, NDArray[np.int64], NDArray[np.int64]]:
    """Each distinct score from the top, with the true and the total number of images at or above it."""
    order = np.argsort(-scores, kind="stable")
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    return scores[order][ends], np.cumsum(truth[order])[ends], ends + 1
