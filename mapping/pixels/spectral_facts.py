"""How well each pixel's spectrum fits what the graph says of each class."""

from collections.abc import Sequence

import numpy as np

from ...classifiers.words.candidates import Candidate
from ...core.arrays import Floats
from .features import Described, band_name, ndvi

# For each quantity: how far a true value strays from a stated range, and how wide a range says nothing.
_SPREADS = {"ndvi": (0.06, 1.2), "nir": (0.025, 0.6), "swir": (0.025, 0.6)}
# Estimated reflectance strays so many times as far.
_WITHOUT_UNITS = 1.5
# The most that one broken fact costs, in log odds.
_WORST = 8.0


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
