"""Giving every area its answer: by a student, by the large model, or by the fast path."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from ..classifiers.cascade import BLOCK, Cascade
from ..classifiers.viewers import Viewer
from ..core.arrays import Floats, Indices, softmax
from ..core.files import write_atomically
from .journal import Journal, Source
from .runners import Runner, Seen

LogitsOf = Callable[[Floats], Floats]

_AT_A_TIME = 1_000_000
# For the progress bar: the small model's share of a block's time, and how many it is expected to hand back.
_SMALL_SHARE = 0.1
_USUALLY_ASKED = 0.25


@dataclass(frozen=True)
class Labelling:
    runner: Runner
    journal: Journal
    #: Told how many more areas' worth of work is done.
    advance: Callable[[float], object]

    def each_alone(self, viewer: Viewer, logits_of: LogitsOf, source: Source) -> None:
        for numbers in self._pending(_AT_A_TIME):
            for numbers_seen, valid, vectors in self._with_data(self.runner.run(viewer, numbers), 1):
                self.journal.record(numbers_seen, softmax(logits_of(vectors)), valid, source)

    def as_collection(self, viewer: Viewer, logits_of: LogitsOf) -> None:
        for block in self._pending(BLOCK):
            numbers, valid, vectors = self._gather(viewer, block, 1)
            if len(numbers):
                self.journal.record(numbers, softmax(logits_of(vectors)), valid, Source.LARGE)

    def fast(self, large: Viewer, small: Viewer, logits_of: LogitsOf) -> None:
        """A stopped job starts its last block again, and finds the large model's features in the cache."""
        cascade, memory = Cascade(logits_of), self.journal.folder / "memory.safetensors"
        with suppress(OSError, safetensors.SafetensorError):  # without it, the small model learns afresh
            saved = safetensors.numpy.load(memory.read_bytes())
            cascade.small, cascade.large = saved["small"], saved["large"]
        for block in self._pending(BLOCK):
            self._fast_block(cascade, large, small, block)
            write_atomically(memory, safetensors.numpy.save({"small": cascade.small, "large": cascade.large}))

    def _fast_block(self, cascade: Cascade, large: Viewer, small: Viewer, block: Indices) -> None:
        numbers, valid, features = self._gather(small, block, _SMALL_SHARE, np.float16)
        left = (1 - _SMALL_SHARE) * len(numbers)

        def ask(rows: Indices) -> Floats:
            nonlocal left
            pace = min((1 - _SMALL_SHARE) / _USUALLY_ASKED, left / 2 / len(rows))
            left -= pace * len(rows)
            asked, _, vectors = self._gather(large, np.sort(numbers[rows]), pace)
            return vectors[np.searchsorted(asked, numbers[rows])]

        if len(numbers):
            answers = cascade.label(features, ask)
            self.journal.record(numbers, answers.scores, valid, np.where(answers.is_asked, Source.LARGE, Source.SMALL))
        self.advance(left)

    def _pending(self, size: int) -> Iterator[Indices]:
        """In blocks of even size."""
        count = len(self.journal.rows)
        size = math.ceil(count / math.ceil(count / size))
        for start in range(0, count, size):
            if len(numbers := np.flatnonzero(self.journal.rows["source"][start : start + size] == Source.PENDING)):
                yield start + numbers

    def _with_data(self, batches: Iterator[Seen], pace: float) -> Iterator[tuple[Indices, Floats, Floats]]:
        for seen in batches:
            has_data = seen.valid > 0
            self.journal.record_empty(seen.numbers[~has_data])
            if has_data.any():
                yield seen.numbers[has_data], seen.valid[has_data], seen.vectors
            self.advance(pace * int(has_data.sum()) + int((~has_data).sum()))

    def _gather(
        self, viewer: Viewer, numbers: Indices, pace: float, dtype: type = np.float32
    ) -> tuple[Indices, Floats, Floats]:
        """Those of some sorted numbers that have data, with their shares of it and their vectors."""
        shares = np.zeros(len(numbers), np.float32)
        gathered: Floats | None = None
        for numbers_seen, valid, vectors in self._with_data(self.runner.run(viewer, numbers), pace):
            gathered = np.zeros((len(numbers), vectors.shape[1]), dtype) if gathered is None else gathered
            rows = np.searchsorted(numbers, numbers_seen)
            shares[rows], gathered[rows] = valid, vectors
        return numbers[shares > 0], shares[shares > 0], shares[:0] if gathered is None else gathered[shares > 0]
