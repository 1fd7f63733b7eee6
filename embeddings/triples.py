"""Facts from TSV files, facts as rows of numbers, and holding some out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile
from pathlib import Path

import numpy as np

from ..core.arrays import Indices
from ..core.errors import InputError
from ..core.tables import FACT_COLUMNS, read_tables

# Files for embedding are also titled h, r and t.
_TITLES = {part: (*titles, part[0]) for part, titles in FACT_COLUMNS.items()}


def read_triples(path: Path) -> list[tuple[str, str, str]]:
    """Rows of head, relation and tail. A header, which may give another order, is optional."""
    table, *others = read_tables(path, {title for titles in _TITLES.values() for title in titles})
    if others:
        raise InputError(f"{path} has several sheets. Save the one with the facts as a file of its own.")
    if headed := table.find_header(_TITLES, _TITLES):
        rows = headed.rows
        columns = [headed.columns[part] for part in _TITLES]
    else:
        rows = list(dropwhile(lambda row: len(row.cells) == 1, table.rows))  # skips a title
        columns = [0, 1, 2]
    facts = []
    for row in rows:
        head, relation, tail = map(row.cell, columns)
        if not (head and relation and tail) or (not headed and len(row.cells) > 3):
            raise InputError(f"{table.where(row)}: expected a head, a relation and a tail, and nothing else.")
        facts.append((head, relation, tail))
    if not facts:
        raise InputError(f"{path} has no rows of head, relation and tail, separated by tabs.")
    return facts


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
        entity = {name: n for n, name in enumerate(self.entities)}
        relation = {name: n for n, name in enumerate(self.relations)}
        numbers = ((entity.get(h, -1), relation.get(r, -1), entity.get(t, -1)) for h, r, t in facts)
        rows = np.fromiter(chain.from_iterable(numbers), np.int64).reshape(-1, 3)
        keys = np.unique(self._keys(rows[(rows >= 0).all(axis=1)]))
        return np.stack(np.unravel_index(keys, self.shape), axis=1)

    def without(self, triples: Indices, others: Indices) -> Indices:
        return triples[~np.isin(self._keys(triples), self._keys(others))]

    def _keys(self, triples: Indices) -> Indices:
        return np.asarray(np.ravel_multi_index(tuple(triples.T), self.shape))

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.entities), len(self.relations), len(self.entities)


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
        own_uses = 2 if head == tail else 1
        if min(entity_uses[head], entity_uses[tail]) > own_uses and relation_uses[relation] > 1:
            np.subtract.at(entity_uses, [head, tail], 1)
            relation_uses[relation] -= 1
            is_held[row] = True
            wanted -= 1
    return triples[~is_held], triples[is_held]
