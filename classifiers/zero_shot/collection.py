"""Learning from an unlabelled set as a whole. The candidates need not all be present, or equally common.

Scores are smoothed between images that look alike and that already lean to the same candidates. If most candidates
seem to be present, they are then told apart by their mean features too. Otherwise the means would split one class
between two look-alike candidates, or swallow a rare one.
"""

import logging

import numpy as np
from scipy import sparse, stats

from ...core.arrays import Floats, softmax, unit

#: A smaller set has too few images of each class to learn from.
SMALLEST_COLLECTION = 30

# Chosen on the first half of each UCM and EuroSAT class (whole, in broad classes and in skewed samples) and on WHDLD.
_SOFTENING = 1.7
_MAIN_DIRECTIONS = 32
_WHITENING = 20.0
_NEIGHBOURS = 10
_EDGE_WEIGHT = 2.0
_AGREEMENT_POWER = 4
_DISTANCE_DECAY = 2.0
_OUTLIER_DECAY = 5.0
#: The means count from not at all to fully between these shares of the candidates that seem present,
_EVENNESS = (0.65, 0.85)
#: and between these numbers of images a candidate.
_IMAGES_EACH = (5, 15)
_SHRINKAGE = 5.0
_MEANS_WEIGHT = 15.0
_BALANCE = 0.5
_ROUNDS = 5
#: The share of each score that stays the image's own. Where the set overrules an image, it is less often right.
_OWN_SHARE = 0.2
# Neighbours are sought within parts of this size, so that time grows in step with the set.
_PART = 20_000


def refine(features: Floats, logits: Floats) -> Floats:
    if len(features) < SMALLEST_COLLECTION:
        logging.getLogger(__name__).info("Under %d images, a collection changes nothing.", SMALLEST_COLLECTION)
        return logits
    # Copies of one image, such as blank tiles, would be each other's only neighbours.
    features, first, inverse = np.unique(features, axis=0, return_index=True, return_inverse=True)
    refined = logits[first]
    parts = -(-len(features) // _PART)
    for rows in np.array_split(np.random.default_rng(0).permutation(len(features)), parts):
        if len(rows) >= SMALLEST_COLLECTION:
            refined[rows] = _SOFTENING * _refine_part(_whitened(features[rows]), refined[rows] / _SOFTENING)
    scores = (1 - _OWN_SHARE) * softmax(refined[inverse.ravel()]) + _OWN_SHARE * softmax(logits)
    return np.asarray(np.log(scores.clip(min=1e-30)), dtype=np.float32)


def _refine_part(points: Floats, logits: Floats) -> Floats:
    edges = _edges(points, softmax(logits))
    refined = _smooth(edges, logits)
    count, candidates = logits.shape
    evenness = np.exp(stats.entropy(softmax(refined).sum(axis=0))) / candidates
    trust = float(np.interp(evenness, _EVENNESS, (0, 1)) * np.interp(count / candidates, _IMAGES_EACH, (0, 1)))
    directions, lift = unit(points), np.zeros(candidates, dtype=np.float32)
    for _ in range(_ROUNDS if trust else 0):
        refined = _smooth(edges, logits + trust * _MEANS_WEIGHT * _closeness_to_means(directions, softmax(refined)))
        # Some words fit every image a little worse. The lift is too weak to call up a class that is absent.
        for _ in range(3):
            sizes = softmax(refined + trust * lift).sum(axis=0) + 1
            lift = (lift - _BALANCE * np.log(sizes / sizes.mean())) / 2
        refined = refined + trust * lift
    return refined


def _whitened(features: Floats) -> Floats:
    """Centred, with the directions that vary most turned down. Those follow light and season as much as class."""
    centred = features - features.mean(axis=0)
    axes = np.random.default_rng(0).standard_normal((centred.shape[1], _MAIN_DIRECTIONS), dtype=np.float32)
    for _ in range(3):  # subspace iteration
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    along = centred @ axes
    variances, turn = np.linalg.eigh(along.T @ along)
    shares = variances.clip(min=0) / (np.square(centred).sum() + 1e-12)
    return np.asarray(centred - (along @ turn * (1 - (1 + _WHITENING * shares) ** -0.5)) @ (axes @ turn).T)


def _edges(points: Floats, shares: Floats) -> sparse.csr_array:
    """Mutual nearest neighbours. An edge is weak if its ends disagree, if either has a much nearer neighbour, or if
    it is longer than most. So the one image of a rare class keeps its own scores."""
    count, lengths = len(points), np.square(points).sum(axis=1)
    nearest, distances = np.empty((count, _NEIGHBOURS), dtype=np.int64), np.empty((count, _NEIGHBOURS), np.float32)
    for start in range(0, count, 1024):
        rows = slice(start, start + 1024)
        block = lengths[rows, None] + lengths - 2 * points[rows] @ points.T
        np.fill_diagonal(block[:, rows], np.inf)
        nearest[rows] = np.argpartition(block, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
        distances[rows] = np.take_along_axis(block, nearest[rows], axis=1).clip(min=1e-4)
    closest, roots = distances.min(axis=1), np.sqrt(shares)
    remoteness = _DISTANCE_DECAY * (distances / np.minimum(closest[:, None], closest[nearest]) - 1)
    remoteness += _OUTLIER_DECAY * (distances / np.median(distances) - 1).clip(min=0)
    agreement = np.stack([(roots * roots[column]).sum(axis=1) for column in nearest.T], axis=1)
    weights = _EDGE_WEIGHT * agreement**_AGREEMENT_POWER * np.exp(-remoteness)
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
