"""What is never suggested: facts that the graph states or implies, and those that it contradicts."""

from itertools import permutations, product

import numpy as np
from scipy import sparse

from ...kg import Entity, Fact, Kind, KnowledgeGraph, Relation
from ...kg.vocabulary import ENTITY
from .links import Flags, Links, LinkTable, matrix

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
    is_closed = table.is_linked | np.eye(table.size, dtype=bool) | _contradicted(table, above @ table.is_linked > 0)
    is_new = ~is_closed[owners, others] & _valid_kinds(table)[table.kinds[owners], roles, table.kinds[others]]
    # 'green' is a colour, and so is no shape.
    uses = table.role_uses
    is_new &= ~(table.is_a(Kind.ATTRIBUTE) & uses.any(axis=1))[others] | (uses[others, roles ^ 1] > 0)
    relations = [table.graph.relations[iri] for iri in table.relations]
    families = np.repeat([_family(relation) for relation in relations], 2)
    # What is in a harbor is in each kind of harbor.
    is_inside = np.array([relation.inner_end == end for relation in relations for end in ("head", "tail")], bool)
    for family in np.unique(families):
        stated = table.stated.take((families == family)[table.stated.roles])
        inherited = (above @ matrix(stated.owners, stated.others, above.shape)).toarray() > 0
        own = np.flatnonzero((families == family)[roles])
        is_new[own] &= ~inherited[owners[own], others[own]]
        is_new[own] &= ~(is_inside[roles[own]] & inherited[others[own], owners[own]])
    # To have oaks is to have trees.
    facts, wider = np.nonzero(table.is_kind_of[table.stated.others])
    implied = Links(table.stated.owners[facts], table.stated.roles[facts], wider)
    return np.asarray(is_new & ~np.isin(table.keys(links), table.keys(implied)))


def _family(relation: Relation) -> str:
    """'park have tree' and 'tree in park' say much the same, so all relations with an inner end are one family."""
    return "inside" if relation.inner_end else relation.iri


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
        family = _family(graph.relations[fact.relation])
        for stated in graph.facts_about(other):
            end = stated.tail if stated.head == other.iri else stated.head
            if end == owner.iri or (end in lineage and _family(graph.relations[stated.relation]) == family):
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
