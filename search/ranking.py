"""One score from a query's words and examples, and finding the vectors for which it is highest."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, unit
from .words import Words

# These were chosen on the first half of each UCM, AID and EuroSAT class.
_SHRINKAGE = 30.0
_RIDGE = 0.3
_EXAMPLES_WEIGHT = 1.5
_OWN_HITS_RIDGE = 3.0
_OWN_HITS_WEIGHT = 0.75
#: A category learns from so many of its own best hits.
OWN_HITS = 10
_LEAST_OWN_LOG_ODDS = -2.0
# What a hit needs to fit, and what the best one needs for any to. A sentence scores lower than the graph's prompts do.
_LEAST_LOG_ODDS = -2.5
_LEAST_BEST_LOG_ODDS = -1.5
_LEAST_SENTENCE_LOG_ODDS = -7.0
# A window of such pixels holds many things, so none of them stands out as far. Judged by eye on a Sentinel-2 scene.
_COARSE_METRES = 5
_COARSE_ALLOWANCE = 1.5
# Cosines with an example. Above the first, an image fits whatever the words say.
_SAME_COSINE = 0.95
_LEAST_COSINE = 0.8
_SPREAD_ROWS = 512
_TINY = 1e-6


class Spread:
    """How an index's vectors vary, from a sample. What nearly all of them share says nothing about an example."""

    def __init__(self, sample: Floats) -> None:
        self.sample = sample
        # Shrunk, or the only vector of an index would have no direction left.
        self.mean: Floats = sample.sum(axis=0) / np.float32(len(sample) + 1)
        self.few = sample[:: -(-len(sample) // _SPREAD_ROWS)]

    def direction(self, examples: Floats, targets: Floats, ridge: float) -> Floats:
        """Ridge regression on centred vectors, which is held back along the directions in which all vary."""
        centred = examples - self.mean
        whitened = centred @ self._precision
        gram = whitened @ centred.T
        weights = np.linalg.solve(gram + (ridge * gram.diagonal().mean() + _TINY) * np.eye(len(gram)), targets)
        return unit(weights @ whitened)

    @cached_property
    def _precision(self) -> Floats:
        centred = self.sample - self.mean
        covariance = centred.T @ centred
        covariance /= covariance.diagonal().mean() + _TINY
        return np.asarray(np.linalg.inv(covariance + np.float32(_SHRINKAGE) * np.eye(len(covariance), dtype="f")))


@dataclass(frozen=True)
class Ranking:
    spread: Spread
    words: Words | None
    likes: Floats
    #: What the examples add to the words' score or, with no words, the direction that is looked for.
    direction: Floats | None = None

    @classmethod
    def of(cls, spread: Spread, words: Words | None, likes: Floats, unlikes: Floats) -> Self:
        ranking = cls(spread, words, likes)
        if not words and len(likes) == 1 and not len(unlikes):
            return replace(ranking, direction=unit(likes[0] - spread.mean))
        if not len(likes) + len(unlikes):
            return ranking
        # Beside examples, a counter-example need only score as any image does. Its opposite is not what is wanted.
        targets = np.array([1] * len(likes) + [0 if len(likes) else -1] * len(unlikes), np.float32)
        direction = spread.direction(np.concatenate([likes, unlikes]), targets, _RIDGE)
        return ranking._with(direction, _EXAMPLES_WEIGHT if len(likes) else _OWN_HITS_WEIGHT)

    @property
    def learns_from_hits(self) -> bool:
        return bool(self.words and self.words.category) and self.direction is None

    def with_own_hits(self, best: Floats) -> Self:
        """Pseudo-relevance feedback: the best hits show how the category looks in this imagery."""
        assert self.words
        likely = best[self.words.log_odds(best) > _LEAST_OWN_LOG_ODDS]
        if not len(likely):
            return self
        direction = self.spread.direction(likely, np.ones(len(likely), np.float32), _OWN_HITS_RIDGE)
        return self._with(direction, _OWN_HITS_WEIGHT)

    def _with(self, direction: Floats, weight: float) -> Self:
        if self.words:
            few = self.spread.few
            direction = direction * (
                weight * (self.words.scores(few).std() + _TINY) / ((few @ direction).std() + _TINY)
            )
        return replace(self, direction=direction)

    def scores(self, vectors: Floats) -> Floats:
        """With no words, the cosine once the index's mean is taken off."""
        if self.direction is None:
            assert self.words
            return self.words.scores(vectors)
        mean = self.spread.mean
        along = vectors @ self.direction - mean @ self.direction
        if self.words:
            return self.words.scores(vectors) + along
        squares = np.einsum("ij,ij->i", vectors, vectors) - 2 * vectors @ mean + mean @ mean
        return np.asarray(along / np.sqrt(squares.clip(_TINY)), np.float32)

    def probe(self, best: Floats | None = None) -> Floats:
        """A vector whose largest dot products include the best scores. The best vectors so far make it better."""
        if self.words:
            slope = self.words.slope(self.spread.few if best is None else best)
            return unit(slope if self.direction is None else slope + self.direction)
        assert self.direction is not None
        if best is None or len(self.likes) == 1:
            distance = np.linalg.norm(self.likes - self.spread.mean, axis=1).mean()
            return unit(self.spread.mean + distance * self.direction)
        centred = best - self.spread.mean
        # On the unit sphere, the score's slope at each of them is a sum of these two and of the vector itself.
        pull = (self.scores(best) / np.linalg.norm(centred, axis=1).clip(_TINY)).mean()
        return unit(self.direction + pull * self.spread.mean)

    def fits(self, vectors: Floats, pixel_metres: float | None = None) -> NDArray[np.bool_]:
        """For the hits of one search."""
        cosines = (vectors @ self.likes.T).max(axis=1, initial=-1)
        if not self.words:
            return np.asarray(cosines > _LEAST_COSINE)
        odds = self.words.log_odds(vectors) + (_COARSE_ALLOWANCE if (pixel_metres or 0) >= _COARSE_METRES else 0)
        if self.words.category:
            by_words = (odds > _LEAST_LOG_ODDS) & (odds.max() > _LEAST_BEST_LOG_ODDS)
        else:
            by_words = odds > _LEAST_SENTENCE_LOG_ODDS
        return np.asarray(by_words | (cosines > _SAME_COSINE))
