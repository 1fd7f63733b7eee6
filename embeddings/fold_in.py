"""Fitting vectors for new or edited entities against a frozen model.

Training ranks a fact above the same fact with another entity e at its other end. For a head x with tail t,
that difference in score is linear in x in every model, with gradient A^T B (t - e). So the unit vector that
best ranks an entity's facts above the average e points along the sum of those gradients. Entities that depend
on each other are solved in turn, a few times over.
"""

from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ..core.arrays import Floats, unit
from ..kg import Fact
from .vectors import GraphVectors

_SWEEPS = 4


def fold_in(
    vectors: GraphVectors,
    facts_by_entity: Mapping[str, Sequence[Fact]],
    fixed: Mapping[str, Floats],
    priors: Mapping[str, Floats] | None = None,
) -> dict[str, Floats]:
    """Fit vectors for the entities of `facts_by_entity`, starting from their `priors` where they have one.

    An entity without a prior is left out unless a chain of facts with trained relations links it to a known vector.
    """
    priors = priors or {}
    fitted = {entity: priors[entity] for entity in facts_by_entity if entity in priors}
    known = ChainMap(fitted, fixed)  # type: ignore[arg-type]  # only the first map is written to
    dependents = defaultdict(list)
    for entity, facts in facts_by_entity.items():
        for fact in facts:
            dependents[_other_end(fact, entity)].append(entity)

    visits: dict[str, int] = defaultdict(int)
    queue = sorted(facts_by_entity)
    waiting = set(queue)
    for entity in queue:
        waiting.discard(entity)
        anchored = [
            fact
            for fact in facts_by_entity[entity]
            if fact.relation in vectors.relation_rows
            and (other := _other_end(fact, entity)) != entity
            and other in (fitted if other in facts_by_entity else fixed)
        ]
        if anchored:
            fitted[entity] = _solve(vectors, entity, anchored, known)
            visits[entity] += 1
            again = {other for other in dependents[entity] if visits[other] < _SWEEPS} - waiting
            queue += sorted(again)
            waiting |= again
    return fitted


def _other_end(fact: Fact, entity: str) -> str:
    return fact.tail if fact.head == entity else fact.head


def _solve(vectors: GraphVectors, entity: str, facts: Sequence[Fact], known: Mapping[str, Floats]) -> Floats:
    offsets = defaultdict(list)
    for fact in sorted(facts):
        offsets[fact.relation, fact.head == entity].append(known[_other_end(fact, entity)] - vectors.mean)
    gradients = []
    for (relation, is_head), own in offsets.items():
        geometry = vectors.geometry(relation, inverse=not is_head)
        gradients.append(geometry.head_map.T @ (geometry.tail_map @ np.sum(own, axis=0)))
    return unit(np.sum(gradients, axis=0))
