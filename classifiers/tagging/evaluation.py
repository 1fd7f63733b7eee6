"""Measuring a tagger on the images of a label table."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arrays import Floats
from ...core.errors import ImageError, InputError
from ...core.progress import track
from ...imagery.datasets import content_digests
from ...imagery.label_tables import TablePaths, read_label_tables
from ...imagery.scenes import Bands, Scene, Stretch, as_scene
from ..records import run_record
from .metrics import LabelMetrics, Marks, label_metrics, tagging_metrics
from .tagger import Tagger


@dataclass(frozen=True)
class TagEvaluation:
    metrics: dict[str, float]
    labels: dict[str, LabelMetrics]
    record: dict[str, Any]
    images: list[Scene]
    #: These three have the shape (images, labels).
    truth: Marks
    scores: Floats
    present: Marks
    notes: list[str]
    unreadable: list[ImageError]


def evaluate_tags(
    tagger: Tagger,
    images: str | os.PathLike[str],
    tables: TablePaths,
    *,
    bands: Bands = None,
    stretch: Stretch = None,
    progress: bool = False,
) -> TagEvaluation:
    table = read_label_tables(images, tables)
    task, unreadable, rows, found = tagger.prepare(table.labels, bands=bands, stretch=stretch), [], [], []
    scenes = [as_scene(image, task.rendering) for image in table.images]
    outcomes = task.tag(scenes, keep_maps=True)
    for row, outcome in enumerate(track(outcomes, "Tagging", "image", show=progress, total=len(table.images))):
        if isinstance(outcome, ImageError):
            unreadable.append(outcome)
        else:
            tags = {tag.label: (tag.score, tag.present) for tag in outcome.tags}
            rows.append(row)
            found.append(np.array([tags[label] for label in table.labels], dtype=np.float32))
    truth, read, notes = table.targets[rows], [scenes[row] for row in rows], list(task.notes)
    if not truth.any():
        raise InputError(" ".join(["No readable image in the table has a label.", *map(str, unreadable[:1])]))
    scores, present = np.stack(found)[..., 0], np.stack(found)[..., 1] > 0
    labels = {label: label_metrics(truth[:, n], scores[:, n], present[:, n]) for n, label in enumerate(table.labels)}
    if absent := [label for label, measures in labels.items() if not measures.images]:
        notes.append(f"No image has these labels, so mAP, CP, CR and CF1 leave them out: {', '.join(absent)}.")
    digests = content_digests(read)
    if trained_on := int(np.isin(digests, tagger.head.image_digests).sum()):
        notes.append(
            f"The head was trained on {trained_on:,} of these {len(read):,} images, so new ones will score lower."
        )
    record = run_record(digests, tagger.maps.encoder) | {
        "folder": str(images),
        "vectors": None,
        "trained_on": trained_on,
        "zero_shot": task.zero_shot_labels,
        "ldgcn": tagger.head.manifest.settings,
    }
    return TagEvaluation(
        tagging_metrics(truth, scores, present), labels, record, read, truth, scores, present, notes, unreadable
    )
