"""Using vectors while editing: what is like an entity, and which facts seem to be missing."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.errors import InputError
from ..kg import Entity, Fact, Kind
from .space import GraphSpace

# Scores are trained to differ by a margin of 1, and this makes that a large difference in likelihood.
_SHARPNESS = 4.0
_MOST_PAIRS = 3_000_000


@dataclass(frozen=True)
class Neighbour:
    name: str
    kind: Kind
    #: The cosine of the two vectors.
    score: float


@dataclass(frozen=True)
class Suggestion:
    head: str
    relation: str
    tail: str
    #: For ordering only. It is not the chance that the fact is true.
    score: float


def similar(space: GraphSpace, name: str, top: int = 10, kind: Kind | None = None) -> list[Neighbour]:
    entity, vector = space.graph.entity(name), space.vector(name)
    others = [e for e in space.entities if e is not entity and kind in (None, e.kind)]
    cosines = space.matrix(others) @ vector
    return [
        Neighbour(others[n].name, others[n].kind, float(cosines[n])) for n in np.argsort(-cosines, kind="stable")[:top]
    ]


def suggest(space: GraphSpace, name: str | None = None, top: int = 10) -> list[Suggestion]:
    """The likeliest new facts about an entity or, without one, about the scene categories. Each would pass
    validation."""
    if name is None:
        subjects = [entity for entity in space.entities if entity.kind == Kind.SCENE] or space.entities
        if len(subjects) * len(space.entities) > _MOST_PAIRS:
            raise InputError("The graph is too large to suggest facts for all of it. Name an entity.")
    else:
        space.vector(name)  # explains an entity that has none
        subjects = [space.graph.entity(name)]
    suggester = _Suggester(space)
    best: list[tuple[float, Fact]] = []
    for entity in subjects:
        # Only what beats the weakest one kept is worth making a fact of.
        floor = best[-1][0] if len(best) == 4 * top + 20 else -1.0
        best = heapq.nlargest(4 * top + 20, [*best, *suggester.about(entity, top, floor)])
    suggestions: dict[frozenset[str], Suggestion] = {}
    for score, fact in best:
        pair = frozenset([fact.head, fact.tail])
        if len(suggestions) < top and pair not in suggestions and not suggester.closes_a_cycle(fact):
            suggestions[pair] = Suggestion(*space.graph.named(fact), score)
    return list(suggestions.values())


class _Suggester:
    """Distances can't be compared between relations. So a fact's score is the share of the subject's kind
    that has the relation, times the other end's softmax share among the entities that have played that part."""

    def __init__(self, space: GraphSpace) -> None:
        self._space, self._graph = space, space.graph
        players = defaultdict(set)
        for fact in self._graph.facts:
            if fact.relation in space.vectors.relation_rows:
                players[fact.relation, True].add(fact.head)
                players[fact.relation, False].add(fact.tail)
        self._kind_sizes = Counter(entity.kind for entity in self._graph.entities.values())
        self._players = {
            role: [self._graph.entities[iri] for iri in sorted(iris) if iri in space.by_entity]
            for role, iris in players.items()
        }
        self._kind_counts = {role: Counter(e.kind for e in entities) for role, entities in self._players.items()}
        self._matrices = {role: space.matrix(entities) for role, entities in self._players.items()}

    def about(self, entity: Entity, top: int, floor: float) -> Iterator[tuple[float, Fact]]:
        tied = {entity.iri, *(end for fact in self._graph.facts_about(entity) for end in fact)}
        for (relation, is_head), counts in self._kind_counts.items():
            others = self._players[relation, not is_head]
            if not counts[entity.kind] or not others:
                continue
            geometry = self._space.vectors.geometry(relation)
            geometry = geometry if is_head else geometry.reversed()
            scores = geometry.scores(self._space.matrix([entity]), self._matrices[relation, not is_head])[0]
            shares = np.exp(_SHARPNESS * (scores - scores.max()))
            # The 1 keeps a relation with few players from giving each of them a large share.
            shares *= counts[entity.kind] / self._kind_sizes[entity.kind] / (1 + shares.sum())
            likely = np.flatnonzero(shares >= floor)
            for n in likely[np.argsort(-shares[likely])[: top + len(tied)]]:
                head, tail = (entity, others[n]) if is_head else (others[n], entity)
                if others[n].iri not in tied and self._graph.relations[relation].accepts(head.kind, tail.kind):
                    yield float(shares[n]), Fact(head.iri, relation, tail.iri)

    def closes_a_cycle(self, fact: Fact) -> bool:
        reached = [fact.tail] if self._graph.relations[fact.relation].is_part_of else []
        seen = set(reached)
        for part in reached:
            reached += self._wholes[part] - seen
            seen |= self._wholes[part]
        return fact.head in seen

    @cached_property
    def _wholes(self) -> dict[str, set[str]]:
        wholes = defaultdict(set)
        for fact in self._graph.facts:
            if self._graph.relations[fact.relation].is_part_of:
                wholes[fact.head].add(fact.tail)
        return wholes
