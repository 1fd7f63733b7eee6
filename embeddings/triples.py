"""Facts as rows of numbers, and holding some out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Indices


@dataclass(frozen=True)
class Numbering:
    """Entities and relations in sorted order, so that the order of a file never affects training."""

    entities: list[str]
    relations: list[str]

    @classmethod
    def of(cls, facts: Sequence[tuple[str, str, str]]) -> Numbering:
        entities = {fact[0] for fact in facts} | {fact[2] for fact in facts}
        return cls(sorted(entities), sorted({fact[1] for fact in facts}))

    def encode(self, facts: Iterable[tuple[str, str, str]]) -> Indices:
        """Sorted, distinct rows of head, relation and tail. Facts with an unknown name are left out."""
        entity, relation = self._numbers
        rows = np.fromiter(
            (n for h, r, t in facts for n in (entity.get(h, -1), relation.get(r, -1), entity.get(t, -1))), np.int64
        ).reshape(-1, 3)
        keys = np.unique(np.ravel_multi_index(tuple(rows[(rows >= 0).all(axis=1)].T), self.shape))
        return np.stack(np.unravel_index(keys, self.shape), axis=1)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.entities), len(self.relations), len(self.entities)

    @cached_property
    def _numbers(self) -> list[dict[str, int]]:
        return [{name: n for n, name in enumerate(names)} for names in (self.entities, self.relations)]


def hold_out(triples: Indices, wanted: int, seed: int) -> tuple[Indices, Indices]:
    """Split into training and held-out rows. Every entity and relation keeps a training row, so a sparse
    graph may give fewer than `wanted`."""
    entity_uses = np.bincount(triples[:, [0, 2]].ravel())
    relation_uses = np.bincount(triples[:, 1])
    is_held = np.zeros(len(triples), dtype=bool)
    for row in np.random.default_rng(seed).permutation(len(triples)):
        if not wanted:
            break
        head, relation, tail = triples[row]
        if min(entity_uses[head], entity_uses[tail]) > 1 + (head == tail) and relation_uses[relation] > 1:
            np.subtract.at(entity_uses, [head, tail], 1)
            relation_uses[relation] -= 1
            is_held[row] = True
            wanted -= 1
    return triples[~is_held], triples[is_held]
