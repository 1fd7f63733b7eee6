"""Classifying with a student."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ...core.arrays import Floats, Indices, softmax
from ...core.errors import ImageError, InputError
from ...imagery import ImageSource, read_image
from ...imagery.encoding import encode_each, raise_unreadable
from ...imagery.folders import expand_sources
from ...imagery.heat import Heat
from ...imagery.scenes import Bands, Images, Rendering, Stretch
from ...kg import GraphSource, KnowledgeGraph
from ...kg.categories import Categories
from ..candidates import Labels, split_labels
from ..label_index import LabelIndex
from ..remembered import recall_rendering
from ..results import Classification, Method, ranked
from .runtime import open_runtime
from .student import Student, student_pixels

_FOR_OTHERS = "Leave the model out or, over HTTP, send model=bundled."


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
        self._index, self._runtime = LabelIndex(self.labels, graph), open_runtime(self.student, device)

    def classify(
        self, images: Images, labels: Labels = None, *, bands: Bands = None, stretch: Stretch = None
    ) -> list[Classification]:
        """Classify files, folders, PIL images or arrays. Raises at the first image that can't be read."""
        return raise_unreadable(self.prepare(labels, bands=bands, stretch=stretch).classify(images))

    def prepare(
        self,
        labels: Labels = None,
        categories: Categories = None,
        method: Method | str = Method.FUSED,
        *,
        examples: object = None,
        explain: bool = False,
        bands: Bands = None,
        stretch: Stretch = None,
    ) -> StudentTask:
        """`labels` narrows the candidates down. The rest is for the zero-shot classifier, and is refused."""
        if categories or examples or explain or method != Method.FUSED:
            raise InputError("A student takes no categories, method, examples or explanations. " + _FOR_OTHERS)
        typed = split_labels(labels, lambda name: self._index.find(name) is not None) or self.labels
        columns = [self.column(label) for label in typed]
        if len(set(columns)) < len(columns):
            raise InputError("Two of the labels are one class to this student. Keep one.")
        settings = self.student.manifest.settings
        rendering, notes = recall_rendering(settings, Rendering.parse(bands, stretch))
        return StudentTask(self, list(typed), np.array(columns), notes, rendering, settings.get("tile"))

    def column(self, name: str) -> int:
        if (column := self._index.find(name)) is None:
            raise InputError(
                f"The student wasn't trained on '{name}'. Its labels are: {', '.join(self.labels)}. {_FOR_OTHERS}"
            )
        return column

    def with_graph(self, graph: KnowledgeGraph) -> StudentClassifier:
        """The same network, under another graph's synonyms."""
        other = copy.copy(self)
        other._index = LabelIndex(self.labels, graph)
        return other

    def logits(self, images: Sequence[Image.Image]) -> Floats:
        return self._runtime(np.stack([student_pixels(image, self.student.size) for image in images]))

    def heat_map(self, image: ImageSource, label: str) -> Heat:
        """Where the student sees the label, by Grad-CAM."""
        from .grad_cam import grad_cam

        return grad_cam(self.student, read_image(image), self.labels[self.column(label)])


@dataclass(frozen=True)
class StudentTask:
    classifier: StudentClassifier
    labels: list[str]
    columns: Indices
    notes: list[str]
    rendering: Rendering
    #: The size of the tiles that it was trained on, such as 256 or '128m', if it was trained on a raster's.
    tile: int | str | None = None
    #: A student uses no graph vectors.
    vectors: None = None

    def check_options(self, *, collection: bool) -> None:
        if collection:
            raise InputError("A student can't learn from a collection. Leave --collection out, or the model.")

    def classify(
        self, images: Images, *, collection: bool = False, fast: bool = False
    ) -> Iterator[Classification | ImageError]:
        self.check_options(collection=collection)
        for outcome in encode_each(
            expand_sources(images, self.rendering),
            self.classifier.logits,
            enough=self.classifier.student.size,
            overlapped=True,
        ):
            if isinstance(outcome, ImageError):
                yield outcome
            else:
                others = float(np.delete(softmax(outcome.value), self.columns).sum())
                predictions = ranked(self.labels, outcome.value[self.columns])
                yield Classification(
                    outcome.image, predictions, others, "student", self.notes, rendering=outcome.rendering
                )
