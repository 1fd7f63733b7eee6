"""Measuring a classifier on a folder of classes, or a tagger on a label table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.errors import InputError, first_few
from ...core.files import FilePath
from ...core.notes import Note, NoteKind
from ...core.progress import track
from ...encoders.interface import Features
from ...imagery.folders import LabelledImages, gather_classes
from ...imagery.rendering import Bands, Stretch
from ...imagery.scenes import as_scene
from ...kg import load_graph
from ...kg.categories import Categories, as_categories
from ...training.datasets import LabelledFeatures, content_digests, encode_classes, half
from ...training.label_tables import TablePaths, read_label_tables
from ...training.metrics import Marks, classification_metrics, tagging_metrics, zero_shot_metrics
from ..pipeline import Pipeline
from ..results import Method
from ..task import Task
from ..words.labels import Labels, known_names, split_labels
from ..zero_shot.classifier import Examples
from .records import Evaluation, folder_name, run_record

if TYPE_CHECKING:
    from ..models import Classifier
    from ..tagging.tagger import Tagger


def evaluate(
    classifier: Classifier,
    images: LabelledImages,
    labels: Labels = None,
    categories: Categories = None,
    method: Method | str = Method.FUSED,
    *,
    examples: Examples = None,
    collection: bool = False,
    only_half: str | None = None,
    bands: Bands = None,
    stretch: Stretch = None,
    progress: bool = False,
) -> Evaluation:
    """Measure accuracy. Images that the model was trained on, or that are also examples, are left out.

    Args:
        classifier: The zero-shot classifier or a student.
        images: A folder with one subfolder a class, or a dict from each class to its images.
        labels, categories: Candidates besides the classes. A student's candidates are all of its labels.
        method, examples, bands, stretch: As for `ZeroShotClassifier.prepare`.
        collection: As for `Task.classify`.
        only_half: `first` or `second` uses that half of each class.
        progress: Whether to show a bar on a terminal.

    Example:
        >>> accuracy = evaluate(ZeroShotClassifier(), "labelled/").metrics["accuracy"]
    """
    classes = {name: half(scenes, only_half) for name, scenes in gather_classes(images).items()}
    if classifier.labels:  # a student's candidates don't depend on the classes that have images
        classes = {name: scenes for name, scenes in classes.items() if scenes} or classes
    if isinstance(examples, Mapping):  # it may be read twice
        examples = {name: list(own) if isinstance(own, Iterator) else own for name, own in examples.items()}
    categories = as_categories(categories)
    further = split_labels(labels, known_names(load_graph(classifier.graph), categories, classes)) if labels else []
    candidates = [*(classifier.labels or classes), *further]
    prepare = partial(classifier.prepare, candidates, categories, examples=examples, bands=bands, stretch=stretch)
    task = prepare(method=method)
    encoder = Pipeline(task.predictor, collection=collection).encoder  # it refuses a student's collection
    if unnamed := [name for name in classes if task.predictor.find_label(name) is None]:
        raise InputError(f"The class '{unnamed[0]}' is not one of the labels: {first_few(task.labels, most=30)}.")
    for scenes in classes.values():
        scenes[:] = [replace(scene, rendering=scene.rendering.filled_from(task.rendering)) for scene in scenes]
    data = encode_classes(encoder, classes, progress)

    is_trained_on = np.isin(data.digests, task.predictor.training_digests)
    if is_trained_on.all() and task.predictor.method == Method.FUSED:
        task = prepare(method=Method.TEXT)
        text = "The DAN was trained on these very images, so only the text evidence is measured."
        task.notes.append(Note(text, NoteKind.METHOD))
    elif is_trained_on.all() and classifier.labels:
        text = "The student was trained on these very images, so new ones will score lower."
        task.notes.append(Note(text, NoteKind.DATA))
    else:
        data = _without(data, is_trained_on, "among the model's training images", task.notes)
    given = {example.tobytes() for example in task.predictor.example_features}
    data = _without(data, np.array([row.tobytes() in given for row in data.features]), "among the examples", task.notes)

    result = measure(task, data, collection, images)
    if seen := result.record.get("seen"):
        text = f"The DAN has seen images of {len(seen)} of the classes, so only the others are zero-shot."
        task.notes.append(Note(text, NoteKind.DATA))
    result.record["examples"] = sorted(examples) if isinstance(examples, Mapping) else folder_name(examples)
    result.record.update(half=only_half, trained_on=bool(is_trained_on.all()))
    return result


#: The same function, under the name that the docs give it for students.
evaluate_student = evaluate


def measure(
    task: Task[Any],
    data: LabelledFeatures,
    collection: bool,
    images: object = None,
    unseen: Sequence[str] | None = None,
) -> Evaluation:
    """The zero-shot metrics are for the `unseen` labels. By default, those are the ones that the DAN never saw."""
    predictor = task.predictor
    truth = np.array([predictor.find_label(label) for label in data.labels])[data.targets]
    scores = predictor.score(Features(data.features), collection=collection).by_label
    record: dict[str, Any] = run_record(predictor, data.digests, images) | {"collection": collection}
    unseen = unseen or [label for label in task.labels if label not in record.get("seen", ())]
    metrics = classification_metrics(truth, scores)
    metrics |= zero_shot_metrics(truth, scores, np.flatnonzero(np.isin(task.labels, unseen)))
    marks = np.eye(len(task.labels), dtype=bool)
    predicted = marks[scores.argmax(axis=1)]
    return Evaluation(
        metrics, record, task.labels, data.images, marks[truth], scores, predicted, task.notes, data.unreadable
    )


def _without(data: LabelledFeatures, is_known: Marks, where: str, notes: list[Note]) -> LabelledFeatures:
    """Leave out images that would be right by memory."""
    if is_known.all():
        raise InputError(f"Every image is {where}, so there is nothing to measure on.")
    if is_known.any():
        notes.append(Note(f"{is_known.sum()} image(s) are {where}, and were left out.", NoteKind.DATA))
    return data.rows(~is_known)


def evaluate_tags(
    tagger: Tagger,
    images: FilePath,
    tables: TablePaths,
    *,
    bands: Bands = None,
    stretch: Stretch = None,
    progress: bool = False,
) -> Evaluation:
    """Measure a tagger's mean average precision, and its precision, recall and F1.

    Args:
        tagger: What to measure.
        images, tables: A folder, and the label tables of its images.
        bands, stretch, progress: As for `evaluate`.

    Example:
        >>> score = evaluate_tags(Tagger(), "labelled/", "test.csv").metrics["mAP"]
    """
    table = read_label_tables(images, tables)
    task = tagger.prepare(table.labels, keep_features=True, bands=bands, stretch=stretch)
    scenes = [as_scene(image, task.rendering) for image in table.images]
    unreadable, scored = [], {}
    answers = Pipeline(task.predictor).answers(scenes)
    for row, answer in enumerate(track(answers, "Tagging", "image", show=progress, total=len(scenes))):
        if answer.scores:
            scored[row] = answer.scores.by_label
        elif answer.chip.error:
            unreadable.append(answer.chip.error)
    truth, scenes = table.targets[list(scored)], [scenes[row] for row in scored]
    if not truth.any():
        raise InputError(" ".join(["No readable image in the table has a label.", *map(str, unreadable[:1])]))

    digests = content_digests(scenes)
    trained_on = int(np.isin(digests, task.predictor.training_digests).sum())
    record = run_record(task.predictor, digests, images) | {"trained_on": trained_on}
    columns = [task.labels.index(label) for label in table.labels]
    scores = np.stack(list(scored.values()))
    scores, present = scores[:, columns], (scores >= record["thresholds"])[:, columns]
    if absent := [label for label, column in zip(table.labels, truth.T, strict=True) if not column.any()]:
        text = f"No image has these labels, so mAP, CP, CR and CF1 leave them out: {', '.join(absent)}."
        task.notes.append(Note(text, NoteKind.DATA))
    if trained_on:
        text = f"The head was trained on {trained_on:,} of these {len(scenes):,} images, so new ones will score lower."
        task.notes.append(Note(text, NoteKind.DATA))
    metrics = tagging_metrics(truth, scores, present)
    return Evaluation(
        metrics, record, table.labels, scenes, truth, scores, present, task.notes, unreadable, is_multilabel=True
    )
