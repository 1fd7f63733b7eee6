"""Tagging labels that no head was trained on, by the graph's words for them."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Floats, unit
from ...encoders.interface import ImageFeatures
from ...encoders.pretrained import PretrainedEncoder
from ...kg import Kind
from ..words.candidates import Candidate
from ..words.explanation import vocabulary_prompts
from ..words.prompts import term_prompt, text_vectors

# Fitted by logistic regression over the 17 labels of UCM's train and val tables, all labels alike.
_WHOLE_WEIGHT = 0.3
_BEST_CELLS_WEIGHT = 1.05
_BIAS = -3.2
THRESHOLD = 0.35
_BEST_CELLS = 4


def label_vectors(encoder: PretrainedEncoder, candidates: Sequence[Candidate]) -> Floats:
    # A definition describes a whole scene, and the bare name finds the thing as a part of another.
    names = encoder.encode_texts([term_prompt(candidate.names[0], False) for candidate in candidates])
    return unit(text_vectors(encoder, candidates) + names)


class ZeroShotTags:
    """Scores a label in the whole image and in its best cells, each by how many standard deviations it matches
    there better than the default graph's elements do."""

    def __init__(self, encoder: PretrainedEncoder, candidates: Sequence[Candidate]) -> None:
        self.labels = [candidate.label for candidate in candidates]
        self._vectors = label_vectors(encoder, candidates)
        self._peers = encoder.encode_texts(vocabulary_prompts(Kind.ELEMENT))

    def __call__(self, features: ImageFeatures) -> tuple[Floats, Floats]:
        """Scores from 0 to 1, and evidence as (images, height, width, labels)."""
        assert features.regions is not None
        whole, cells = self._standing(features.pooled[:, -self._vectors.shape[1] :]), self._standing(features.regions)
        best = np.sort(cells.reshape(len(whole), -1, len(self.labels)), axis=1)[:, -_BEST_CELLS:].mean(axis=1)
        return 1 / (1 + np.exp(-(_WHOLE_WEIGHT * whole + _BEST_CELLS_WEIGHT * best + _BIAS))), cells

    def _standing(self, vectors: Floats) -> Floats:
        # einsum stays off the BLAS threads, which would compete with the encoder for the cores.
        own, usual = (np.einsum("...f,lf->...l", vectors, texts) for texts in (self._vectors, self._peers))
        return np.asarray((own - usual.mean(axis=-1, keepdims=True)) / usual.std(axis=-1, keepdims=True))
