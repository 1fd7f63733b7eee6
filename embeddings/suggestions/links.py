"""A graph's entities and facts as arrays."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...core import limits
from ...core.arrays import Indices
from ...kg import Entity, Fact, Kind, KnowledgeGraph
from .mentions import Mention, mentions

Flags = NDArray[np.bool_]


class Links(NamedTuple):
    """Facts, each seen from the entity that it describes: its scene category, or else its head."""

    owners: Indices
    #: Twice the relation's number, plus 1 if the owner is the tail.
    roles: Indices
    others: Indices

    def reversed(self) -> "Links":
        return Links(self.others, self.roles ^ 1, self.owners)

    def take(self, chosen: Any) -> "Links":
        return Links(self.owners[chosen], self.roles[chosen], self.others[chosen])


class LinkTable:
    """The facts among some entities. A trait is a role with its other end, such as 'have tree'.

    Where there are too many facts, it keeps those of the subject and an even share of the others.
    """

    def __init__(self, graph: KnowledgeGraph, entities: Sequence[Entity], subject: Entity | None = None) -> None:
        self.graph = graph
        self.entities = list(entities)
        self.size = size = len(entities)
        self.numbers = {entity.iri: number for number, entity in enumerate(entities)}
        self.kinds = np.array([list(Kind).index(entity.kind) for entity in entities])
        facts = [f for e in entities for f in graph.facts_about(e) if f.head == e.iri and f.tail in self.numbers]
        if subject and len(facts) > limits.SUGGESTION_FACTS:
            own = {above.iri for above in graph.lineage(subject)}
            step = math.ceil(len(facts) / limits.SUGGESTION_FACTS)
            facts = [fact for n, fact in enumerate(facts) if n % step == 0 or fact.head in own or fact.tail in own]
        self.relations = sorted({fact.relation for fact in facts})
        self.role_count = 2 * len(self.relations)
        forward = self.encode(facts)
        #: Each fact twice, once from each end.
        self.stated = Links(*np.concatenate([forward, forward.reversed()], axis=1))
        self._traits, columns = np.unique(self.stated.roles * size + self.stated.others, return_inverse=True)
        #: Which entity has which trait. The last column is empty, and stands for any trait that none has.
        self.has_trait = matrix(self.stated.owners, columns, (size, len(self._traits) + 1))
        self.role_uses = matrix(self.stated.owners, self.stated.roles, (size, self.role_count)).toarray()
        self.is_linked: Flags = matrix(self.stated.owners, self.stated.others, (size, size)).toarray() > 0
        self.parents = self.pairs((entity.iri, parent) for entity in entities for parent in entity.broader)
        #: Whether the row's entity is the column's, or a kind of it.
        self.is_kind_of = self.pairs((entity.iri, above.iri) for entity in entities for above in graph.lineage(entity))
        self.mentions = [[m for m in mentions(graph, entity) if m.entity in self.numbers] for entity in entities]

    def is_a(self, kind: Kind) -> Flags:
        return np.asarray(self.kinds == list(Kind).index(kind))

    def pairs(self, iris: Iterable[tuple[str, str]]) -> Flags:
        table = np.zeros((self.size, self.size), bool)
        for first, second in iris:
            if second in self.numbers:
                table[self.numbers[first], self.numbers[second]] = True
        return table

    def mentioned(self, counts: Callable[[Mention], bool]) -> Flags:
        """Whether the row's entity speaks of the column's in a way that counts."""
        pairs = zip(self.entities, self.mentions, strict=True)
        return self.pairs((entity.iri, mention.entity) for entity, own in pairs for mention in own if counts(mention))

    def encode(self, facts: Iterable[Fact]) -> Links:
        """Seen from their heads."""
        roles = {relation: 2 * number for number, relation in enumerate(self.relations)}
        rows = [(self.numbers[fact.head], roles[fact.relation], self.numbers[fact.tail]) for fact in facts]
        return Links(*np.array(rows, np.int64).reshape(-1, 3).T)

    def fact(self, owner: int, role: int, other: int) -> Fact:
        head, tail = (other, owner) if role % 2 else (owner, other)
        return Fact(self.entities[head].iri, self.relations[role // 2], self.entities[tail].iri)

    def traits(self, links: Links) -> Indices:
        """Their columns in `has_trait`."""
        columns = np.full(self.role_count * self.size, len(self._traits))
        columns[self._traits] = np.arange(len(self._traits))
        return np.asarray(columns[links.roles * self.size + links.others])

    def trait(self, column: int) -> tuple[int, int]:
        """Its role and its other end."""
        return divmod(int(self._traits[column]), self.size)

    def candidates(self, subjects: Flags) -> Links:
        """Links that have a subject at one end. Either an end has its role already, or an end speaks of the other."""
        roles, ends = np.divmod(self._traits, self.size)
        spoken = self.mentioned(lambda mention: not mention.is_denied)
        firsts, seconds = np.nonzero(spoken & (subjects[:, None] | subjects))
        groups = [
            (np.flatnonzero(subjects)[:, None], roles, ends),
            (np.flatnonzero(~subjects)[:, None], roles[subjects[ends]], ends[subjects[ends]]),
            (firsts[:, None], np.arange(self.role_count), seconds[:, None]),
        ]
        links = Links(*np.concatenate([np.reshape(np.broadcast_arrays(*group), (3, -1)) for group in groups], axis=1))
        links = self.from_owners(links)
        return links.take(np.unique(self.keys(links), return_index=True)[1])

    def keys(self, links: Links) -> Indices:
        """A number for each, which only equal links share."""
        return (links.owners * self.role_count + links.roles) * self.size + links.others

    def from_owners(self, links: Links) -> Links:
        is_scene = self.is_a(Kind.SCENE)
        is_turned = np.where(is_scene[links.owners] == is_scene[links.others], links.roles % 2, is_scene[links.others])
        return Links(*np.where(is_turned, links.reversed(), links))


def matrix(rows: Any, columns: Any, shape: tuple[int, int]) -> sparse.csr_array:
    """How often each pair occurs."""
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)


def surroundings(graph: KnowledgeGraph, entity: Entity, most: int) -> list[Entity]:
    """The entities that bear on one: those it is linked to or speaks of, its relatives, and then theirs."""
    narrower = defaultdict(list)
    for other in graph.entities.values():
        for parent in other.broader:
            narrower[parent].append(other.iri)
    own = [end for above in graph.lineage(entity) for f in graph.facts_about(above) for end in (f.head, f.tail)]
    spoken = [mention.entity for mention in mentions(graph, entity)]
    reached = dict.fromkeys([*(above.iri for above in graph.lineage(entity)), *spoken, *own[: most // 2]])
    # Each adds only a few, so that one with thousands of links leaves room for what lies beyond it.
    share = max(4, most // (8 * len(reached)))
    for iri in (queue := list(reached)):
        if len(queue) >= most:
            break
        current = graph.entities[iri]
        linked = [end for fact in graph.facts_about(current)[: 2 * share] for end in (fact.head, fact.tail)]
        for near in [*current.broader, *narrower[iri][: 2 * share], *linked]:
            if near in graph.entities and near not in reached:
                reached[near] = None
                queue.append(near)
    return [graph.entities[iri] for iri in sorted(list(reached)[:most])]
