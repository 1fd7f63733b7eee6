"""Classifying with a student."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import softmax
from ...core.errors import InputError
from ...core.files import FilePath
from ...core.notes import Note
from ...encoders.interface import ImageFeatures
from ...imagery.heat import Heat
from ...imagery.images import read_image
from ...imagery.rendering import Bands, Rendering, Stretch
from ...imagery.scenes import Images, ImageSource
from ...kg import GraphSource, KnowledgeGraph
from ...kg.categories import Categories
from ..predictor import Answer, Predictor, Scores, classification
from ..remembered import recall_rendering
from ..results import Classification, Method
from ..task import Task, raise_unreadable
from ..words.labels import LabelIndex, Labels, split_labels
from .encoder import StudentEncoder
from .student import Student

_FOR_OTHERS = "Leave the model out or, over HTTP, send model=bundled."


class StudentClassifier:
    """A small, fast model that knows only the labels that it was trained on.

    Args:
        model: A student or its folder.
        graph: As for `ZeroShotClassifier`. It serves to match the labels' synonyms.
        device: `auto` is the CPU, since reading images takes about as long as the network does.

    Example:
        >>> label = StudentClassifier("my-student").classify("tiles/a.jpg")[0].label
    """

    def __init__(
        self, model: Student | FilePath, *, graph: KnowledgeGraph | GraphSource = None, device: str = "auto"
    ) -> None:
        self.student = model if isinstance(model, Student) else Student.load(model)
        self.labels = self.student.manifest.labels
        self.graph = graph
        self.encoder = StudentEncoder(self.student, device)

    def classify(self, images: Images, labels: Labels = None, **options: Any) -> list[Classification]:
        """Classify images. It raises at the first that can't be read.

        Args:
            images: As for `Task.classify`.
            labels, options: As for `prepare`.
        """
        return raise_unreadable(self.prepare(labels, **options).classify(images))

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
    ) -> Task[Classification]:
        """Settle the candidates, for any number of images.

        Args:
            labels: Some of the student's labels. None is all of them.
            categories, method, examples, explain: These are for the zero-shot classifier, and are refused.
            bands, stretch: As for `ZeroShotClassifier.prepare`. By default, those that it was trained with.
        """
        if categories or examples or explain or method != Method.FUSED:
            raise InputError(f"A student takes no categories, method, examples or explanations. {_FOR_OTHERS}")
        index = LabelIndex(self.labels, self.graph)
        typed = split_labels(labels, lambda name: index.find(name) is not None) or self.labels
        columns = [self._column(index, label) for label in typed]
        if len(set(columns)) < len(columns):
            raise InputError("Two of the labels are one class to this student. Keep one.")
        rendering, notes = recall_rendering(self.student.manifest, Rendering.parse(bands, stretch))
        predictor = StudentPredictor(self.encoder, list(typed), columns, LabelIndex(typed, self.graph))
        return Task(predictor, notes, rendering, self.student.manifest.settings.get("tile"))

    def heat_map(self, image: ImageSource, label: str) -> Heat:
        """Where the student sees the `label` in the `image`, by Grad-CAM."""
        from .grad_cam import grad_cam

        column = self._column(LabelIndex(self.labels, self.graph), label)
        return grad_cam(self._network, self.encoder.preprocess(read_image(image)), column)

    @cached_property
    def _network(self) -> Any:
        from .network import StudentNetwork  # loads torch

        return StudentNetwork.of(self.student)

    def _column(self, index: LabelIndex, name: str) -> int:
        if (column := index.find(name)) is None:
            raise InputError(
                f"The student wasn't trained on '{name}'. Its labels are: {', '.join(self.labels)}. {_FOR_OTHERS}"
            )
        return column


@dataclass
class StudentPredictor(Predictor[Classification]):
    encoder: StudentEncoder
    labels: list[str]
    #: Each label's position among all of the student's.
    columns: list[int]
    index: LabelIndex

    method = "student"

    def __post_init__(self) -> None:
        self.training_digests = self.encoder.student.tensors["images"]

    def score(self, features: ImageFeatures, *, collection: bool = False) -> Scores:
        others = np.delete(softmax(features.pooled), self.columns, axis=1).sum(axis=1)
        return Scores(softmax(features.pooled[:, self.columns]), others)

    def result(self, answer: Answer, notes: list[Note]) -> Classification:
        return classification(self, answer, notes)

    def find_label(self, name: str) -> int | None:
        return self.index.find(name)

    def record(self) -> dict[str, Any]:
        return {"student": self.encoder.student.manifest.settings}

    def fingerprint(self) -> bytes:
        return self.encoder.student.onnx
