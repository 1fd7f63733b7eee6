"""Measuring a student on labelled images."""

from __future__ import annotations

import os

import numpy as np

from ...core.arrays import softmax
from ...core.errors import ImageError, InputError
from ...core.progress import track
from ...imagery import find_classes
from ...imagery.datasets import file_digests
from ...imagery.encoding import encode_each
from ...imagery.splits import half
from ..metrics import classification_metrics
from ..records import Evaluation, run_record
from .inference import StudentClassifier


def evaluate_student(
    classifier: StudentClassifier,
    images: str | os.PathLike[str],
    *,
    only_half: str | None = None,
    progress: bool = False,
) -> Evaluation:
    """On a folder with one subfolder a class. The candidates are all of the student's labels."""
    student, notes = classifier.student, []
    folders = find_classes(images)
    classes = {
        str(path): column
        for name, paths in folders.items()
        for column in [classifier.column(name)]
        for path in half(paths, only_half)
    }
    outcomes = encode_each(classes, classifier.logits, enough=student.size, overlapped=True)
    results = list(track(outcomes, "Classifying", "image", show=progress, total=len(classes)))
    unreadable = [outcome for outcome in results if isinstance(outcome, ImageError)]
    logits = {outcome.image: outcome.value for outcome in results if not isinstance(outcome, ImageError)}
    if not logits:
        raise InputError(" ".join(["There is no readable image to measure on.", *map(str, unreadable[:1])]))
    is_trained_on = np.isin(file_digests(list(logits)), student.tensors["images"])
    names = [name for name, is_known in zip(logits, is_trained_on, strict=True) if not is_known] or list(logits)
    if is_trained_on.all():
        notes.append("The student was trained on these very images, so new ones will score lower.")
    elif is_trained_on.any():
        notes.append(f"{is_trained_on.sum()} image(s) are among the student's training images, and were left out.")
    truth, scores = np.array([classes[name] for name in names]), softmax(np.stack([logits[name] for name in names]))
    record = run_record(names) | {
        "method": "student",
        "folder": str(images),
        "half": only_half,
        "trained_on": bool(is_trained_on.all()),
        "student": student.manifest.settings,
    }
    return Evaluation(
        classification_metrics(truth, scores), [], record, classifier.labels, names, truth, scores, notes, unreadable
    )
