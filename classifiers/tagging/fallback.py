"""The bundled head knows only UC Merced. The less an image is like those, the more its tags rest on words."""

import numpy as np

from ...core.arrays import Floats, log_odds, sigmoid
from ...encoders.interface import ImageFeatures
from ...kg.reader import default_graph
from ..words.candidates import Candidate, entity_candidate
from .kernel import KernelTagger

# The default graph's names for the labels that it would not know, or would take in another sense.
_ENTITIES = {"court": "tennis court", "field": "cropland", "mobile-home": "trailer homes", "tanks": "cylindrical tanks"}

# Chosen on the tuning images in docs/accuracy.md.
#: The likeness to the training images at which words have their full share, and at which they have none.
_LIKENESS = (0.70, 0.82)
_WORDS_SHARE = 0.55
# Far from its training images, the head's scores sink towards the labels' priors.
_BIAS = 0.9


def meaning(label: str) -> Candidate:
    """What a label of the bundled head stands for."""
    graph = default_graph()
    return entity_candidate(graph, graph.entity(_ENTITIES.get(label, label)))


def novelty(kernel: KernelTagger, features: ImageFeatures) -> Floats:
    """For each image, from 0 if it is like the training images to 1 if it is not."""
    return np.interp(kernel.likeness(features), _LIKENESS, (1, 0)).astype(np.float32)


def fall_back(scores: Floats, word_logits: Floats, novelties: Floats, thresholds: Floats | float = 0.5) -> Floats:
    """The head's scores for familiar images, and a blend with the words for novel ones. The thresholds were fitted
    for the head alone, so the blend is shifted to reach each one at even odds."""
    own = log_odds(scores)
    blend = (1 - _WORDS_SHARE) * own + _WORDS_SHARE * word_logits + _BIAS + log_odds(thresholds)
    share = novelties[:, None]
    return np.where(share > 0, sigmoid(own + share * (blend - own)), scores)
