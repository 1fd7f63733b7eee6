"""Using vectors while editing: what is like an entity, and which facts seem to be missing."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError
from ..kg import Entity, Fact, Kind
from .space import GraphSpace

# The inverse temperature of the softmax over scores, which are trained to differ by a margin of 1.
_SHARPNESS = 4.0
_MAX_PAIRS = 3_000_000


@dataclass(frozen=True)
class Neighbour:
    """An entity that `similar` found."""

    name: str
    kind: Kind
    #: The cosine of the two vectors.
    score: float


@dataclass(frozen=True)
class Suggestion:
    """A fact that `suggest` proposes."""

    head: str
    relation: str
    tail: str
    #: For ordering only. It is not the chance that the fact is true.
    score: float


def similar(space: GraphSpace, name: str, top: int = 10, kind: Kind | None = None) -> list[Neighbour]:
    """List the entities whose vectors are nearest to an entity's, by cosine.

    Args:
        space: A graph with its vectors, from `open_space`.
        name: The entity's name, label, synonym or IRI.
        top: How many to list.
        kind: List only entities of this kind.

    Example:
        >>> similar(open_space("my.ttl"), "harbor", top=3)
    """
    entity = space.graph.entity(name)
    others = [other for other in space.entities if other is not entity and kind in (None, other.kind)]
    cosines = space.matrix(others) @ space.vector(name)
    nearest = np.argsort(-cosines, kind="stable")[:top]
    return [Neighbour(others[n].name, others[n].kind, float(cosines[n])) for n in nearest]


def suggest(space: GraphSpace, name: str | None = None, top: int = 10) -> list[Suggestion]:
    """List the most likely facts that the graph lacks. Each would pass validation.

    Args:
        space: A graph with its vectors, from `open_space`.
        name: The entity that the facts are about. By default, all scene categories.
        top: How many to list.

    Example:
        >>> suggest(open_space("my.ttl"), "harbor", top=3)
    """
    import networkx as nx

    graph = space.graph
    if name is None:
        subjects = [entity for entity in space.entities if entity.kind == Kind.SCENE] or space.entities
        if len(subjects) * len(space.entities) > _MAX_PAIRS:
            raise InputError("The graph is too large to suggest facts for all of it. Name an entity.")
    else:
        space.vector(name)  # raises if the entity has no vector
        subjects = [graph.entity(name)]
    predictor = _LinkPredictor(space)
    candidates = (candidate for entity in subjects for candidate in predictor.candidates(entity, top))
    part_of = nx.DiGraph((fact.head, fact.tail) for fact in graph.facts if graph.relations[fact.relation].is_part_of)
    part_of.add_nodes_from(graph.entities)
    suggestions: dict[frozenset[str], Suggestion] = {}
    for score, fact in heapq.nlargest(4 * top + 20, candidates):  # with spares for those that are skipped
        closes_cycle = graph.relations[fact.relation].is_part_of and nx.has_path(part_of, fact.tail, fact.head)
        if not closes_cycle:  # only the best fact for each pair of entities is kept
            suggestions.setdefault(frozenset([fact.head, fact.tail]), Suggestion(*graph.named(fact), score))
    return list(suggestions.values())[:top]


class _LinkPredictor:
    """Scores new facts about a subject, on one scale for all relations.

    A role is a relation and one of its ends. A score is the share of the subject's kind that has the role, times
    the other entity's softmax probability among the entities that have the opposite role.
    """

    def __init__(self, space: GraphSpace) -> None:
        self._space = space
        members = defaultdict(set)
        for fact in space.graph.facts:
            if fact.relation in space.vectors.relation_rows:
                members[fact.relation, True].add(fact.head)
                members[fact.relation, False].add(fact.tail)
        self._kind_sizes = Counter(entity.kind for entity in space.graph.entities.values())
        self._members = {
            role: [space.graph.entities[iri] for iri in sorted(iris) if iri in space.by_entity]
            for role, iris in members.items()
        }
        self._kind_counts = {role: Counter(e.kind for e in entities) for role, entities in self._members.items()}
        self._matrices = {role: space.matrix(entities) for role, entities in self._members.items()}

    def candidates(self, entity: Entity, top: int) -> Iterator[tuple[float, Fact]]:
        graph = self._space.graph
        linked = {entity.iri, *(end for fact in graph.facts_about(entity) for end in fact)}
        for (relation, is_head), counts in self._kind_counts.items():
            others = self._members[relation, not is_head]
            if not counts[entity.kind] or not others:
                continue
            geometry = self._space.vectors.geometry(relation, inverse=not is_head)
            scores = geometry.scores(self._space.matrix([entity]), self._matrices[relation, not is_head])[0]
            shares = np.exp(_SHARPNESS * (scores - scores.max()))
            # The 1 keeps a relation with few members from giving each of them a large share.
            shares *= counts[entity.kind] / self._kind_sizes[entity.kind] / (1 + shares.sum())
            for n in np.argsort(-shares)[: top + len(linked)]:
                head, tail = (entity, others[n]) if is_head else (others[n], entity)
                if others[n].iri not in linked and graph.relations[relation].accepts(head.kind, tail.kind):
                    yield float(shares[n]), Fact(head.iri, relation, tail.iri)
