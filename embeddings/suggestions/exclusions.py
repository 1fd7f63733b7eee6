"""What is never suggested: facts that the graph states or implies, and those that it contradicts."""

from itertools import permutations, product

import numpy as np
from scipy import sparse

from ...kg import Entity, Fact, Kind, KnowledgeGraph
from ...kg.vocabulary import ENTITY
from .links import Flags, Links, LinkTable

# Nothing has two values of one group.
_OPPOSITES = (
    ("high-rise", "low-rise"),
    ("dense", "scattered", "isolated", "empty"),
    ("dense", "distributed"),
    ("smooth", "rugged"),
    ("smooth", "speckled"),
    ("circular", "oval", "rectangular", "cross-shaped", "fanshaped", "irregular", "linear"),
    ("circular", "elongated"),
    ("rectangular", "winding"),
)


def opposites(table: LinkTable) -> Flags:
    pairs = ((ENTITY + a, ENTITY + b) for group in _OPPOSITES for a, b in permutations(group, 2))
    return table.pairs(pair for pair in pairs if pair[0] in table.numbers)


def is_open(table: LinkTable, links: Links) -> Flags:
    """For each link, whether it would be a new and valid fact. Two entities that are linked get no second link."""
    owners, roles, others = links
    above = sparse.csr_array(table.is_kind_of, dtype=np.float32)
    linked = table.is_linked.astype(np.float32)
    inherited = above @ linked > 0
    # A link to 'oak' is also one to 'tree'.
    is_implied = inherited | (linked @ above > 0) | table.is_kind_of | table.is_kind_of.T
    is_closed = is_implied | _contradicted(table, inherited)
    # What is in a harbor is in each kind of harbor.
    relations = [table.graph.relations[iri] for iri in table.relations]
    is_inside = np.array([relation.inner_end == end for relation in relations for end in ("head", "tail")], bool)
    is_new = ~is_closed[owners, others] & ~(is_inside[roles] & inherited[others, owners])
    return np.asarray(is_new & _valid_kinds(table)[table.kinds[owners], roles, table.kinds[others]])


def _contradicted(table: LinkTable, inherited: Flags) -> Flags:
    """An entity's own definition may overrule a value that it inherits."""
    said = table.mentioned(lambda mention: mention.place == "definition" and not mention.is_denied)
    denied = table.mentioned(lambda mention: mention.place == "definition" and mention.is_denied)
    opposite = sparse.csr_array(opposites(table), dtype=np.float32)
    is_opposed = (table.is_linked @ opposite > 0) | (((inherited | said) @ opposite > 0) & ~said)
    return np.asarray(is_opposed | (denied @ sparse.csr_array(table.is_kind_of.T, dtype=np.float32) > 0))


def _valid_kinds(table: LinkTable) -> Flags:
    """For each kind of owner, role, and kind of other end."""
    is_valid = np.zeros((len(Kind), table.role_count, len(Kind)), bool)
    for number, iri in enumerate(table.relations):
        for (first, head), (second, tail) in product(enumerate(Kind), repeat=2):
            if table.graph.relations[iri].accepts(head, tail):
                is_valid[first, 2 * number, second] = is_valid[second, 2 * number + 1, first] = True
    return is_valid


class Conflicts:
    """Checks on the whole graph, of which a `LinkTable` may hold only a part, and on the suggestions so far."""

    def __init__(self, graph: KnowledgeGraph) -> None:
        self._graph = graph
        self._admitted: list[Fact] = []

    def admit(self, fact: Fact, owner: Entity) -> bool:
        """Whether the fact is still new, and closes no cycle of parts. If so, later checks count it."""
        graph = self._graph
        other = graph.entities[fact.tail if fact.head == owner.iri else fact.head]
        lineage = {entity.iri for entity in graph.lineage(owner)}
        if any(stated.head in lineage or stated.tail in lineage for stated in graph.facts_about(other)):
            return False
        if graph.relations[fact.relation].is_part_of:
            if fact.head in self._wholes(fact.tail):
                return False
            self._admitted.append(fact)
        return True

    def _wholes(self, iri: str) -> set[str]:
        graph, reached = self._graph, {iri}
        for part in (queue := [iri]):
            for fact in (*graph.facts_about(graph.entities[part]), *self._admitted):
                if fact.head == part and fact.tail not in reached and graph.relations[fact.relation].is_part_of:
                    reached.add(fact.tail)
                    queue.append(fact.tail)
        return reached
