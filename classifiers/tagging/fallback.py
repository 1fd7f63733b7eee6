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
_LIKENESSES, _WORDS_SHARES = (0.60, 0.70, 0.82), (0.8, 0.55, 0.0)
# Far from its training images, the head's scores sink towards the labels' priors.
_HEAD_BIAS = 1.25


def meaning(label: str) -> Candidate:
    """What a label of the bundled head stands for."""
    graph = default_graph()
    return entity_candidate(graph, graph.entity(_ENTITIES.get(label, label)))


def fall_back(scores: Floats, word_logits: Floats, likenesses: Floats, thresholds: Floats | float = 0.5) -> Floats:
    """The head's scores for familiar images, and a blend with the words for others. The thresholds were fitted for the
    head alone, so the blend is shifted to reach each label's threshold where its two parts reach their own."""
    share = np.interp(likenesses, _LIKENESSES, _WORDS_SHARES)[:, None]
    novelty = np.minimum(share / _WORDS_SHARES[1], 1)
    own, needed = log_odds(scores), log_odds(thresholds)
    by_head = own + novelty * (_HEAD_BIAS + needed)
    by_words = word_logits - log_odds(THRESHOLD) + needed
    return np.where(share > 0, sigmoid((1 - share) * by_head + share * by_words), scores)
