"""The result of an evaluation, and the record that lets it be repeated."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from ..core.arrays import Floats, Indices
from ..core.errors import ImageError
from ..imagery import Scene
from ..imagery.encoder import Encoder


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    #: The metrics of each split, of which `metrics` is the mean.
    splits: list[dict[str, float]]
    record: dict[str, Any]
    labels: list[str]
    images: list[Scene]
    truth: Indices
    #: Shape (images, labels). Over splits, an image has a row for each.
    scores: Floats
    notes: list[str]
    unreadable: list[ImageError]

    @property
    def class_accuracies(self) -> dict[str, float]:
        is_right = self.scores.argmax(axis=1) == self.truth
        return {self.labels[n]: float(is_right[self.truth == n].mean()) for n in np.unique(self.truth)}


def run_record(digests: Indices, encoder: Encoder | None = None) -> dict[str, Any]:
    record = {
        "versions": {name: version(name) for name in ("rskg", "torch", "transformers", "pillow")},
        "image_count": len(digests),
        "images_sha256": hashlib.sha256(digests.tobytes()).hexdigest(),
    }
    if encoder:
        record["encoder"] = encoder.record.model_dump(exclude={"preprocessing"}) | {"precision": encoder.precision}
    return record


def folder_name(images: object) -> str | None:
    """For the record. Images in memory have none."""
    return os.fspath(images) if isinstance(images, str | os.PathLike) else None
