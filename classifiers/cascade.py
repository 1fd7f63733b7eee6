"""The fast path: a small model learns from the large one's answers, and hands back what it isn't sure of.

The small model is a Gaussian process on cheap features, fitted to the large model's scores. Its margin says
where it is unsure, and its variance where an image is unfamiliar.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.numpy

from ..core.arrays import Floats, Indices, unit
from ..core.files import write_atomically
from .kernel_ridge import KernelRidge

#: Below this many images, the sample would be most of them.
FEWEST_IMAGES = 300
#: How many images to label at a time, which bounds the memory.
BLOCK = 20_000

# Chosen on the first half of each UCM and AID class.
_GAMMA = 0.4
_NOISE = 0.05
_SURE = 0.06
_UNFAMILIAR = 0.47
_RARE = 0.015
_RARE_BOOST = 2.5
#: The regression smooths scores out. To this power, they are about as often right as they say.
_SHARPENING = 3
#: However sure the small model is. It is halved after the first block.
_LEAST_ASKED = 0.08
_SAMPLE = 100
_ROUND = 48
_AUDIT = 64
_MOST_DISAGREEMENT = 0.15
_MOST_REMEMBERED = 3_000


@dataclass
class Cascade:
    """One job's memory of images that both models have seen. The same input always gives the same answers."""

    #: From the large model's features to each label's score, followed by a column for none of them.
    score: Callable[[Floats], Floats]
    small: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    large: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def label(self, small: Floats, ask: Callable[[Indices], Floats]) -> Floats:
        """Scores for a block of images, from their cheap features. `ask` gets the large model's for some rows."""
        # Copies of one image, such as blank sea, get one answer between them.
        _, distinct, copies = np.unique([hashlib.sha256(row.tobytes()).hexdigest()[:24] for row in small], True, True)
        block = _Block(self, small[distinct], lambda rows: ask(distinct[rows]))
        block.run()
        scores = block.final_scores()
        self.small, self.large = block.remembered()
        return scores[copies]

    def save(self, path: Path) -> None:
        if len(self.small):
            write_atomically(path, safetensors.numpy.save({"small": self.small, "large": self.large}))

    def load(self, path: Path) -> None:
        with suppress(OSError, safetensors.SafetensorError):  # without it, the small model learns afresh
            saved = safetensors.numpy.load(path.read_bytes())
            self.small, self.large = saved["small"], saved["large"]


class _Block:
    def __init__(self, cascade: Cascade, small: Floats, ask: Callable[[Indices], Floats]) -> None:
        self._cascade, self._small, self._ask, self._random = cascade, small, ask, np.random.default_rng(0)
        sample = small[:: 1 + len(small) // 2_000].astype(np.float32)
        if len(cascade.small):
            sample = np.concatenate([sample, cascade.small], dtype=np.float32)
        self._mean, deviation = sample.mean(axis=0), sample.std(axis=0)
        self._scale = 1 / (deviation + 0.1 * deviation.mean() + 1e-6)
        self.is_asked = np.zeros(len(small), dtype=bool)
        self._asked, self._large = np.arange(0), list[Floats]()
        self._round = max(_ROUND, len(small) // 60)
        self._guessed = np.zeros(len(small), dtype=np.int64)
        self._scores: Floats | None = None

    def run(self) -> None:
        if not len(self._cascade.small):
            self._learn(self._random.permutation(len(self._small))[:_SAMPLE])
        bar, fewest = _SURE, len(self._small) * _LEAST_ASKED / (2 if len(self._cascade.small) else 1)
        while not self.is_asked.all():
            rest, sureness = self._guess()
            if (is_unsure := sureness < bar).sum() > self._round // 8:
                self._learn(self._varied(rest[is_unsure][np.argsort(sureness[is_unsure], kind="stable")]))
                continue
            if self.is_asked.sum() < fewest:
                self._learn(self._varied(rest[np.argsort(sureness, kind="stable")]))
                continue
            self._learn(rest[is_unsure])
            if self._audit(rest[~is_unsure]):
                return
            # At worst this ends with every image asked, which is the exact result.
            bar = max(1.3 * bar, float(np.quantile(sureness, 0.3)) + 1e-6)

    def final_scores(self) -> Floats:
        exact = self._exact_scores()
        scores = np.zeros((len(self._small), exact.shape[1]), dtype=np.float32)
        if not self.is_asked.all():
            rest, guesses, _ = self._regress()
            shares = guesses[:, :-1].clip(min=1e-4) ** _SHARPENING
            scores[rest] = np.column_stack([shares / shares.sum(axis=1, keepdims=True), guesses[:, -1].clip(0, 1)])
        scores[self._asked] = exact[len(self._cascade.small) :]
        return scores

    def remembered(self) -> tuple[Floats, Floats]:
        small, large = self._known()
        kept = _balanced(self._exact_labels(), _MOST_REMEMBERED * 2 // 3)
        return small[kept], large[kept]

    def _audit(self, rest: Indices) -> bool:
        """Check fresh images: a random sample, and two of each class so that a rare one is checked too. A class
        that fails goes to the large model whole."""
        if not len(rest):
            return True
        guessed, shuffled = self._guessed, self._random.permutation(rest)
        sample = shuffled[: max(_AUDIT, len(self._small) // 100)]
        checked = np.union1d(sample, shuffled[_rank_in_class(guessed[shuffled]) < 2])
        self._learn(checked)
        is_wrong = np.zeros(len(guessed), dtype=bool)
        is_wrong[checked] = self._exact_labels()[-len(checked) :] != guessed[checked]
        wrong, seen = np.bincount(guessed[checked], is_wrong[checked]), np.bincount(guessed[checked])
        failed = np.flatnonzero((wrong >= 2) & (wrong >= seen / 2))
        self._learn(rest[np.isin(guessed[rest], failed) & ~self.is_asked[rest]])
        return bool(is_wrong[sample].mean() <= _MOST_DISAGREEMENT)

    def _guess(self) -> tuple[Indices, Floats]:
        """The rows not yet asked, and how sure the small model is of each. An unfamiliar one gets 0."""
        rest, guesses, variances = self._regress()
        guesses[:, -1] = 0  # "none of them" is no rival
        self._guessed[rest] = winners = guesses[:, :-1].argmax(axis=1)
        known = np.bincount(self._exact_labels(), minlength=guesses.shape[1])
        sizes = known + np.bincount(winners, minlength=len(known))
        # Common classes outvote a rare one in the regression, so a hint of it counts for more.
        rivals = guesses * np.where((known > 0) & (sizes < _RARE * sizes.sum()), _RARE_BOOST, 1)
        rivals[np.arange(len(rest)), winners] = 0
        return rest, (guesses.max(axis=1) - rivals.max(axis=1)) * (variances < _UNFAMILIAR)

    def _regress(self) -> tuple[Indices, Floats, Floats]:
        """The rows not yet asked, with the means and the variances of their scores."""
        kept, rest = _balanced(self._exact_labels(), _MOST_REMEMBERED), np.flatnonzero(~self.is_asked)
        ridge = KernelRidge.fit(self._placed(self._known()[0][kept]), self._exact_scores()[kept], _GAMMA, _NOISE)
        means, variances = [], []
        for rows in np.array_split(rest, -(-len(rest) // 1024)):
            points = self._placed(self._small[rows])
            means.append(ridge.predict(points))
            variances.append(ridge.variance(points))
        return rest, np.concatenate(means), np.concatenate(variances)

    def _varied(self, doubtful: Indices) -> Indices:
        """A round from the most doubtful, spread out: one answer often settles its look-alikes."""
        pool = doubtful[: 4 * self._round]
        places, chosen = self._placed(self._small[pool]), [0]
        nearest = places @ places[0]
        while len(chosen) < min(self._round, len(pool)):
            nearest[chosen] = np.inf
            chosen.append(int(nearest.argmin()))
            nearest = np.maximum(nearest, places @ places[chosen[-1]])
        return pool[chosen]

    def _learn(self, rows: Indices) -> None:
        if len(rows):
            self._large.append(self._ask(rows))
            self._asked = np.append(self._asked, rows)
            self.is_asked[rows] = True
            self._scores = None

    def _known(self) -> tuple[Floats, Floats]:
        earlier = [(self._cascade.small, self._cascade.large)] * bool(len(self._cascade.small))
        small = np.concatenate([*(pair[0] for pair in earlier), self._small[self._asked]])
        return small, np.concatenate([*(pair[1] for pair in earlier), *self._large])

    def _exact_scores(self) -> Floats:
        if self._scores is None:
            self._scores = self._cascade.score(self._known()[1])
        return self._scores

    def _exact_labels(self) -> Indices:
        return np.asarray(self._exact_scores()[:, :-1].argmax(axis=1))

    def _placed(self, small: Floats) -> Floats:
        return unit((small - self._mean) * self._scale)


def _rank_in_class(classes: Indices) -> Indices:
    order, ranks = np.argsort(classes, kind="stable"), np.empty(len(classes), dtype=np.int64)
    ranks[order] = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    return ranks


def _balanced(classes: Indices, most: int) -> Indices:
    """At most so many rows. The commonest classes lose theirs first, at random."""
    shuffled = np.random.default_rng(0).permutation(len(classes))
    return np.sort(shuffled[np.argsort(_rank_in_class(classes[shuffled]), kind="stable")[:most]])
