"""The bundled head knows only UC Merced. The less an image is like those, the more its tags rest on words."""

import numpy as np

from ...core.arrays import Floats, log_odds, sigmoid
from ...kg.reader import default_graph
from ..words.candidates import Candidate, entity_candidate
from ..words.detection import THRESHOLD

# The default graph's names for the labels that it would not know, or would take in another sense.
_ENTITIES = {"court": "tennis court", "field": "cropland", "mobile-home": "trailer homes", "tanks": "cylindrical tanks"}

# Chosen on the tuning images in docs/accuracy.md.
#: The share of the words, by an image's likeness to the training images.
_LIKENESSES, _WORDS_SHARES = (0.60, 0.70, 0.82), (0.7, 0.45, 0.0)
# Far from its training images, the head's scores sink towards the labels' priors.
_HEAD_BIAS = 2.0
# It can also be sure and wrong, as when it takes open sea for a field, so the words can veto it.
_MOST_ABOVE_WORDS = 1.75


def meaning(label: str) -> Candidate:
    """What a label of the bundled head stands for."""
    graph = default_graph()
    return entity_candidate(graph, graph.entity(_ENTITIES.get(label, label)))


def novelty(likenesses: Floats) -> Floats:
    """From 0 for an image that is like the training images, to 1 for one that is not."""
    return np.interp(likenesses, _LIKENESSES[1:], (1, 0)).astype(np.float32)


def fall_back(scores: Floats, word_logits: Floats, likenesses: Floats, thresholds: Floats | float = 0.5) -> Floats:
    """The head's scores for familiar images, and a blend with the words for others. The thresholds were fitted for the
    head alone, so the blend is shifted to reach each label's threshold where its two parts reach their own."""
    share, how_novel = np.interp(likenesses, _LIKENESSES, _WORDS_SHARES)[:, None], novelty(likenesses)[:, None]
    own, needed = log_odds(scores), log_odds(thresholds)
    by_words = word_logits - log_odds(THRESHOLD) + needed
    blend = (1 - share) * (own + how_novel * (_HEAD_BIAS + needed)) + share * by_words
    blend -= how_novel * np.maximum(blend - by_words - _MOST_ABOVE_WORDS, 0)
    return np.where(share > 0, sigmoid(blend.astype(np.float32)), scores)
