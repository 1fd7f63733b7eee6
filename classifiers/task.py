"""A list of candidates with all its evidence, ready to score any number of images."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice

import numpy as np

from ..core.arrays import Floats, Indices, log_sum_exp, softmax, unit
from ..core.errors import ImageError, InputError
from ..core.progress import track
from ..imagery import Features
from ..imagery.encoding import Encoded
from ..imagery.folders import expand_sources
from ..imagery.scenes import Images, Rendering
from ..kg import KnowledgeGraph
from .background import Rivalry
from .candidates import Candidate
from .dan.evidence import DanEvidence
from .exemplars import EXAMPLES_WEIGHT, Correction, Exemplars
from .explanation import Explainer
from .label_index import LabelIndex
from .results import Classification, Method, brief, ranked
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
    rendering: Rendering = field(default_factory=Rendering)
    #: The graph vectors that the DAN reads: `bundled`, or their folder. None without a DAN.
    vectors: str | None = None

    @cached_property
    def labels(self) -> list[str]:
        return [candidate.label for candidate in self.candidates]

    @property
    def fingerprint(self) -> bytes:
        """Differs between tasks that score differently."""
        evidence = self._main_evidence
        width = len(evidence.members[0] if isinstance(evidence, TextEvidence) else evidence.head.prototypes[0])
        probes = unit(np.random.default_rng(0).normal(size=(4, width)))
        return self.features.encoder.record.fingerprint.encode() + self.logits(probes).tobytes()

    @property
    def _main_evidence(self) -> TextEvidence | DanEvidence:
        evidence = self.text or self.dan
        assert evidence is not None
        return evidence

    @property
    def _device(self) -> str:
        return str(getattr(self.features.encoder, "device", "auto")).partition(":")[0]

    def label_index(self, graph: KnowledgeGraph) -> LabelIndex:
        return LabelIndex(self.labels, graph, [candidate.iri for candidate in self.candidates])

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
        evidence = self._main_evidence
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
        self, images: Images, *, collection: bool = False, fast: bool = False
    ) -> Iterator[Classification | ImageError]:
        """Each image's result, or why it has none, in order. They come as they are ready or, for a
        collection, once all are. `fast` lets a small model take the easy images of a large set."""
        scenes = expand_sources(images, self.rendering)
        if fast:
            from .cascade import FEWEST_IMAGES
            from .fast import classify_fast, small_viewer_for

            if self.explainer:
                raise InputError("Explanations need the large model on every image. Leave --fast out.")
            first = list(islice(scenes, FEWEST_IMAGES))
            scenes = chain(first, scenes)
            if small := small_viewer_for(len(first), self._device):
                return classify_fast(self, scenes, small, collection)
        outcomes = self.features.of_images(scenes)
        if collection:
            total = len(images) if isinstance(images, list) else None
            return self._as_collection(track(outcomes, "Encoding", "image", show=self.features.progress, total=total))
        return (o if isinstance(o, ImageError) else self._result(o, self.logits(o.value[None])[0]) for o in outcomes)

    def _as_collection(self, outcomes: Iterable[Encoded[Floats] | ImageError]) -> Iterator[Classification | ImageError]:
        read = list(outcomes)
        vectors = [outcome.value for outcome in read if not isinstance(outcome, ImageError)]
        rows = iter(self.collection_logits(np.stack(vectors)) if vectors else ())
        yield from (o if isinstance(o, ImageError) else self._result(o, next(rows)) for o in read)

    def _result(self, image: Encoded[Floats], logits: Floats) -> Classification:
        explanations = {}
        if self.explainer:
            best = [self.candidates[n] for n in np.argsort(-logits, kind="stable")[:_EXPLAINED]]
            explanations = {c.label: self.explainer.explain(image.value, c) for c in best}
        return Classification(
            image=image.image,
            predictions=ranked(self.labels, logits),
            none_score=float(self.none_scores(image.value[None])[0]),
            method=self.method,
            notes=brief(self.notes),
            rendering=image.rendering,
            vectors=self.vectors,
            explanation=next(iter(explanations.values()), None),
            explanations=explanations or None,
        )
