"""Training batches with negative samples, made on the device that trains."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

_FILTER_SIZE = 67_108_859  # a prime


class Batch(NamedTuple):
    positives: Tensor
    #: The entities that replace the head or the tail of every fact in the batch.
    negatives: Tensor
    replaces_head: bool
    #: Shape (facts, negatives): where the replacement gives a true fact, which the loss must ignore.
    is_true: Tensor


class Batches:
    """One epoch of shuffled facts each time it is iterated. An epoch depends only on the seed and its
    number, so a resumed run continues exactly.

    A fact has its head replaced with probability tph / (tph + hpt), the Bernoulli rule of the TransH paper,
    so a one-to-many relation mostly has its 'one' end replaced. A batch shares its replacements, which
    turns scoring them into a matrix product.
    """

    def __init__(
        self, triples: Tensor, shape: tuple[int, int, int], batch_size: int, negatives: int, seed: int
    ) -> None:
        self.epoch = 0
        self._triples = triples
        self._entities, self._relations, _ = shape
        self._batch_size = batch_size
        self._negatives = negatives
        self._seed = seed
        # A hash table of the true facts. On a large graph, collisions mask a few valid negatives too.
        self._is_true = triples.new_zeros(min(self._entities**2 * self._relations, _FILTER_SIZE), dtype=torch.bool)
        self._is_true[self._slots(*triples.T)] = True
        heads, tails = (self._distinct_per_relation(triples[:, end]) for end in (0, 2))
        # tph = facts / heads and hpt = facts / tails, so the count of facts cancels.
        self._head_probability = (tails / (heads + tails).clamp(min=1))[triples[:, 1]]

    def __len__(self) -> int:
        return math.ceil(len(self._triples) / self._batch_size)

    def __iter__(self) -> Iterator[Batch]:
        device = self._triples.device
        count = len(self._triples)
        # Hashed, because a CPU generator reads only 32 bits of its seed. Integers hash alike in every process.
        random = torch.Generator(device).manual_seed(hash((self._seed, self.epoch)) % 2**32)
        order = torch.randperm(count, generator=random, device=device)
        replaces_head = torch.rand(count, generator=random, device=device) < self._head_probability[order]
        batches = []
        for side in (False, True):
            rows = order[replaces_head == side]
            parts = rows.tensor_split(max(1, round(len(rows) / self._batch_size)))
            # The first item is the sort key, which interleaves the batches of the two sides.
            batches += [((n + 0.5) / len(parts), side, part) for n, part in enumerate(parts) if len(part)]
        for _, side, rows in sorted(batches, key=lambda batch: batch[:2]):
            positives = self._triples[rows]
            heads, relations, tails = positives[:, :, None].unbind(dim=1)
            negatives = torch.randint(self._entities, (self._negatives,), generator=random, device=device)
            slots = self._slots(negatives, relations, tails) if side else self._slots(heads, relations, negatives)
            yield Batch(positives, negatives, side, self._is_true[slots])

    def _slots(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        return ((heads * self._relations + relations) * self._entities + tails) % len(self._is_true)

    def _distinct_per_relation(self, ends: Tensor) -> Tensor:
        pairs = torch.unique(ends * self._relations + self._triples[:, 1])
        return torch.bincount(pairs % self._relations, minlength=self._relations)
