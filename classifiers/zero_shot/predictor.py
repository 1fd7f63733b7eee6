"""A list of candidates with all its evidence, ready to score any number of images."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...core.arrays import Floats, Indices, log_sum_exp, softmax, unit
from ...core.errors import InputError
from ...core.notes import Note
from ...embeddings import GraphSpace
from ...encoders.interface import Encoder, ImageFeatures
from ...encoders.paired import PairedEncoder, for_comparing
from ...encoders.pretrained import PretrainedEncoder
from ..dan.evidence import DanEvidence
from ..exemplars import EXAMPLES_WEIGHT, Correction, Exemplars
from ..predictor import Answer, Predictor, Scores, classification
from ..results import Classification, Method
from ..words.candidates import Candidate
from ..words.containment import Containment
from ..words.evidence import TextEvidence
from ..words.labels import LabelIndex
from ..words.sizes import size_notes, visible_positions
from .background import Background
from .explanation import Explainer

# The log odds that a candidate starts with, against the far more numerous other categories. Chosen on the
# first half of each UCM, AID and EuroSAT class, to flag about one in twenty images whose class is a candidate.
_CANDIDATE_PRIOR = 3.5
_COVERED_DISCOUNT = 1.0
# Of the regression on a user's examples. Chosen on the first half of each UCM and EuroSAT class, and on WHDLD.
_GAMMA, _RIDGE = 0.5, 0.02
_EXPLAINED = 5
_MOST_SIZE_NOTES = 10


@dataclass
class ZeroShotPredictor(Predictor[Classification]):
    candidates: list[Candidate]
    method: Method
    encoder: PretrainedEncoder
    space: GraphSpace
    text: TextEvidence | None
    dan: DanEvidence | None
    #: In the space of `text` if that is used, else in the DAN's.
    background: Background
    explainer: Explainer | None = None
    #: Fitted on the main encoder's vectors, and on those of a `PairedEncoder`. Each serves vectors like its own.
    examples: tuple[Correction, Exemplars] | None = None
    paired_examples: tuple[Correction, Exemplars] | None = None
    #: Opens the encoder that helps to compare images. It is called only for examples and collections.
    detail: Callable[[], PretrainedEncoder | None] = lambda: None
    containment: Containment | None = None
    #: Whether the user chose the candidates.
    are_named: bool = True
    #: What the candidates were checked against. With None, each georeferenced image's own pixel size is used.
    pixel_metres: float | None = None

    learns_from_sets = True

    def __post_init__(self) -> None:
        self.labels = [candidate.label for candidate in self.candidates]
        self._index = LabelIndex(self.labels, self.space.graph, [candidate.iri for candidate in self.candidates])
        self.vectors = self.space.vectors_source if self.dan else None
        self.training_digests = self.dan.head.image_digests if self.dan else np.arange(0)
        self._width = self.text.members.shape[1] if self.text else self.dan.head.prototypes.shape[1] if self.dan else 0

    def image_encoder(self, *, collection: bool = False) -> Encoder:
        detail = self.detail() if collection or self.examples else None
        return PairedEncoder(self.encoder, detail) if detail else self.encoder

    def with_examples(self, pooled: Floats, targets: Indices) -> Self:
        """The same, sharpened by images whose candidates are known."""
        main = pooled[:, : self._width]
        logits = self.logits(main)

        def fit(points: Floats) -> tuple[Correction, Exemplars]:
            return Correction.fit(points, targets, logits), Exemplars(points, targets, _GAMMA, _RIDGE)

        paired = fit(for_comparing(pooled, self._width)) if pooled.shape[1] > self._width else None
        sharpened = replace(self, examples=fit(main), paired_examples=paired)
        sharpened.example_features = pooled
        return sharpened

    def score(self, features: ImageFeatures, *, collection: bool = False) -> Scores:
        logits = self.logits(features.pooled, collection=collection)
        none = self.none_scores(features.pooled)
        # An image that no candidate's words fit well is often given the wrong one of them, so its scores are flatter.
        return Scores(softmax(logits / (1 + none[:, None])), none)

    def logits(self, pooled: Floats, *, collection: bool = False) -> Floats:
        """Shape (images, candidates). `pooled` is from `encoder` or from `image_encoder`."""
        main, points = pooled[:, : self._width], for_comparing(pooled, self._width)
        logits = np.zeros((len(pooled), len(self.candidates)), dtype=np.float32)
        if self.text:
            logits += self.text.logits(main)
        if self.dan:
            logits = self.dan.fuse(logits, main) if self.text else self.dan.logits(main)
        if self.containment:
            logits = self.containment.apply(logits)
        if self.examples:
            paired = self.paired_examples if pooled.shape[1] > self._width else None
            (correction, exemplars), places = (paired, points) if paired else (self.examples, main)
            logits = exemplars.apply(logits + correction.bonus(places), places, EXAMPLES_WEIGHT)
        if collection:
            from .collection import refine  # loads SciPy

            logits = refine(points, logits)
        return logits

    def none_scores(self, pooled: Floats) -> Floats:
        """For each image, from 0 to 1, how much better the other categories fit it than the candidates do."""
        evidence, pooled = self.text or self.dan, pooled[:, : self._width]
        assert evidence is not None
        own = evidence.logits(pooled)
        if self.examples:
            own = own + self.examples[0].bonus(pooled).clip(min=0)
        covered = evidence.match(pooled, self.background.covered).max(axis=1, initial=-np.inf)
        inside = np.maximum(log_sum_exp(own), covered - _COVERED_DISCOUNT) + _CANDIDATE_PRIOR
        outside = log_sum_exp(evidence.match(pooled, self.background.others))
        return softmax(np.stack([outside, inside], axis=1))[:, 0]

    def result(self, answer: Answer, notes: list[Note]) -> Classification:
        result = classification(self, answer, notes)
        if self.pixel_metres is None and answer.chip.pixel_metres:
            result = self._for_pixel_size(result, answer.chip.pixel_metres)
        if not self.explainer:
            return result
        if not answer.features:
            raise InputError("Explanations need the large model on every image. Leave --fast out.")
        best = [self.candidates[self.labels.index(prediction.label)] for prediction in result.predictions[:_EXPLAINED]]
        explanations = self.explainer.explain(answer.features, best, self.pixel_metres or answer.chip.pixel_metres)
        return replace(result, explanation=explanations[result.label], explanations=explanations)

    def _for_pixel_size(self, result: Classification, pixel_metres: float) -> Classification:
        notes = [*result.notes, *size_notes(self.candidates, pixel_metres, are_named=self.are_named)[:_MOST_SIZE_NOTES]]
        if self.are_named:
            return replace(result, notes=notes)
        visible = {self.labels[n] for n in visible_positions(self.candidates, pixel_metres)}
        kept = [prediction for prediction in result.predictions if prediction.label in visible]
        total = sum(prediction.score for prediction in kept) or 1
        return replace(result, predictions=[replace(one, score=one.score / total) for one in kept], notes=notes)

    def find_label(self, name: str) -> int | None:
        return self._index.find(name)

    def record(self) -> dict[str, Any]:
        graph, head = self.space.graph, self.dan.head if self.dan else None
        words = hashlib.sha256(repr([*graph.entities.values(), *self.candidates]).encode())
        return {
            "encoder": self.encoder.description,
            "graph": {"source": graph.source, "facts": graph.fingerprint, "words": words.hexdigest()[:32]},
            "vectors_fingerprint": self.space.vectors.fingerprint,
            "dan": head.manifest.settings | {"trained_on": head.manifest.labels} if head else None,
            "seen": [candidate.label for candidate in self.candidates if head and candidate.iri in head.seen],
        }

    def fingerprint(self) -> bytes:
        probes = unit(np.random.default_rng(0).normal(size=(4, self._width)))
        return f"{self.encoder.description}".encode() + self.logits(probes).tobytes()
