"""From the graph's words and facts to a soft label for each sampled pixel."""

from dataclasses import replace

import numpy as np

from ...classifiers.exemplars import EXAMPLES_WEIGHT
from ...classifiers.kernel_ridge import gaussian_kernel
from ...classifiers.words.candidates import Candidate, Candidates
from ...classifiers.words.evidence import text_evidence
from ...classifiers.zero_shot.predictor import ZeroShotPredictor
from ...core.arrays import Floats, softmax
from ...kg.reader import default_graph
from .features import SWIR, Described
from .places import window_fills, window_shares
from .regions import Sight, Windows
from .roles import Role, find_roles, is_white, land_covers
from .spectral_facts import adapted, spectral_logits

# All of these were chosen on the tuning halves in docs/accuracy.md.
# The share of each class's mean score that is taken off, because some words fit all aerial imagery better than others.
_CENTRING = 0.25
# What logits are multiplied by, for a job of so many windows. The regions of a small one average out less noise.
_WINDOWS, _SHARPNESS = (20, 100), (0.85, 1.1)
# The weight of words, where short-wave infrared gives the spectral facts enough to go on.
_WORDS_BESIDE_SWIR = 0.5
# The rest are log odds against a general land cover that is among the labels.
_UNKNOWN_HANDICAP = 2.5
# Bright ground looks like snow or cloud, unless there is short-wave infrared to tell them apart.
_WHITE_HANDICAP = 5.0
# A thing that is smaller than a token lends its look to the ground around it.
_THING_HANDICAP = 2.0
# A special kind of ground, such as tundra, is rarer than a general one.
_SPECIAL_HANDICAP = 1.0
_PLACE_HANDICAP = 2.0
# As for the examples of `classify`.
_EXAMPLE_GAMMA = 7.5


def soft_labels(predictor: ZeroShotPredictor, sight: Sight, described: Described, has_units: bool) -> Floats:
    """Shape (pixels, labels + 1). The last column is for `unknown`: the land covers that no label stands for."""
    count, covers = len(predictor.labels), land_covers() if predictor.text else []
    logits, roles = _by_surface(predictor, sight, covers)
    spectral = spectral_logits(described, [*predictor.candidates, *covers], has_units)
    has_swir = spectral is not None and SWIR in described
    logits *= _WORDS_BESIDE_SWIR if has_swir else 1
    logits -= _handicaps(roles, covers, 0.0 if has_swir else _WHITE_HANDICAP)
    if predictor.examples:
        logits[:, :count] += _example_bonus(predictor, sight.windows)
        # Ground that looks like an example image is not unknown, however little its label's words say.
        nearness = gaussian_kernel(sight.windows.pooled, predictor.examples[0].features, _EXAMPLE_GAMMA).max(axis=1)
        logits[:, count:] -= EXAMPLES_WEIGHT * nearness[sight.windows.of_pixel, None]

    # A kind of ground that has no size is better told by its spectrum than by the window around it.
    has_layout = [role.is_place if has_swir else role.has_layout and not role.is_white for role in roles]
    shown = window_shares(predictor, sight.windows, has_layout)
    uses = shown * window_fills(predictor, sight.windows) * has_layout
    if spectral is not None:
        # Only a misfit of the labels makes a pixel unknown, and not a closer fit of another cover.
        spectral[:, count:] = spectral[:, count:].clip(max=0)
        logits += spectral
        uses *= np.exp(spectral[:, :count].clip(max=0))
    doubts = np.zeros_like(logits)
    doubts[:, :count] = (np.log(shown + 1e-9) - _PLACE_HANDICAP) * [role.is_place for role in roles]
    shares = softmax(float(np.interp(sight.seen, _WINDOWS, _SHARPNESS)) * (logits + doubts))
    _pass_to_places(shares, logits, roles, covers)
    if has_swir:
        shares[:, :count] = adapted(shares[:, :count], described)
    # Land use takes its share of a pixel first, and land cover gets the rest.
    shares *= 1 - uses.sum(axis=1, keepdims=True)
    return np.hstack([shares[:, :count] + uses, shares[:, count:].sum(axis=1, keepdims=True)], dtype=np.float32)


def _by_surface(predictor: ZeroShotPredictor, sight: Sight, covers: list[Candidate]) -> tuple[Floats, list[Role]]:
    """Each pixel's logits for the labels and then the covers, by the regions that it is in. And each label's role."""
    logits, likeness = (predictor.text or predictor).logits(sight.regions), None
    if predictor.text:
        evidence = text_evidence(predictor.encoder, default_graph(), Candidates(covers))
        logits = np.hstack([logits, evidence.logits(sight.regions)])
        likeness = predictor.text.own_vectors @ evidence.own_vectors.T
    logits = sight.over_regions(logits)
    return logits - _CENTRING * logits.mean(axis=0), find_roles(predictor.candidates, predictor.space.graph, likeness)


def _pass_to_places(shares: Floats, logits: Floats, roles: list[Role], covers: list[Candidate]) -> None:
    """Ground that would be unknown goes to a place of its kind, if it looks like one: built-up ground to a village."""
    for column, cover in enumerate(covers, len(roles)):
        if (heirs := [n for n, role in enumerate(roles) if cover in role.covers]) and shares[:, column].any():
            given = shares[:, [column]]
            shares[:, column] = 0
            shares[:, [*heirs, column]] += given * softmax(logits[:, [*heirs, column]])


def _handicaps(roles: list[Role], covers: list[Candidate], white: float) -> Floats:
    """Of the labels, and then of the covers. A cover that a label stands for is out of the running."""
    taken = [cover for role in roles if not role.is_place for cover in role.covers]
    of_labels = [_handicap(role) + white * role.is_white for role in roles]
    of_covers = [np.inf if cover in taken else _UNKNOWN_HANDICAP + white * is_white(cover) for cover in covers]
    return np.array([*of_labels, *of_covers], dtype=np.float32)


def _handicap(role: Role) -> float:
    if role.has_size:
        return 0.0 if role.is_place else _THING_HANDICAP
    return _SPECIAL_HANDICAP if role.is_in_graph and role.has_layout else 0.0


def _example_bonus(predictor: ZeroShotPredictor, windows: Windows) -> Floats:
    """What example images add to the score of each pixel's window."""
    bonus = predictor.logits(windows.pooled) - replace(predictor, examples=None).logits(windows.pooled)
    return np.asarray((bonus - bonus.mean(axis=1, keepdims=True))[windows.of_pixel])
