"""Classifying images into categories that are described rather than trained."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.special import softmax

import rskg_data

from ..core.arrays import Floats
from ..core.errors import ImageError, InputError, ModelError
from ..embeddings import GraphSpace, VectorsSource, find_vectors
from ..imagery import Features, ImageSource
from ..imagery.folders import expand_sources
from ..imagery.pretrained import EncoderSource, as_encoder
from ..kg import GraphSource, KnowledgeGraph, load_graph
from .candidates import Candidates, Categories, Labels, resolve_candidates
from .dan_evidence import place_candidates
from .dan_head import DanHead
from .dan_training import realign
from .prompts import text_vectors
from .results import Classification, Method, Prediction

# What each cosine is multiplied by before the softmax. Chosen on the first half of each UCM and AID class.
_TEXT_SCALE = 100.0
_DAN_SCALE = {Method.DAN: 12.0, Method.FUSED: 1.0}


@dataclass(frozen=True)
class Task:
    """A list of candidates, made ready to score any number of images."""

    labels: list[str]
    method: Method
    notes: list[str]
    features: Features
    texts: Floats | None
    dan: tuple[DanHead, Floats] | None

    def logits(self, image_features: Floats) -> Floats:
        """Shape (images, candidates)."""
        logits = np.zeros((len(image_features), len(self.labels)), dtype=np.float32)
        if self.texts is not None:
            logits += _TEXT_SCALE * image_features @ self.texts.T
        if self.dan is not None:
            head, places = self.dan
            logits += _DAN_SCALE[self.method] * head.place_images(image_features) @ places.T
        return logits

    def classify(self, images: Iterable[ImageSource]) -> Iterator[Classification | ImageError]:
        """Each image's result, or why it has none, in order and as they are ready."""
        for outcome in self.features.of_images(images):
            if isinstance(outcome, ImageError):
                yield outcome
                continue
            scores = softmax(self.logits(outcome.vector[None])[0].astype(np.float64))
            predictions = [Prediction(self.labels[n], float(scores[n])) for n in np.argsort(-scores, kind="stable")]
            yield Classification(outcome.image, predictions, self.method, self.notes)


class ZeroShotClassifier:
    """A graph, its vectors, an encoder and a DAN, checked to belong together.

    `model` is a DAN, which brings its own encoder and vectors. Without one the bundled DAN is used, and is
    realigned if the graph has other vectors.
    """

    def __init__(
        self,
        graph: KnowledgeGraph | GraphSource = None,
        *,
        model: DanHead | str | os.PathLike[str] | None = None,
        vectors: VectorsSource = None,
        encoder: EncoderSource = None,
        device: str = "auto",
        progress: bool = False,
    ) -> None:
        self.graph = load_graph(graph)
        self._is_bundled = model is None
        self._head = model if isinstance(model, DanHead) else DanHead.load(Path(model or rskg_data.DAN))
        if self._is_bundled or vectors is not None:
            self.space = GraphSpace(self.graph, find_vectors(self.graph, vectors))
        else:
            self.space = GraphSpace(self.graph, self._head.vectors)
        self._has_own_vectors = self.space.vectors.fingerprint == self._head.vectors.fingerprint
        if not self._is_bundled and not self._has_own_vectors:
            raise ModelError(
                "This DAN was trained on other graph vectors than the ones given. Leave --vectors out to use "
                "its own, or train a DAN on these with 'rskg train dan --vectors'."
            )
        if not self._is_bundled and not os.environ.get("RSKG_ENCODER"):
            encoder = encoder or self._head.encoder.name
        self.features = Features(as_encoder(encoder, device), progress=progress)
        if not self._is_bundled and self._encoder_mismatch:
            raise ModelError(f"{self._encoder_mismatch} Give that encoder with --encoder.")

    def classify(
        self,
        images: ImageSource | Iterable[ImageSource],
        labels: Labels = None,
        categories: Categories = None,
        method: Method | str = Method.FUSED,
    ) -> list[Classification]:
        """Classify files, folders, PIL images or arrays. Raises at the first image that can't be read;
        `prepare(...).classify(...)` reports each and goes on."""
        results = []
        for outcome in self.prepare(labels, categories, method).classify(expand_sources(images)):
            if isinstance(outcome, ImageError):
                raise outcome
            results.append(outcome)
        return results

    def prepare(
        self, labels: Labels = None, categories: Categories = None, method: Method | str = Method.FUSED
    ) -> Task:
        if method not in list(Method):
            raise InputError(f"Unknown method '{method}'. Use one of: {', '.join(Method)}.")
        method = Method(method)
        candidates = resolve_candidates(self.graph, labels, categories)
        notes = list(candidates.notes)
        if len(candidates.items) == 1:
            notes.append("There is only one candidate, so every image gets it with a score of 1. Add labels.")
        encoder = self.features.encoder
        if not encoder.has_text_tower and method != Method.DAN:
            reason = f"The encoder '{encoder.record.name}' has no text tower"
            if method == Method.TEXT:
                raise InputError(f"{reason}, so the text method can't work. Use the dan method.")
            method = Method.DAN
            notes.append(f"{reason}, so only the DAN is used.")

        dan = None
        if method != Method.TEXT:
            try:
                dan = self._place(candidates, notes)
            except (ModelError, InputError) as error:
                if method == Method.DAN:
                    raise
                method = Method.TEXT
                notes.append(f"Only the text evidence is used. {error}")
        texts = None if method == Method.DAN else text_vectors(self.features, candidates.items)
        return Task([candidate.label for candidate in candidates.items], method, notes, self.features, texts, dan)

    def warm_up(self) -> None:
        """Load everything now, so that the first request is as quick as the rest."""
        encoder = self.features.encoder
        encoder.encode_images([Image.new("RGB", (64, 64))])
        if encoder.has_text_tower:
            encoder.encode_texts(["an aerial photo"])
        self.prepare(["beach"] if encoder.has_text_tower else None)

    def _place(self, candidates: Candidates, notes: list[str]) -> tuple[DanHead, Floats]:
        if self._encoder_mismatch:
            raise ModelError(f"{self._encoder_mismatch} Train one for this encoder with 'rskg train dan'.")
        placement = place_candidates(self._aligned_head, self.space, self.features, candidates)
        if placement.unplaced:
            raise InputError(
                f"The DAN has nothing to go on: {'; '.join(placement.unplaced)}. "
                "Give each its own facts, naming entities that the graph has."
            )
        notes += placement.notes
        if not self._has_own_vectors:
            notes.append("The bundled DAN was trained on other graph vectors, and was realigned to the ones in use.")
        if refitted := [f"'{c.label}'" for c in candidates.items if c.iri in self.space.folded]:
            more = f" and {len(refitted) - 5} more" if len(refitted) > 5 else ""
            notes.append(f"The facts of {', '.join(refitted[:5])}{more} changed since embedding, and were folded in.")
        return self._aligned_head, placement.places

    @cached_property
    def _aligned_head(self) -> DanHead:
        return self._head if self._has_own_vectors else realign(self._head, self.space)

    @property
    def _encoder_mismatch(self) -> str | None:
        used, trained = self.features.encoder.record, self._head.encoder
        if used.fingerprint == trained.fingerprint:
            return None
        return f"The DAN was trained on '{trained.name}', and '{used.name}' has other weights or preprocessing."
