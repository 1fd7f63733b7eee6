"""A list of candidates with all its evidence, ready to score any number of images."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from ..core.arrays import Floats, Indices, log_sum_exp, softmax, unit
from ..core.errors import ImageError, InputError
from ..core.progress import track
from ..imagery import Features, ImageFeature, ImageSource
from .background import Rivalry
from .candidates import Candidate
from .dan.evidence import DanEvidence
from .exemplars import EXAMPLES_WEIGHT, Correction, Exemplars
from .explanation import Explainer
from .results import Classification, Method, ranked
from .text_evidence import TextEvidence

# The log odds that a candidate starts with, against the far more numerous other categories. Chosen on the
# first half of each UCM and AID class, to flag about one in twenty images whose class is a candidate.
_CANDIDATE_PRIOR = 3.5
_ALLY_DISCOUNT = 1.0
_EXPLAINED = 5


@dataclass(frozen=True)
class Task:
    candidates: list[Candidate]
    method: Method
    notes: list[str]
    features: Features
    text: TextEvidence | None
    dan: DanEvidence | None
    #: In the space of `text` if it is used, else in the DAN's.
    rivalry: Rivalry
    examples: tuple[Correction, Exemplars] | None = None
    explainer: Explainer | None = None

    @property
    def labels(self) -> list[str]:
        return [candidate.label for candidate in self.candidates]

    @property
    def fingerprint(self) -> bytes:
        """Differs between tasks that score differently."""
        width = (
            self.text.members.shape[1] if self.text else len(self.dan.head.projections.feature_mean) if self.dan else 0
        )
        probes = unit(np.random.default_rng(0).normal(size=(4, width)))
        return self.features.encoder.record.fingerprint.encode() + self.logits(probes).tobytes()

    @property
    def _device(self) -> str:
        return str(getattr(self.features.encoder, "device", "auto")).partition(":")[0]

    def with_examples(self, features: Floats, targets: Indices) -> Task:
        """The task, sharpened by images whose candidates are known."""
        correction = Correction.fit(features, targets, self.logits(features))
        return replace(self, examples=(correction, Exemplars(features, targets)))

    def logits(self, features: Floats) -> Floats:
        """Shape (images, candidates). Each row depends on its own image alone."""
        logits = np.zeros((len(features), len(self.candidates)), dtype=np.float32)
        if self.text:
            logits += self.text.logits(features)
        if self.dan:
            logits = self.dan.fuse(logits, features) if self.text else self.dan.logits(features)
        if self.examples:
            correction, exemplars = self.examples
            logits = exemplars.apply(logits + correction.bonus(features), features, EXAMPLES_WEIGHT)
        return logits

    def none_scores(self, features: Floats) -> Floats:
        """For each image, from 0 to 1, how much better the rivals fit it than the candidates do."""
        evidence = self.text or self.dan
        assert evidence is not None
        own = evidence.logits(features)
        if self.examples:
            own = own + self.examples[0].bonus(features).clip(min=0)
        allies, rivals = (evidence.match(features, vectors) for vectors in (self.rivalry.allies, self.rivalry.rivals))
        inside = np.maximum(log_sum_exp(own), allies.max(axis=1, initial=-np.inf) - _ALLY_DISCOUNT)
        return softmax(np.stack([log_sum_exp(rivals), inside + _CANDIDATE_PRIOR], axis=1))[:, 0]

    def collection_logits(self, features: Floats) -> Floats:
        """As `logits`, but learning from all the images together."""
        from .collection import SMALLEST_COLLECTION, refine

        if len(features) < SMALLEST_COLLECTION:
            logging.getLogger(__name__).info("Under %d images, a collection changes nothing.", SMALLEST_COLLECTION)
        return refine(features, self.logits(features))

    def classify(
        self, images: Iterable[ImageSource], *, collection: bool = False, fast: bool = False
    ) -> Iterator[Classification | ImageError]:
        """Each image's result, or why it has none, in order. They come as they are ready or, for a
        collection, once all are. `fast` lets a small model take the easy images of a large set."""
        if fast:
            from .cascade import FEWEST_IMAGES
            from .fast import available_small_viewer, classify_fast

            if self.explainer:
                raise InputError("Explanations need the large model on every image. Leave --fast out.")
            first = list(islice(images := iter(images), FEWEST_IMAGES))
            images = chain(first, images)
            if len(first) == FEWEST_IMAGES and (small := available_small_viewer(self._device)):
                yield from classify_fast(self, images, small, collection)
                return
        outcomes = self.features.of_images(images)
        rows: Iterator[Floats] | None = None
        if collection:
            total = len(images) if isinstance(images, list) else None
            read = list(track(outcomes, "Encoding", "image", show=self.features.progress, total=total))
            vectors = [outcome.vector for outcome in read if isinstance(outcome, ImageFeature)]
            outcomes, rows = iter(read), iter(self.collection_logits(np.stack(vectors))) if vectors else None
        for outcome in outcomes:
            if isinstance(outcome, ImageError):
                yield outcome
            else:
                yield self._result(outcome, next(rows) if rows else self.logits(outcome.vector[None])[0])

    def _result(self, image: ImageFeature, logits: Floats) -> Classification:
        best = [self.candidates[n] for n in np.argsort(-logits, kind="stable")[:_EXPLAINED]]
        explanations = {c.label: self.explainer.explain(image.vector, c) for c in best} if self.explainer else None
        none_score = float(self.none_scores(image.vector[None])[0])
        return Classification(
            image=image.image,
            predictions=ranked(self.labels, logits),
            none_score=none_score,
            none_of_these=none_score > 0.5,
            method=self.method,
            notes=self.notes,
            rendering=image.rendering,
            explanation=next(iter(explanations.values())) if explanations else None,
            explanations=explanations,
        )
