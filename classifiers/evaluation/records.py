"""The result of an evaluation, and the record that lets it be repeated."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np

from ...core.arrays import Floats, Indices
from ...core.errors import ImageError
from ...core.notes import Note
from ...imagery.scenes import Scene
from ...training.metrics import Marks, label_metrics
from ..predictor import Predictor


@dataclass(frozen=True)
class Evaluation:
    """How a classifier or a tagger did on labelled images."""

    metrics: dict[str, float]
    #: The versions, fingerprints and options of the run.
    record: dict[str, Any]
    labels: list[str]
    images: list[Scene]
    #: These three have the shape (images, labels). Over splits, an image has a row for each.
    truth: Marks
    scores: Floats
    predicted: Marks
    notes: list[Note]
    unreadable: list[ImageError]
    #: Whether an image may have several labels.
    is_multilabel: bool = False
    #: The metrics of each split, of which `metrics` is the mean.
    splits: list[dict[str, float]] = field(default_factory=list)

    @cached_property
    def label_metrics(self) -> dict[str, dict[str, float | None]]:
        """Each label's images, average precision, precision, recall and F1."""
        columns = zip(self.labels, self.truth.T, self.scores.T, self.predicted.T, strict=True)
        return {label: label_metrics(*arrays) for label, *arrays in columns}

    @property
    def class_accuracies(self) -> dict[str, float | None]:
        return {label: row["recall"] for label, row in self.label_metrics.items() if row["images"]}

    @cached_property
    def confusion(self) -> Indices:
        """Of a classifier: how many images of each row's class got each column's."""
        return (self.truth.T.astype(np.float64) @ self.predicted).astype(np.int64)

    @cached_property
    def mistaken_for(self) -> dict[str, str]:
        """For each class with mistakes, the label that its images most often got in its place."""
        wrong = self.confusion - np.diag(self.confusion.diagonal())
        return {label: self.labels[row.argmax()] for label, row in zip(self.labels, wrong, strict=True) if row.any()}


def run_record(predictor: Predictor[Any], digests: Indices, images: object) -> dict[str, Any]:
    return {
        "versions": {name: version(name) for name in ("rskg", "torch", "transformers", "openvino", "pillow")},
        "folder": folder_name(images),
        "image_count": len(digests),
        "images_sha256": hashlib.sha256(digests.tobytes()).hexdigest(),
        "method": predictor.method,
        "labels": predictor.labels,
        "vectors": predictor.vectors,
        **predictor.record(),
    }


def folder_name(images: object) -> str | None:
    """Images in memory have none."""
    return os.fspath(images) if isinstance(images, str | os.PathLike) else None
