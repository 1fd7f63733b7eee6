"""Tagging labels that no head was trained on, by the graph's words for them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Floats, unit
from ...imagery import Features
from ...imagery.feature_maps import ImageMap
from ...kg import Kind
from ..candidates import Candidate
from ..explanation import vocabulary_prompts
from ..prompts import term_prompt, text_vectors

# Fitted by logistic regression over the 17 labels of UCM's train and val tables, all labels alike.
_WHOLE_WEIGHT = 0.3
_BEST_CELLS_WEIGHT = 1.05
_BIAS = -3.2
THRESHOLD = 0.35
_BEST_CELLS = 4


def label_vectors(features: Features, candidates: Sequence[Candidate]) -> Floats:
    # A definition describes a whole scene, and the bare name finds the thing as a part of another.
    names = features.of_texts([term_prompt(candidate.names[0], False) for candidate in candidates])
    return unit(text_vectors(features, candidates) + names)


class ZeroShotTags:
    """Scores a label in the whole image and in its best cells, each by how many standard deviations it matches
    there better than the default graph's elements do."""

    def __init__(self, features: Features, candidates: Sequence[Candidate]) -> None:
        self._labels = label_vectors(features, candidates)
        self._peers = features.of_texts(vocabulary_prompts(Kind.ELEMENT))

    def __call__(self, image: ImageMap) -> tuple[Floats, Floats]:
        """Scores from 0 to 1, and evidence as (height, width, labels)."""
        assert image.regions is not None
        whole, cells = self._standing(image.pooled.astype(np.float32)), self._standing(image.regions.astype(np.float32))
        best = np.sort(cells.reshape(-1, len(whole)), axis=0)[-_BEST_CELLS:].mean(axis=0)
        return 1 / (1 + np.exp(-(_WHOLE_WEIGHT * whole + _BEST_CELLS_WEIGHT * best + _BIAS))), cells

    def _standing(self, vectors: Floats) -> Floats:
        # einsum stays off the BLAS threads, which would compete with torch's for the cores.
        own, usual = (np.einsum("...f,lf->...l", vectors, texts) for texts in (self._labels, self._peers))
        return np.asarray((own - usual.mean(axis=-1, keepdims=True)) / usual.std(axis=-1, keepdims=True))
