"""One whole DKD run: images, a teacher, then the student."""

from __future__ import annotations

import hashlib
import logging
import math
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from ...core.arrays import Floats, Indices, unit
from ...core.devices import seeded
from ...core.disk_array import DiskArray
from ...core.errors import ImageError, InputError
from ...core.saved_model import Manifest, Tensors
from ...imagery import find_classes, find_images, read_image
from ...imagery.datasets import file_digests
from ...imagery.feature_maps import FeatureMaps
from ...imagery.pretrained import PretrainedEncoder, PretrainedSource, as_pretrained
from ...kg import GraphSource, KnowledgeGraph
from ..candidates import Categories, Labels, split_labels
from ..task import Task
from ..training import Schedule, fit, in_stages
from ..training_images import FrozenImages, TrainingImages, TunedImages, hold_out
from ..weights import module_tensors
from ..zero_shot import Examples, ZeroShotClassifier
from .cpu_convolutions import quick_convolutions
from .network import StudentNetwork
from .objective import Distillation
from .onnx_graph import trace
from .settings import DEFAULT_STUDENT, PAPER_STUDENT, DkdSettings
from .student import KIND, Student, student_pixels
from .teacher import Lessons, TeacherHead, train_teacher

_EPOCHS = 20
_FEWEST_EPOCHS = 4
_FEWEST_STEPS = 100
_IMAGES_SHOWN = 48_000

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DkdRun:
    student: Student
    teacher: TeacherHead
    #: Files that were left out.
    unreadable: list[ImageError]


@in_stages()
def train_dkd(
    images: str | os.PathLike[str],
    labels: Labels = None,
    categories: Categories = None,
    *,
    unlabelled: str | os.PathLike[str] | None = None,
    examples: Examples = None,
    collection: bool = True,
    graph: KnowledgeGraph | GraphSource = None,
    encoder: PretrainedSource = None,
    settings: DkdSettings | None = None,
    device: str = "auto",
    progress: bool = False,
) -> DkdRun:
    """Distil a student from a folder with one subfolder a class. With labels or categories, the folders mean
    nothing: the zero-shot classifier labels the images, learning from them as a whole if `collection`.
    The teacher also labels the images in `unlabelled`, for the student to learn from."""
    settings, encoder, task = settings or DkdSettings(), as_pretrained(encoder, device), None
    typed, described = split_labels(labels), list(categories or ())
    if typed or described:
        if settings.finetune_teacher:
            raise InputError("A fine-tuned teacher needs labelled folders. Leave the labels out, or the fine-tuning.")
        task = ZeroShotClassifier(graph, encoder=encoder, progress=progress).prepare(
            typed, described, examples=examples
        )
        names, paths, known = task.labels, find_images([images]).images, np.arange(0)
        for note in task.notes:
            _log.info("Note: %s", note)
    else:
        classes = _labelled(images, examples)
        names, paths = list(classes), [path for own in classes.values() for path in own]
        known = np.repeat(np.arange(len(names)), [len(own) for own in classes.values()])
    if unlabelled:
        listed = {path.resolve() for path in paths}
        extra = [path for path in find_images([unlabelled]).images if path.resolve() not in listed]
        if not extra:
            raise InputError(f"{unlabelled} has no further images.")
        paths, known = paths + extra, np.append(known, np.full(len(extra), -1))
    if len(names) < 2 or len(paths) < 4:
        raise InputError("A student needs at least two classes, and four images.")
    with seeded(settings.seed):
        network = StudentNetwork.pretrained(settings.student, len(names), settings.size)
    if settings.student not in (DEFAULT_STUDENT, PAPER_STUDENT) and len(paths) > _FEWEST_STEPS:
        trace(network, settings.size)  # better to learn now than after long training that it can't be converted

    inputs = _encode(encoder, paths, settings, progress)
    paths = [paths[position] for position in inputs.positions]
    if len(paths) < 4:
        raise InputError("Fewer than four of the images can be read.")
    logits = _zero_shot_logits(task, inputs, collection) if task else None
    targets = known[inputs.positions] if logits is None else logits.argmax(axis=1)
    counts = np.bincount(targets[targets >= 0], minlength=len(names))
    if empty := [name for name, count in zip(names, counts, strict=True) if not count]:
        _log.warning("No image is of these classes, so the student won't learn them: %s.", ", ".join(empty))
    is_held = np.zeros(len(paths), dtype=bool)
    if settings.validation:
        marks = targets[targets >= 0, None] == np.arange(len(names))
        is_held[targets >= 0] = hold_out(marks, settings.validation, settings.seed)
    if len(taught := np.flatnonzero(~is_held & (targets >= 0))) < 2:
        raise InputError("Fewer than two of the labelled images can be read.")

    teacher = train_teacher(inputs, taught, targets, len(names), settings, progress)
    lessons = Lessons(teacher, inputs)
    for row in np.flatnonzero(targets < 0):
        targets[row] = lessons[np.array([row])].logits.argmax()
    pixels = DiskArray()
    for path in paths:
        pixels.append(student_pixels(read_image(path, str(path), enough=settings.size), settings.size))
    with seeded(settings.seed):
        objective = Distillation(network, pixels, targets, lessons, logits, is_held, settings)
    schedule = _schedule(len(objective.rows), settings)
    content = hashlib.sha256((targets if logits is None else logits).tobytes()).hexdigest()
    with seeded(settings.seed), quick_convolutions(network.to(memory_format=torch.channels_last), encoder.device):
        identity = f"{settings} {encoder.record.fingerprint} {inputs.digest} {content}"
        history = fit(objective, schedule, encoder.device, name="the student", identity=identity, progress=progress)

    manifest = Manifest(
        kind=KIND,
        seed=settings.seed,
        encoder=encoder.record,
        settings=asdict(settings) | {"architecture": network.architecture},
        training_data={
            "images": len(objective.rows),
            "labelled_by": "the zero-shot classifier" if task else "folders" + " and the teacher" * bool(unlabelled),
            "images_a_label": counts.tolist(),
            "epochs": len(history.scores) or schedule.epochs,
            "parameters": sum(weights.numel() for weights in network.parameters()),
        },
        metrics={"validation_accuracy": max(history.scores, default=None)},
        labels=names,
    )
    tensors: Tensors = module_tensors(network.cpu(), "network") | {
        "onnx": np.frombuffer(trace(network, settings.size), dtype=np.uint8),
        "images": file_digests([str(paths[row]) for row in objective.rows]),
    }
    return DkdRun(Student(manifest, tensors), teacher.cpu(), inputs.unreadable)


def _labelled(images: str | os.PathLike[str], examples: Examples) -> dict[str, list[Path]]:
    if examples:
        raise InputError("Examples sharpen the zero-shot teacher, so they need labels or categories.")
    try:
        return find_classes(images)
    except InputError as error:
        raise InputError(f"{error} For unlabelled images, give --labels.") from error


def _encode(encoder: PretrainedEncoder, paths: Sequence[Path], settings: DkdSettings, progress: bool) -> TrainingImages:
    if settings.finetune_teacher:
        return TunedImages(encoder.trainable_backbone(), paths, encoder.device, progress)
    return FrozenImages(FeatureMaps(encoder), paths, progress)


def _zero_shot_logits(task: Task, inputs: TrainingImages, collection: bool) -> Floats:
    rows: Indices = np.arange(len(inputs.positions))
    features = unit(np.concatenate([maps.pooled.cpu().numpy() for maps in inputs.eval().batches(rows)]))
    return np.asarray(task.collection_logits(features) if collection else task.logits(features), dtype=np.float32)


def _schedule(rows: int, settings: DkdSettings) -> Schedule:
    usual = max(_FEWEST_EPOCHS, min(_EPOCHS, round(_IMAGES_SHOWN / rows)))
    epochs = settings.epochs or max(usual, math.ceil(_FEWEST_STEPS / math.ceil(rows / settings.batch_size)))
    return Schedule(rows, epochs, settings.batch_size, settings.seed, patience=max(4, epochs // 2))
