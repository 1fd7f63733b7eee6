"""Classifying with a student."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ...core.arrays import Floats, Indices, softmax
from ...core.errors import ImageError, InputError
from ...imagery import ImageSource
from ...imagery.encoding import encode_each, raise_unreadable
from ...imagery.folders import expand_sources
from ...imagery.heat import Heat
from ...imagery.scenes import Bands, Rendering, Stretch
from ...kg import GraphSource, KnowledgeGraph, load_graph
from ...kg.names import name_key
from ..candidates import Categories, Labels, split_labels
from ..results import Classification, Method, ranked
from .runtime import open_runtime
from .student import Student, student_pixels


class StudentClassifier:
    """It knows only the labels that it was trained on. The graph serves to match their synonyms."""

    def __init__(
        self,
        model: Student | str | os.PathLike[str],
        *,
        graph: KnowledgeGraph | GraphSource = None,
        device: str = "auto",
    ) -> None:
        self.student = model if isinstance(model, Student) else Student.load(model)
        self.labels = self.student.manifest.labels
        self._graph, self._runtime = graph, open_runtime(self.student, device)

    def classify(
        self,
        images: ImageSource | Iterable[ImageSource],
        labels: Labels = None,
        *,
        bands: Bands = None,
        stretch: Stretch = None,
    ) -> list[Classification]:
        """Classify files, folders, PIL images or arrays. Raises at the first image that can't be read."""
        return raise_unreadable(self.prepare(labels).classify(expand_sources(images, Rendering.parse(bands, stretch))))

    def prepare(
        self,
        labels: Labels = None,
        categories: Categories = None,
        method: Method | str = Method.FUSED,
        *,
        examples: object = None,
        explain: bool = False,
    ) -> StudentTask:
        """`labels` narrows the candidates down. The rest is for the zero-shot classifier, and is refused."""
        if categories or examples or explain or method != Method.FUSED:
            raise InputError("A student takes no categories, method, examples or explanations. Leave the model out.")
        typed = split_labels(labels) or self.labels
        columns = [self.column(label) for label in typed]
        if len(set(columns)) < len(columns):
            raise InputError("Two of the labels are one class to this student. Keep one.")
        return StudentTask(self, list(typed), np.array(columns), [])

    def column(self, name: str) -> int:
        """The position of the label of this name or, failing that, of the only one that is the same entity."""
        matches = [n for n, label in enumerate(self.labels) if label == name] or [
            n for n, label in enumerate(self.labels) if name_key(label) == name_key(name)
        ]
        if not matches:
            self._graph = graph = load_graph(self._graph)
            entity = graph.entity_names.find(name)
            matches = [n for n, label in enumerate(self.labels) if entity and graph.entity_names.find(label) is entity]
        if len(matches) != 1:
            raise InputError(f"The student wasn't trained on '{name}'. Its labels are: {', '.join(self.labels)}.")
        return matches[0]

    def logits(self, images: Sequence[Image.Image]) -> Floats:
        return self._runtime(np.stack([student_pixels(image, self.student.size) for image in images]))

    def heat_map(self, image: Image.Image, label: str) -> Heat:
        """Where the student sees the label, by Grad-CAM."""
        from .grad_cam import grad_cam

        return grad_cam(self.student, image, self.labels[self.column(label)])


@dataclass(frozen=True)
class StudentTask:
    classifier: StudentClassifier
    labels: list[str]
    columns: Indices
    notes: list[str]

    def classify(
        self, images: Iterable[ImageSource], *, collection: bool = False, fast: bool = False
    ) -> Iterator[Classification | ImageError]:
        if collection:
            raise InputError("A student can't learn from a collection. Leave --collection out, or the model.")
        for outcome in encode_each(
            images, self.classifier.logits, enough=self.classifier.student.size, overlapped=True
        ):
            if isinstance(outcome, ImageError):
                yield outcome
            else:
                others = float(np.delete(softmax(outcome.value), self.columns).sum())
                predictions = ranked(self.labels, outcome.value[self.columns])
                yield Classification(
                    outcome.image, predictions, others, others > 0.5, "student", self.notes, rendering=outcome.rendering
                )
