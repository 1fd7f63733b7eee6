"""Measuring a classifier on labelled images, with a record of how to do it again."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Indices, softmax
from ..core.errors import InputError
from ..imagery.datasets import LabelledFeatures, encode_classes
from ..imagery.folders import LabelledImages, gather_classes
from ..imagery.scenes import Bands, Rendering, Stretch
from ..imagery.splits import Splits, half
from ..kg.categories import Categories, as_categories
from .candidates import Labels, known_names, split_labels
from .dan.run import class_entities, fit_head
from .dan.training import DanSettings
from .metrics import classification_metrics, mean_class_accuracy, zero_shot_metrics
from .records import Evaluation, folder_name, run_record
from .remembered import recall_rendering
from .results import Method
from .task import Task
from .zero_shot import Examples, ZeroShotClassifier


def evaluate(
    classifier: ZeroShotClassifier,
    images: LabelledImages,
    *,
    labels: Labels = None,
    categories: Categories = None,
    method: Method | str = Method.FUSED,
    examples: Examples = None,
    collection: bool = False,
    only_half: str | None = None,
    bands: Bands = None,
    stretch: Stretch = None,
) -> Evaluation:
    """The candidates are the classes' names, and any further labels and categories."""
    rendering, _ = recall_rendering(classifier.head.manifest.settings, Rendering.parse(bands, stretch))
    classes = {name: half(own, only_half) for name, own in gather_classes(images, rendering).items()}
    if isinstance(examples, Mapping):  # its values may be generators, and it is read more than once
        examples = gather_classes(examples, rendering.borrowed())
    categories = as_categories(categories)
    further = split_labels(labels, known_names(classifier.graph, categories, classes))
    prepare = partial(classifier.prepare, categories=categories, examples=examples, bands=bands, stretch=stretch)
    task = prepare([*classes, *further], method=method)
    index = task.label_index(classifier.graph)
    if unnamed := [name for name in classes if index.find(name) is None]:
        raise InputError(f"The folder name '{unnamed[0]}' can't be a label. Rename it.")
    data = encode_classes(classifier.features, classes)
    if task.dan:
        is_trained_on = np.isin(data.digests, classifier.head.image_digests)
        if is_trained_on.all() and method == Method.FUSED and task.text:
            task = prepare(task.labels, method=Method.TEXT)
            task.notes.append("The DAN was trained on these very images, so only the text evidence is measured.")
        else:
            data = _without(data, is_trained_on, "among the DAN's training images", task.notes)
    if task.examples:
        used = {feature.tobytes() for feature in task.examples[0].features}
        data = _without(data, np.array([f.tobytes() in used for f in data.features]), "among the examples", task.notes)
    truth, scores = _score(classifier, task, data, collection)
    seen = set(classifier.head.seen) if task.dan else set()
    if trained := [
        label for label, candidate in zip(task.labels, task.candidates, strict=True) if candidate.iri in seen
    ]:
        task.notes.append(
            f"The DAN has seen images of {len(trained)} of the classes, so only the others are zero-shot."
        )
    metrics = _metrics(truth, scores, [label not in trained for label in task.labels])
    options = {
        "examples": sorted(examples) if isinstance(examples, Mapping) else folder_name(examples),
        "collection": collection,
        "half": only_half,
        "seen": trained,
    }
    record = _record(classifier, task, data) | options | {"folder": folder_name(images)}
    return Evaluation(metrics, [], record, task.labels, data.images, truth, scores, task.notes, data.unreadable)


def evaluate_splits(
    classifier: ZeroShotClassifier,
    splits: Splits,
    *,
    method: Method | str = Method.FUSED,
    collection: bool = False,
    settings: DanSettings | None = None,
    device: str = "auto",
) -> Evaluation:
    """ZSL and GZSL. For each split a DAN is trained on the first half of each seen class, and all classes
    are tested on their second halves. The classifier lends its graph, vectors and encoder."""
    settings, features, space = settings or DanSettings(), classifier.features, classifier.space
    entities = class_entities(splits.classes, space)
    training, test = (encode_classes(features, splits.half(which)) for which in ("first", "second"))
    results, truths, all_scores = [], [], []
    for unseen in splits.unseen:
        held_out = {entities[name] for name in unseen}
        if method != Method.TEXT:
            seen = training.only([name for name in splits.classes if entities[name] not in held_out])
            head = fit_head(seen, entities, held_out, space, features, settings, device)
            classifier = ZeroShotClassifier(space.graph, model=head, encoder=features.encoder)
        task = classifier.prepare(list(splits.classes), method=method)
        truth, scores = _score(classifier, task, test, collection)
        metrics = _metrics(truth, scores, [candidate.iri in held_out for candidate in task.candidates])
        # Run apart, so that a collection learns nothing from the seen classes' images.
        among = _score(classifier, classifier.prepare(unseen, method=method), test.only(unseen), collection)
        results.append(metrics | {"zsl_accuracy": mean_class_accuracy(among[0], among[1].argmax(axis=1))})
        truths.append(truth)
        all_scores.append(scores)
    means = {name: float(np.mean([result[name] for result in results])) for name in results[0]}
    record = _record(classifier, task, test) | {
        "dan": asdict(settings),
        "unseen": splits.unseen,
        "collection": collection,
    }
    images, unreadable = test.images * len(results), training.unreadable + test.unreadable
    truth, scores = np.concatenate(truths), np.concatenate(all_scores)
    return Evaluation(means, results, record, task.labels, images, truth, scores, task.notes, unreadable)


def _without(data: LabelledFeatures, is_known: NDArray[np.bool_], where: str, notes: list[str]) -> LabelledFeatures:
    """Leave out images that would be right by memory, wherever their copies lie."""
    if is_known.all():
        raise InputError(f"Every image is {where}, so there is nothing to measure on.")
    if is_known.any():
        notes.append(f"{is_known.sum()} image(s) are {where}, and were left out.")
    return data.rows(~is_known)


def _score(
    classifier: ZeroShotClassifier, task: Task, data: LabelledFeatures, collection: bool
) -> tuple[Indices, Floats]:
    positions = np.array(list(map(task.label_index(classifier.graph).find, data.labels)))
    logits = task.collection_logits(data.features) if collection else task.logits(data.features)
    return positions[data.targets], softmax(logits)


def _metrics(truth: Indices, scores: Floats, is_unseen: Sequence[bool]) -> dict[str, float]:
    return classification_metrics(truth, scores) | zero_shot_metrics(truth, scores, np.flatnonzero(is_unseen))


def _record(classifier: ZeroShotClassifier, task: Task, data: LabelledFeatures) -> dict[str, Any]:
    graph, encoder, head = classifier.graph, classifier.features.encoder, classifier.head
    words = hashlib.sha256(repr([*graph.entities.values(), *task.candidates]).encode())
    return run_record(data.digests, encoder) | {
        "method": task.method,
        "labels": task.labels,
        "graph": {"source": graph.source, "facts": graph.fingerprint, "words": words.hexdigest()[:32]},
        "vectors": task.vectors,
        "vectors_fingerprint": classifier.space.vectors.fingerprint,
        "dan": head.manifest.settings | {"trained_on": head.manifest.labels} if task.dan else None,
    }
