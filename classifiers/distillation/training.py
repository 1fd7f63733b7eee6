"""One whole DKD run: images, a teacher, then the student."""

import hashlib
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from ...core.arrays import Floats
from ...core.checkpoints import in_stages
from ...core.devices import seeded
from ...core.errors import ImageError, InputError
from ...core.files import FilePath
from ...core.saved_model import Manifest, Tensors, check_destination
from ...encoders.pretrained import EncoderSource, as_encoder
from ...encoders.weights import module_tensors
from ...imagery import read_image
from ...imagery.folders import LabelledImages, expand_sources, gather_classes
from ...imagery.headers import LARGE_SIDE, read_header
from ...imagery.rendering import Bands, Rendering, Stretch
from ...imagery.scenes import Images, Scene
from ...kg import GraphSource, KnowledgeGraph, load_graph
from ...kg.categories import Categories, as_categories
from ...training.datasets import content_digests, hold_out
from ...training.disk_arrays import DiskArrays
from ...training.encoded_images import EncodedImages
from ...training.loop import Schedule, enough_epochs, fit, save_once
from ..remembered import rendering_settings
from ..task import Task
from ..words.labels import Labels, known_names, split_labels
from ..zero_shot.classifier import Examples, ZeroShotClassifier
from ..zero_shot.predictor import ZeroShotPredictor
from .cpu_convolutions import quick_convolutions
from .network import StudentNetwork
from .objective import Distillation
from .onnx_graph import trace
from .settings import DEFAULT_STUDENT, PAPER_STUDENT, DkdSettings
from .student import KIND, Student, student_pixels
from .teacher import TeacherHead, TeacherOutputs, train_teacher

_EPOCHS = 20
_FEWEST_EPOCHS = 4
_FEWEST_STEPS = 100
_IMAGES_SHOWN = 48_000
_MANY_IMAGES = 100

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DkdRun:
    """What `train_dkd` made."""

    student: Student
    #: @private
    teacher: TeacherHead
    #: Files that were left out.
    unreadable: list[ImageError]


@in_stages()
def train_dkd(
    images: LabelledImages | Images,
    labels: Labels = None,
    categories: Categories = None,
    *,
    out: FilePath | None = None,
    bands: Bands = None,
    stretch: Stretch = None,
    unlabelled: Images | None = None,
    examples: Examples = None,
    collection: bool = True,
    graph: KnowledgeGraph | GraphSource = None,
    encoder: EncoderSource = None,
    settings: DkdSettings | None = None,
    device: str = "auto",
    progress: bool = False,
    tiling: Mapping[str, Any] | None = None,
) -> DkdRun:
    """Distil a student.

    Args:
        images: Images in classes, as for `train_dan`. With labels or categories, any images.
        labels, categories, examples: As for `ZeroShotClassifier.prepare`. That classifier then labels the images.
        collection: Whether it learns from them as a whole.
        unlabelled: More images, which the teacher labels.
        settings: The student, the losses and the schedule.
        out, bands, stretch, graph, encoder, device, progress: As for `train_dan`.
        tiling: For `train_on_tiles`: how the images were cut from their rasters.

    Example:
        >>> student = train_dkd("labelled/", settings=DkdSettings(epochs=1)).student
    """
    if out:
        check_destination(out, KIND)
    settings, task = settings or DkdSettings(), None
    encoder = as_encoder(encoder or settings.encoder, device).dense()  # for the zero-shot teacher and its examples too
    graph, described = load_graph(graph), as_categories(categories)
    typed = split_labels(labels, known_names(graph, described))
    rendering = Rendering.parse(bands, stretch)
    if typed or described:
        if settings.finetune_teacher or isinstance(images, Mapping):
            reason = (
                "A fine-tuned teacher needs labelled images" if settings.finetune_teacher else "The images have classes"
            )
            raise InputError(f"{reason}. Leave the labels and categories out.")
        scenes, known = list(expand_sources(images, rendering)), np.arange(0)
        teacher_by_words = ZeroShotClassifier(graph, encoder=encoder, progress=progress)
        task = teacher_by_words.prepare(typed, described, examples=examples, bands=bands, stretch=stretch)
        names = task.labels
        for note in task.notes:
            _log.info("Note: %s", note)
    else:
        classes = _labelled(images, examples, rendering)
        names, scenes = list(classes), [scene for own in classes.values() for scene in own]
        known = np.repeat(np.arange(len(names)), [len(own) for own in classes.values()])
    own_scenes = scenes
    if unlabelled is not None:
        extra = _further(list(expand_sources(unlabelled, rendering.except_pictures())), scenes)
        scenes, known = scenes + extra, np.append(known, np.full(len(extra), -1))
    _name_large_images(scenes)
    if len(names) < 2 or len(scenes) < 4:
        raise InputError("A student needs at least two classes, and four images.")
    with seeded(settings.seed):
        network = StudentNetwork.pretrained(settings.student, len(names), settings.size)
    if settings.student not in (DEFAULT_STUDENT, PAPER_STUDENT) and len(scenes) > _MANY_IMAGES:
        trace(network, settings.size)  # better to learn now than after long training that it can't be converted

    inputs = EncodedImages(encoder, scenes, finetune=settings.finetune_teacher, progress=progress)
    scenes = [scenes[position] for position in inputs.positions]
    if len(scenes) < 4:
        raise InputError("Fewer than four of the images can be read.")
    logits = _zero_shot_logits(task, inputs, collection) if task else None
    targets = known[inputs.positions] if logits is None else logits.argmax(axis=1)
    counts = np.bincount(targets[targets >= 0], minlength=len(names))
    if empty := [name for name, count in zip(names, counts, strict=True) if not count]:
        _log.warning("No image is of these classes, so the student can't learn them: %s.", ", ".join(empty))
    is_held = np.zeros(len(scenes), dtype=bool)
    if settings.validation:
        marks = targets[targets >= 0, None] == np.arange(len(names))
        is_held[targets >= 0] = hold_out(marks, settings.validation, settings.seed)
    if len(taught := np.flatnonzero(~is_held & (targets >= 0))) < 2:
        raise InputError("Fewer than two of the labelled images can be read.")

    teacher = train_teacher(inputs, taught, targets, len(names), settings, progress)
    outputs = TeacherOutputs(teacher, inputs)
    for row in np.flatnonzero(targets < 0):
        targets[row] = outputs.get(np.array([row]))[0].logits.argmax()
    pixels = DiskArrays([student_pixels(read_image(s, least_side=settings.size), settings.size)] for s in scenes)
    with seeded(settings.seed):
        objective = Distillation(network, pixels, targets, outputs, logits, is_held, settings)
    schedule = _schedule(len(objective.rows), settings)
    content = hashlib.sha256((targets if logits is None else logits).tobytes()).hexdigest()
    with seeded(settings.seed), quick_convolutions(network.to(memory_format=torch.channels_last), encoder.device):
        identity = f"{settings} {inputs.digest} {content}"
        history = fit(objective, schedule, encoder.device, name="the student", identity=identity, progress=progress)

    remembered = dict(tiling or rendering_settings(rendering, own_scenes))  # their scaling is known once they are read
    manifest = Manifest(
        kind=KIND,
        seed=settings.seed,
        encoder=encoder.record,
        settings=asdict(settings) | remembered | {"architecture": network.architecture, "encoder": encoder.record.name},
        training_data={
            "images": len(objective.rows),
            "labelled_by": "the zero-shot classifier"
            if task
            else "folders" + " and the teacher" * (unlabelled is not None),
            "images_a_label": counts.tolist(),
            "epochs": len(history.scores) or schedule.epochs,
            "parameters": sum(weights.numel() for weights in network.parameters()),
        },
        metrics={"validation_accuracy": max(history.scores, default=None)},
        labels=names,
    )
    tensors: Tensors = module_tensors(network.cpu(), "network") | {
        "onnx": np.frombuffer(trace(network, settings.size), dtype=np.uint8),
        "images": content_digests(scenes[row] for row in objective.rows),
    }
    student = Student(manifest, tensors)
    save_once(student, out)
    return DkdRun(student, teacher.cpu(), inputs.unreadable)


def _labelled(images: LabelledImages | Images, examples: Examples, rendering: Rendering) -> dict[str, list[Scene]]:
    if examples:
        raise InputError("Examples sharpen the zero-shot teacher, so they need labels or categories.")
    try:
        return gather_classes(cast(LabelledImages, images), rendering)
    except InputError as error:
        raise InputError(f"{error} For unlabelled images, give --labels.") from error


def _name_large_images(scenes: Sequence[Scene]) -> None:
    large = [scene.name for scene in scenes if (header := read_header(scene)) and header.longest_side >= LARGE_SIDE]
    if large:
        _log.warning(
            "%d large image(s), such as %s, are each shrunk and learnt as one image with one label. "
            "To learn from the tiles of whole scenes, give --labels and --tile.",
            len(large),
            large[0],
        )


def _further(unlabelled: Sequence[Scene], labelled: Sequence[Scene]) -> list[Scene]:
    """The folder of unlabelled images may well hold the labelled ones too."""

    def identity(scene: Scene) -> object:
        first = scene.parts[0]
        return Path(first).resolve() if isinstance(first, str | os.PathLike) else id(first)

    listed = set(map(identity, labelled))
    if not (further := [scene for scene in unlabelled if identity(scene) not in listed]):
        raise InputError("The unlabelled images are all among the others.")
    return further


def _zero_shot_logits(task: Task[Any], inputs: EncodedImages, collection: bool) -> Floats:
    pooled = np.concatenate([features.pooled for features in inputs.arrays(np.arange(len(inputs.positions)))])
    return cast(ZeroShotPredictor, task.predictor).logits(pooled, collection=collection)


def _schedule(rows: int, settings: DkdSettings) -> Schedule:
    usual = max(_FEWEST_EPOCHS, min(_EPOCHS, round(_IMAGES_SHOWN / rows)))
    epochs = settings.epochs or enough_epochs(usual, _FEWEST_STEPS, rows, settings.batch_size)
    return Schedule(rows, epochs, settings.batch_size, settings.seed, patience=max(4, epochs // 2))
