"""Learning from an unlabelled set as a whole. The candidates need not all be present, or equally common.

Scores are smoothed between images that look alike and that already lean to the same candidates. Candidates
with enough images are then told apart by their mean features. The others keep their scores.
"""

import logging

import numpy as np
from scipy import sparse, stats

from ...core.arrays import Floats, softmax
from ..exemplars import redistribute

#: A smaller set has too few images of each class to learn from.
SMALLEST_COLLECTION = 30

# Chosen on the first half of each UCM and AID class, and on skewed samples of them.
_NEIGHBOURS = 10
_SOFTENING = 1.7
_EDGE_WEIGHT = 2.0
_AGREEMENT_POWER = 4
_DISTANCE_DECAY = 2.0
_LEAST_SUPPORT = 15.0
#: Of the size of a typical image's class.
_LEAST_SHARE = 0.25
_FEWEST_CLASSES = 7
_SHRINKAGE = 5.0
_MEANS_WEIGHT = 60.0
_ROUNDS = 5
# Neighbours are sought within parts of this size, so that time grows in step with the set.
_PART = 20_000


def refine(features: Floats, logits: Floats) -> Floats:
    if len(features) < SMALLEST_COLLECTION:
        logging.getLogger(__name__).info("Under %d images, a collection changes nothing.", SMALLEST_COLLECTION)
        return logits
    # Copies of one image, such as blank tiles, would be each other's only neighbours.
    features, first, inverse = np.unique(features, axis=0, return_index=True, return_inverse=True)
    refined = logits[first] / _SOFTENING
    parts = -(-len(features) // _PART)
    for rows in np.array_split(np.random.default_rng(0).permutation(len(features)), parts):
        if len(rows) >= SMALLEST_COLLECTION:
            refined[rows] = _refine_part(features[rows], refined[rows])
    return np.asarray(_SOFTENING * refined[inverse.ravel()], dtype=np.float32)


def _refine_part(features: Floats, logits: Floats) -> Floats:
    edges = _edges(features, softmax(logits))
    smoothed = refined = _smooth(edges, logits)
    sizes = softmax(smoothed).sum(axis=0)
    supported = np.flatnonzero(sizes >= max(_LEAST_SUPPORT, _LEAST_SHARE * sizes @ sizes / sizes.sum()))
    centred = features - features.mean(axis=0)
    # With few classes present, the means would split one of them between two look-alike candidates.
    is_varied = np.exp(stats.entropy(sizes)) >= _FEWEST_CLASSES and len(supported) > 1
    for _ in range(_ROUNDS if is_varied else 0):
        shares = softmax(refined)[:, supported]
        closeness = _smooth(edges, _MEANS_WEIGHT * _closeness_to_means(centred, shares))
        refined = redistribute(smoothed, supported, closeness)
    return refined


def _edges(features: Floats, shares: Floats) -> sparse.csr_array:
    """Mutual nearest neighbours. An edge is weak if its ends disagree, or if either has a much nearer neighbour."""
    count = len(features)
    nearest, distances = np.empty((count, _NEIGHBOURS), dtype=np.int64), np.empty((count, _NEIGHBOURS), np.float32)
    for start in range(0, count, 1024):
        rows = slice(start, start + 1024)
        block = 1 - features[rows] @ features.T
        np.fill_diagonal(block[:, rows], np.inf)
        nearest[rows] = np.argpartition(block, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
        distances[rows] = np.take_along_axis(block, nearest[rows], axis=1).clip(min=1e-4)
    closest, roots = distances.min(axis=1), np.sqrt(shares)
    remoteness = distances / np.minimum(closest[:, None], closest[nearest]) - 1
    agreement = np.stack([(roots * roots[column]).sum(axis=1) for column in nearest.T], axis=1)
    weights = _EDGE_WEIGHT * agreement**_AGREEMENT_POWER * np.exp(-_DISTANCE_DECAY * remoteness)
    starts = np.arange(0, weights.size + 1, _NEIGHBOURS)
    directed = sparse.csr_array((weights.ravel(), nearest.ravel(), starts), shape=(count, count))
    return directed.minimum(directed.T)


def _smooth(edges: sparse.csr_array, values: Floats) -> Floats:
    totals = 1 + edges.sum(axis=1)[:, None]
    smoothed = values
    for _ in range(10):
        smoothed = (values + edges @ smoothed) / totals
    return smoothed


def _closeness_to_means(centred: Floats, shares: Floats) -> Floats:
    """x.m - |m|^2 / 2 for each class mean m. An image is left out of the means that it is compared with, or
    it would vouch for itself, and a mean of few images is drawn towards the centre."""
    sums, sizes = shares.T @ centred, shares.sum(axis=0) - shares + _SHRINKAGE
    own, with_sums = np.square(centred).sum(axis=1, keepdims=True), centred @ sums.T
    lengths = np.square(sums).sum(axis=1) - 2 * shares * with_sums + np.square(shares) * own
    return np.asarray((with_sums - shares * own) / sizes - lengths / np.square(sizes) / 2, dtype=np.float32)
