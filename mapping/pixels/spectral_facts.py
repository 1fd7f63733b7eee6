"""How well each pixel's spectrum fits what the graph says of each class."""

from collections.abc import Sequence

import numpy as np

from ...classifiers.words.candidates import Candidate
from ...core.arrays import Floats, softmax
from .features import Described, band_name, ndvi

# For each quantity: how far a true value strays from a stated range, and how wide a range says nothing.
_SPREADS = {"ndvi": (0.06, 1.2), "nir": (0.025, 0.6), "swir": (0.025, 0.6)}
# Estimated reflectance strays so many times as far.
_WITHOUT_UNITS = 1.5
# The most that one broken fact costs, in log odds.
_WORST = 8.0
_ADAPTED_BANDS = ("green", "red", "nir", "swir16", "swir22")
# Of the soft labels, beside the Gaussians.
_PRIOR_POWER = 0.6
_ROUNDS = 8
_LEAST_SHARE, _FEWEST_PIXELS = 0.003, 500
# How much a common class is favoured: 1 in a Gaussian mixture. Less lets a class that the words missed grow.
_COMMONNESS = 0.3
# In the root of the reflectance.
_NOISE = 0.003
# The most that the scene's own statistics count for, in log odds.
_MOST_ADAPTING = 8.0


def spectral_logits(described: Described, candidates: Sequence[Candidate], has_units: bool) -> Floats | None:
    """The log likelihood of each pixel under each class, against that under a class with no facts.

    None if no fact applies to these bands.
    """
    red, nir, swir = (described.get(band_name(role)) for role in ("red", "nir", "swir16"))
    measured = {"ndvi": None if red is None or nir is None else ndvi(red, nir), "nir": nir, "swir": swir}
    logits = None
    for position, candidate in enumerate(candidates):
        for quantity, (low, high) in candidate.measurements:
            if (values := measured.get(quantity)) is None:
                continue
            spread, widest = _SPREADS[quantity]
            spread *= 1 if has_units else _WITHOUT_UNITS
            beyond = np.maximum(low - values[:, 0], values[:, 0] - high).clip(min=0) / spread
            # A narrow range that fits says more than a wide one.
            sharpness = max(0.0, np.log(widest / (high - low + 2.5 * spread)))
            logits = np.zeros((len(values), len(candidates)), np.float32) if logits is None else logits
            logits[:, position] += sharpness - np.minimum(beyond**2 / 2, _WORST)
    return logits


def adapted(shares: Floats, described: Described) -> Floats:
    """The facts hold anywhere, so their ranges overlap. In one scene each class is far narrower.

    This fits a Gaussian to each class's pixels, lets it weigh in on the soft labels, and repeats. Rare classes keep
    their shares, so that none grows out of nothing.
    """
    common = np.flatnonzero(np.bincount(shares.argmax(axis=1)) > _LEAST_SHARE * len(shares))
    bands = [described[name][:, 0] for name in map(band_name, _ADAPTED_BANDS) if name in described]
    if len(common) < 2 or len(shares) < _FEWEST_PIXELS:
        return shares
    values, own = np.sqrt(np.column_stack(bands)), shares[:, common]
    prior, totals = _PRIOR_POWER * np.log(own + 1e-30), own.sum(axis=1, keepdims=True)
    for _ in range(_ROUNDS):
        fits = np.column_stack([_log_density(values, weights + 1e-9) for weights in own.T])
        fits += _COMMONNESS * np.log(own.mean(axis=0) + 1e-9)
        own = totals * softmax(prior + (fits - fits.max(axis=1, keepdims=True)).clip(min=-_MOST_ADAPTING))
    shares = shares.copy()
    shares[:, common] = own
    return shares


def _log_density(values: Floats, weights: Floats) -> Floats:
    """Under the Gaussian that fits the weighted rows, but for a constant."""
    centred = values - np.average(values, axis=0, weights=weights)
    covariance = (centred.T * weights) @ centred / weights.sum() + _NOISE**2 * np.eye(values.shape[1])
    distances = (centred @ np.linalg.inv(covariance) * centred).sum(axis=1)
    return np.asarray(-(distances + np.linalg.slogdet(covariance)[1]) / 2, dtype=np.float32)
