"""Fitting how a DAN's scores are used, on its seen classes alone.

A trial DAN is trained without some of the seen classes and some of the others' images. Those classes then
stand in for unseen ones.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats, Indices, log_sum_exp, unit
from ..words.evidence import TEXT_SCALE
from .head import Fusion
from .settings import DanSettings
from .training import DanData, fit_dan

_PROTOTYPES = 8
_FEWEST_CLASSES = 8
_HELD_CLASSES = 0.3
_HELD_IMAGES = 0.25
_SCALES = (4.0, 6.0, 8.0, 11.0, 15.0, 20.0, 26.0)
_PENALTIES = tuple(np.linspace(0, 0.4, 17).tolist())
# Higher weights fit the trial well, but did worse on other imagery.
_WEIGHTS = (0.0, 0.5, 1.0, 1.5)


def find_prototypes(features: Floats, targets: Indices) -> tuple[Floats, Indices]:
    """A few cluster centres for each class, and the class of each."""
    from sklearn.cluster import KMeans

    centres, classes = [], []
    for target in np.unique(targets):
        own = np.unique(features[targets == target], axis=0)
        if len(own) > _PROTOTYPES:
            own = KMeans(_PROTOTYPES, n_init=1, random_state=0).fit(own).cluster_centers_
        centres.append(unit(own))
        classes += [target] * len(own)
    return np.concatenate(centres), np.array(classes, dtype=np.int64)


def fit_fusion(data: DanData, settings: DanSettings, device: str, progress: bool) -> Fusion:
    classes = np.unique(data.targets)
    # The last images of a class, not random ones: neighbouring files are often neighbouring crops.
    is_held = np.zeros(len(data.targets), dtype=bool)
    for target in classes:
        rows = np.flatnonzero(data.targets == target)
        is_held[rows[len(rows) - int(_HELD_IMAGES * len(rows)) :]] = True
    if not is_held.any():
        return Fusion()
    prototypes, prototype_classes = find_prototypes(data.features[~is_held], data.targets[~is_held])
    strange, familiar = np.quantile((data.features[is_held] @ prototypes.T).max(axis=1), [0.05, 0.3]).tolist()
    fusion = Fusion(strange=strange, familiar=max(familiar, strange + 1e-3))
    if len(classes) < _FEWEST_CLASSES:
        return fusion

    stand_ins = np.random.default_rng(settings.seed).permutation(classes)[: round(_HELD_CLASSES * len(classes))]
    is_stand_in = np.isin(data.targets, stand_ins)
    is_test = is_held | is_stand_in
    imagined = np.setdiff1d(data.imagined, stand_ins)
    trial_data = replace(data, features=data.features[~is_test], targets=data.targets[~is_test], imagined=imagined)
    trial = fit_dan(trial_data, replace(settings, steps=-(-settings.steps // 2)), device, progress)

    images, truth = trial.place_images(data.features[is_test]), np.searchsorted(classes, data.targets[is_test])
    is_seen = ~np.isin(classes, stand_ins)
    places = trial.place_classes(data.class_vectors[classes, 0])
    image_places = places.copy()
    image_places[is_seen] = [trial.place_seen_class(prototypes[prototype_classes == c]) for c in classes[is_seen]]
    cosines = images @ image_places.T

    def loss(logits: NDArray[Any]) -> float:
        """Cross-entropy, with the seen and the stand-in classes counting half each."""
        losses = log_sum_exp(logits) - logits[np.arange(len(truth)), truth]
        return float(losses[is_seen[truth]].mean() + losses[~is_seen[truth]].mean())

    options = [(scale, penalty) for scale in _SCALES for penalty in _PENALTIES]
    scale, penalty = min(options, key=lambda option: loss(option[0] * (cosines - option[1] * is_seen)))
    fusion = replace(fusion, scale=scale, seen_penalty=penalty)
    if data.text_vectors is None:
        return fusion
    by_text = TEXT_SCALE * data.features[is_test] @ data.text_vectors[classes].T
    by_dan = images @ places.T - fusion.fused_penalty * is_seen
    return replace(fusion, weight=min(_WEIGHTS, key=lambda weight: loss(by_text + weight * by_dan)))
