"""Land use. A harbor or a golf course is known by its whole layout, so it is judged by whole windows."""

import numpy as np
from scipy.special import expit, logit

from ...classifiers.zero_shot.predictor import ZeroShotPredictor
from ...core.arrays import Floats, log_sum_exp, softmax
from ...kg.measurements import SIZE
from .regions import Windows

# All of these were chosen on the tuning halves in docs/accuracy.md.
# The log odds that a label has against each other category of the graph: at the least, and at the most.
_LEAST_PRIOR, _MOST_PRIOR = -1.0, 6.0
# The log odds that some label fits a window by chance, unless the labels are very many.
_BY_CHANCE = -2.0
_ROUNDS = 5
# A window that shows a place is mostly that place, until it is this many times as long.
_LONGEST_WINDOW = 3.0


def window_shares(predictor: ZeroShotPredictor, windows: Windows, has_layout: list[bool]) -> Floats:
    """For each pixel and label, the chance that the window around the pixel shows that.

    A label must beat every other category of the graph, and not just the other labels, so an absent one stays absent.
    The more of the job that labels of land use fit, the likelier they become in each window (Saerens et al., 2002).
    """
    evidence = predictor.text or predictor.dan
    assert evidence is not None
    own = evidence.logits(windows.pooled)
    others = log_sum_exp(evidence.match(windows.pooled, predictor.background.others))
    rivals = np.logaddexp(others, log_sum_exp(own[:, np.logical_not(has_layout)]))
    by_chance = max(np.log(own.shape[1] / max(len(predictor.background.others), 1)), _BY_CHANCE)
    prior, weights = _LEAST_PRIOR, np.bincount(windows.of_pixel)
    for _ in range(_ROUNDS):
        fitting = np.average(expit(log_sum_exp(own[:, has_layout]) + prior - rivals), weights=weights)
        prior = float(np.clip(logit(fitting) - by_chance, _LEAST_PRIOR, _MOST_PRIOR))
    return softmax(np.column_stack([own + prior, others]))[windows.of_pixel, :-1]


def window_fills(predictor: ZeroShotPredictor, windows: Windows) -> Floats:
    """For each pixel and label, how much of the window a place of that size takes."""
    sizes = np.array([dict(c.measurements).get(SIZE, (0, np.inf))[1] for c in predictor.candidates], np.float32)
    return np.asarray(np.fmin(_LONGEST_WINDOW * sizes / windows.metres[:, None], 1)[windows.of_pixel] ** 2)
