"""Fitting vectors for new or edited entities against a frozen model.

With every other vector fixed, a fact's distance ||A h + d - B t||^2 is quadratic in the entity, so its
vector is a least-squares solution, scaled to unit length as the trained ones are. Entities that depend on
each other are solved in turn, a few times over.
"""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ..core.arrays import Floats, unit
from ..kg import Fact
from .vectors import GraphVectors

_SWEEPS = 4
# Keeps the system solvable: one TransH fact says nothing along its relation's normal.
_RIDGE = 0.3


def fold_in(
    vectors: GraphVectors,
    facts_by_entity: Mapping[str, Sequence[Fact]],
    fixed: Mapping[str, Floats],
    priors: Mapping[str, Floats] | None = None,
) -> dict[str, Floats]:
    """Vectors for the entities of `facts_by_entity`.

    A prior is a first guess, which counts as one fact. An entity is left out if it has no prior, and no
    chain of facts with trained relations leads from it to a vector in `fixed` or to a prior.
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
            fitted[entity] = _solve(vectors, entity, anchored, known, priors.get(entity))
            visits[entity] += 1
            again = {other for other in dependents[entity] if visits[other] < _SWEEPS} - waiting
            queue += sorted(again)
            waiting |= again
    return fitted


def _other_end(fact: Fact, entity: str) -> str:
    return fact.tail if fact.head == entity else fact.head


def _solve(
    vectors: GraphVectors, entity: str, facts: Sequence[Fact], known: Mapping[str, Floats], prior: Floats | None
) -> Floats:
    identity = np.eye(vectors.dimensions, dtype=np.float32)
    system = identity * (_RIDGE + (prior is not None))
    target = np.zeros(vectors.dimensions, dtype=np.float32) if prior is None else prior.copy()
    neighbours = defaultdict(list)
    for fact in sorted(facts):
        neighbours[fact.relation, fact.head == entity].append(known[_other_end(fact, entity)])
    for (relation, is_head), others in neighbours.items():
        geometry = vectors.geometry(relation) if is_head else vectors.geometry(relation).reversed()
        goal = geometry.tail_map @ np.sum(others, axis=0)
        if geometry.shift is None:
            # A bilinear score is linear in the entity: the best unit vector points along its gradient.
            system += len(others) * identity
        else:
            system += len(others) * geometry.head_map.T @ geometry.head_map
            goal -= len(others) * geometry.shift
        target += geometry.head_map.T @ goal
    return unit(np.linalg.solve(system, target))
