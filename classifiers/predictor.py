"""The one interface of the zero-shot classifier, the tagger and students: from features to scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ..core.arrays import Floats, Indices
from ..core.notes import Note
from ..encoders.interface import Encoder, ImageFeatures
from ..imagery.chips import Chip
from .results import Classification, Prediction

Result = TypeVar("Result", covariant=True)


class Scores(NamedTuple):
    """Of one image or, with a first axis more, of several."""

    #: One for each label, from 0 to 1.
    by_label: Floats
    #: From 0 to 1: how much better something else fits the image than any of the labels does.
    none: Floats
    #: Where each label was found, as (height, width, labels), if the model can tell.
    evidence: Sequence[Any] | None = None

    def row(self, number: int) -> "Scores":
        return Scores(self.by_label[number], self.none[number], self.evidence and self.evidence[number])


@dataclass(frozen=True)
class Answer:
    """A chip with its scores."""

    chip: Chip
    #: None if the chip has no data or can't be read.
    scores: Scores | None = None
    #: None too if the small model of the fast path answered.
    features: ImageFeatures | None = None


class Predictor(Protocol[Result]):
    """A model with its labels settled."""

    labels: list[str]
    #: `fused`, `text`, `dan`, `student` or `ldgcn`.
    method: str
    #: It makes the features that `score` reads.
    encoder: Encoder
    #: Of the images that the model was trained on, which no evaluation should count.
    training_digests: Indices
    #: The pooled features of the examples that it was given.
    example_features: Floats = np.zeros((0, 0), np.float32)
    #: The graph vectors that it reads, if any: `bundled`, or their folder.
    vectors: str | None = None
    #: Whether it can learn from a collection, and teach the small model of the fast path.
    learns_from_sets: bool = False

    def image_encoder(self, *, collection: bool = False) -> Encoder:
        """What a job should encode its images with: `encoder`, or one that adds to its features."""
        return self.encoder

    def score(self, features: ImageFeatures, *, collection: bool = False) -> Scores:
        """For several images. Each image's scores depend on it alone, unless `collection` is set."""

    def result(self, answer: Answer, notes: list[Note]) -> Result:
        """What the user gets for an answer that has scores."""

    def find_label(self, name: str) -> int | None:
        """The position of the label that this name, or a synonym, stands for."""

    def record(self) -> dict[str, Any]:
        """What an evaluation notes of it, so that the run can be repeated."""

    def fingerprint(self) -> bytes:
        """It differs between any two that would score differently."""


def classification(predictor: Predictor[Any], answer: Answer, notes: list[Note]) -> Classification:
    """The result of a predictor that chooses one of its labels."""
    assert answer.scores is not None
    scores = answer.scores.by_label.tolist()
    order = np.argsort(-answer.scores.by_label, kind="stable").tolist()
    return Classification(
        image=answer.chip.name,
        predictions=[Prediction(predictor.labels[n], scores[n]) for n in order],
        none_score=float(answer.scores.none),
        method=predictor.method if answer.features else "small",
        notes=list(notes),
        rendering=answer.chip.rendering,
        vectors=predictor.vectors,
    )
