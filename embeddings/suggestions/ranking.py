"""From the evidence to a list of suggestions."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...kg import Fact
from ..space import GraphSpace
from .evidence import Evidence
from .exclusions import Conflicts, is_open, opposites
from .links import Flags, Links, LinkTable
from .reasons import Reasons

#: Log odds for each unit of evidence, from `benchmarks/suggestions.py --fit`.
WEIGHTS = {
    "kinds": 0.36,
    "others_role": 0.2,
    "owners_role": 0.45,
    "owner_has_many": -1.47,
    "owner_has_a_value": -1.44,
    "frequency": 1.34,
    "other_is_unused": 2.07,
    "siblings": 0.29,
    "like_words": 1.93,
    "rule": 1.12,
    "word_rule": 1.22,
    "siblings_linked": 0.59,
    "like_facts": 2.06,
    "like_others": 2.45,
    "said": 1.24,
    "said_by_name": 0.37,
    "said_as_noun": 0.37,
    "is_kind_of_other": -0.66,
    "other_is_kind": 0.04,
    "spoken_of": 1.23,
    "name_overlap": 2.01,
    "word_cosine": 2.39,
    "vectors": 0.54,
}
BIAS = -2.1
# What a candidate loses for each suggestion above it that has one of its ends, or that gives a rival value.
_REPEAT_COST, _RIVAL_COST = 0.5, 3.0
# Colours are easy to guess, and would fill the list. So the same relation to an attribute is a part of a repeat.
_SAME_ATTRIBUTE_SHARE = 0.5
_SUBJECTS_AT_ONCE = 100


class Ranker:
    def __init__(self, space: GraphSpace, table: LinkTable) -> None:
        self.table = table
        self.evidence = Evidence(space, table)

    def best(self, subjects: Flags, top: int, relation: str | None = None) -> Iterator[tuple[Fact, float, str]]:
        """Facts about the subjects, each with its score and its reason. Two entities get one fact at most."""
        table = self.table
        links, odds = self._pool(subjects, 30 * top + 500, relation)
        strengths = {name: WEIGHTS[name] * values for name, values in self.evidence.of(links)}
        conflicts = Conflicts(table.graph)
        # An entity that was asked about is in every suggestion.
        repeat_cost = _REPEAT_COST if subjects.sum() > 1 else 0
        while top and len(odds) and np.isfinite(odds.max()):
            number = int(odds.argmax())
            owner, role, other = (int(part[number]) for part in links)
            score, fact = float(1 / (1 + np.exp(-odds[number]))), table.fact(owner, role, other)
            odds[number] = -np.inf
            if not conflicts.admit(fact, table.entities[owner]):
                continue
            reason = Reasons(self.evidence, owner, role, other).text({k: v[number] for k, v in strengths.items()})
            yield fact, score, reason
            top -= 1
            shared_ends = np.isin(links.owners, (owner, other)).astype(int) + np.isin(links.others, (owner, other))
            odds[shared_ends == 2] = -np.inf
            odds -= repeat_cost * shared_ends
            if table.graph.relations[fact.relation].takes_attribute:
                odds -= repeat_cost * _SAME_ATTRIBUTE_SHARE * (links.roles == role)
            if relation is None:
                odds -= _RIVAL_COST * ((links.owners == owner) & self._opposites[other, links.others])

    def _pool(self, subjects: Flags, most: int, relation: str | None) -> tuple[Links, NDArray[Any]]:
        """The best candidates, and their log odds."""
        table, numbers = self.table, np.flatnonzero(subjects)
        is_wanted = np.repeat([relation in (None, own) for own in table.relations], 2).astype(bool)
        pool, pool_odds = Links(*np.empty((3, 0), np.int64)), np.empty(0)
        for start in range(0, len(numbers), _SUBJECTS_AT_ONCE):
            links = table.candidates(np.isin(np.arange(table.size), numbers[start : start + _SUBJECTS_AT_ONCE]))
            links = links.take(is_wanted[links.roles] & is_open(table, links))
            odds = BIAS + sum(WEIGHTS[name] * values for name, values in self.evidence.of(links))
            pool, pool_odds = Links(*np.concatenate([pool, links], axis=1)), np.append(pool_odds, odds)
            kept = np.argsort(-pool_odds, kind="stable")[:most]
            pool, pool_odds = pool.take(kept), pool_odds[kept]
        return pool, pool_odds

    @cached_property
    def _opposites(self) -> Flags:
        return opposites(self.table)
