"""Measuring a student on labelled images."""

from __future__ import annotations

from itertools import compress

import numpy as np

from ...core.arrays import softmax
from ...core.errors import ImageError, InputError
from ...core.progress import track
from ...imagery.datasets import content_digests
from ...imagery.encoding import encode_each
from ...imagery.folders import LabelledImages, gather_classes
from ...imagery.scenes import Bands, Stretch
from ...imagery.splits import half
from ..metrics import classification_metrics
from ..records import Evaluation, folder_name, run_record
from .inference import StudentClassifier


def evaluate_student(
    classifier: StudentClassifier,
    images: LabelledImages,
    *,
    only_half: str | None = None,
    bands: Bands = None,
    stretch: Stretch = None,
    progress: bool = False,
) -> Evaluation:
    """The candidates are all of the student's labels."""
    task = classifier.prepare(bands=bands, stretch=stretch)
    student, notes = classifier.student, task.notes
    classes = gather_classes(images, task.rendering)
    labelled = [(scene, classifier.column(name)) for name, own in classes.items() for scene in half(own, only_half)]
    outcomes = encode_each((s for s, _ in labelled), classifier.logits, enough=student.size, overlapped=True)
    results = list(track(outcomes, "Classifying", "image", show=progress, total=len(labelled)))
    unreadable = [outcome for outcome in results if isinstance(outcome, ImageError)]
    read = [(*pair, o.value) for pair, o in zip(labelled, results, strict=True) if not isinstance(o, ImageError)]
    if not read:
        raise InputError(" ".join(["There is no readable image to measure on.", *map(str, unreadable[:1])]))
    digests = content_digests(scene for scene, *_ in read)
    is_trained_on = np.isin(digests, student.tensors["images"])
    is_kept = ~is_trained_on | is_trained_on.all()
    scenes, columns, logits = zip(*compress(read, is_kept), strict=True)
    if is_trained_on.all():
        notes.append("The student was trained on these very images, so new ones will score lower.")
    elif is_trained_on.any():
        notes.append(f"{is_trained_on.sum()} image(s) are among the student's training images, and were left out.")
    truth, scores = np.array(columns), softmax(np.stack(logits))
    record = run_record(digests[is_kept]) | {
        "method": "student",
        "vectors": None,
        "folder": folder_name(images),
        "half": only_half,
        "trained_on": bool(is_trained_on.all()),
        "student": student.manifest.settings,
    }
    return Evaluation(
        classification_metrics(truth, scores),
        [],
        record,
        classifier.labels,
        list(scenes),
        truth,
        scores,
        notes,
        unreadable,
    )
