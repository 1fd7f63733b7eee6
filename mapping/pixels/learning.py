"""The small model that labels every pixel. It learns the words' soft labels, and is then corrected by examples."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...classifiers.kernel_ridge import KernelRidge, laplacian_kernel
from ...core.arrays import Floats, Indices, softmax

# All of these were chosen on the tuning halves in docs/accuracy.md.
_GAMMA = 0.5
_LANDMARKS = 384
_RIDGE = 5e-5
_EXAMPLE_LANDMARKS = 400
_FAMILIAR, _COMPARED = 1.5, 200
_STAND_INS = (5, 20)
# If the words give this share of one class's examples to another class, they mistake the one for the other.
_MISTAKEN = 0.6
# What the corrected scores are multiplied by, to give probabilities that are as often right as they say.
_SCALE_OF_EXAMPLES = 6.0
_PRIOR_WEIGHT = 0.85


class Trust(NamedTuple):
    #: How much of the words' answer stays, far from every example.
    in_words: float
    #: The variance of an example's error.
    noise: float


#: For examples on the job's own rasters, and for those of a model, whose ground may look different.
OWN, BORROWED = Trust(0.6, 0.05), Trust(1.0, 0.5)


@dataclass(frozen=True)
class PixelModel:
    ridge: KernelRidge
    bias: Floats
    #: The class of each of the model's outputs. Absent classes have none.
    classes: Indices

    def scores(self, vectors: Floats) -> Floats:
        return self.ridge.predict(vectors) + self.bias

    def probabilities(self, vectors: Floats) -> Floats:
        scores = self.scores(vectors)
        scores -= scores.max(axis=1, keepdims=True)
        np.exp(scores, out=scores)
        return np.asarray(scores / scores.sum(axis=1, keepdims=True))

    def scaled(self, factor: float, shift: Floats | float = 0.0) -> "PixelModel":
        ridge = replace(self.ridge, weights=(factor * self.ridge.weights).astype(np.float32))
        return replace(self, ridge=ridge, bias=(factor * self.bias + shift).astype(np.float32))


def learn(sample: Floats, soft_labels: Floats, examples: Floats, targets: Indices, trust: Trust = OWN) -> PixelModel:
    """The features of the sampled pixels with their soft labels, and those of the examples with their classes."""
    random = np.random.default_rng(0)
    classes = np.union1d(soft_labels.argmax(axis=1), targets)
    labels = soft_labels[:, classes] / np.maximum(soft_labels[:, classes].sum(axis=1, keepdims=True), 1e-30)
    landmarks = sample[_balanced(labels.argmax(axis=1), _LANDMARKS, random)]
    mean = labels.mean(axis=0)
    ridge = KernelRidge.fit(sample, labels - mean, _GAMMA, _RIDGE * len(sample), landmarks, laplacian_kernel)
    by_words = PixelModel(ridge, mean, classes)
    if not len(targets):
        return by_words.scaled(_scale_for(by_words.scores(sample[::4]), soft_labels.max(axis=1).mean()))
    targets, unknown = np.searchsorted(classes, targets), soft_labels.shape[1] - 1
    stand_ins, their_targets = _stand_ins(by_words, sample, examples, targets, unknown, random)
    examples, targets = np.concatenate([examples, sample[stand_ins]]), np.concatenate([targets, their_targets])
    model = _corrected(by_words, examples, targets, trust, random)
    # People draw about as many examples of a rare class as of a common one.
    shares = softmax(_SCALE_OF_EXAMPLES * model.scores(sample)).mean(axis=0)
    return model.scaled(_SCALE_OF_EXAMPLES, _PRIOR_WEIGHT * np.log(shares))


def is_familiar(examples: Floats, sample: Floats) -> bool:
    """Whether examples lie about as near to the sample as its own pixels do. Another place's lie twice as far."""

    def distance(points: Floats, others: Floats) -> float:
        nearest = laplacian_kernel(points[:: 1 + len(points) // _COMPARED], others, 1).max(axis=1)
        return float(np.median(-np.log(nearest + 1e-30)))

    first, second = np.array_split(np.random.default_rng(0).permutation(sample), 2)
    return len(second) > 0 and distance(examples, second) <= _FAMILIAR * distance(first, second)


def _scale_for(scores: Floats, confidence: float) -> float:
    """What to multiply scores by, for this mean confidence. Regression makes them less sure than their labels."""
    scales = np.geomspace(1, 100, 24, dtype=np.float32)
    sureness = [
        (1 / np.exp(scale * (scores - scores.max(axis=1, keepdims=True))).sum(axis=1)).mean() for scale in scales
    ]
    return float(np.interp(confidence, sureness, scales))


def _corrected(
    by_words: PixelModel, examples: Floats, targets: Indices, trust: Trust, random: np.random.Generator
) -> PixelModel:
    """A Gaussian process on what the words get wrong."""
    count = len(by_words.classes)
    prior = by_words.scaled(trust.in_words, (1 - trust.in_words) / count)
    errors = np.eye(count, dtype=np.float32)[targets] - prior.scores(examples)
    landmarks = examples[_balanced(targets, _EXAMPLE_LANDMARKS, random)]
    correction = KernelRidge.fit(examples, errors, _GAMMA, trust.noise, landmarks, laplacian_kernel)
    both = replace(
        prior.ridge,
        landmarks=np.concatenate([prior.ridge.landmarks, landmarks]),
        weights=np.concatenate([prior.ridge.weights, correction.weights]),
    )
    return replace(prior, ridge=both)


def _stand_ins(
    by_words: PixelModel, sample: Floats, examples: Floats, targets: Indices, unknown: int, random: np.random.Generator
) -> tuple[Indices, Indices]:
    """For each class that has no example, some pixels that the words are sure of. Or the others would crowd it out."""
    wanted = int(np.clip(len(targets) / len(np.unique(targets)), *_STAND_INS))
    scores, guesses = by_words.scores(sample), by_words.scores(examples).argmax(axis=1)
    best, chosen = scores.argmax(axis=1), [np.zeros(0, np.int64)]
    for missing in np.setdiff1d(best, targets):
        own = np.flatnonzero(best == missing)
        is_taken = guesses == missing
        is_taken &= np.bincount(targets, is_taken)[targets] >= _MISTAKEN * np.bincount(targets)[targets]
        is_taken |= by_words.classes[missing] == unknown
        if is_taken.any():  # only ground that is more like the rest of the class than like those examples
            usual = np.median(laplacian_kernel(sample[own], sample[own[:: 1 + len(own) // 50]], _GAMMA), axis=1)
            mistaken = examples[is_taken][:: 1 + is_taken.sum() // _EXAMPLE_LANDMARKS]
            own = own[laplacian_kernel(sample[own], mistaken, _GAMMA).max(axis=1) < usual]
        if len(own):
            odds = scores[own, missing].astype(float) ** 4
            chosen.append(random.choice(own, min(wanted, len(own)), replace=False, p=odds / odds.sum()))
    pixels = np.concatenate(chosen)
    return pixels, best[pixels]


def _balanced(classes: Indices, count: int, random: np.random.Generator) -> Indices:
    """Some positions, with more from a rare class than its share."""
    odds = np.bincount(classes)[classes] ** -0.5
    return random.choice(len(classes), min(count, len(classes)), replace=False, p=odds / odds.sum())
