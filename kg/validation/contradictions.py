"""Two facts that can't both hold, such as 'sea in desert' with 'desert in sea', or with 'sea contain desert'."""

from collections.abc import Iterator

import pyoxigraph as ox

from .. import vocabulary as v
from ..graph import Fact, Relation
from ..reader import ParsedGraph
from .problems import Problem, Severity
from .scope import Scope

#: An order that a relation puts its ends in, and whether the head comes first in it.
Direction = tuple[str, bool]

_INSIDE = "inside"
# The classes of these say only where a thing is seen. Trees may be both in a park and around it.
_DIRECTIONS: dict[str, Direction] = {
    v.RELATION + "surrounded_by": ("surrounded", True),
    v.RELATION + "around": ("surrounded", False),
    v.RELATION + "pass_through": ("through", True),
    **{v.RELATION + name: ("above", True) for name in ("on", "over", "cover", "marked_on")},
}


def contradictions(scope: Scope) -> Iterator[Problem]:
    graph = scope.parsed.graph
    directions = _directions(scope.parsed)
    first: dict[tuple[str, str, str], Fact] = {}
    for fact in sorted(fact for fact in scope.facts if fact.relation in directions and fact.head != fact.tail):
        order, is_forward = directions[fact.relation]
        ends = (fact.head, fact.tail) if is_forward else (fact.tail, fact.head)
        first.setdefault((order, *ends), fact)
    for (order, start, end), fact in first.items():
        other = first.get((order, end, start))
        # A cycle of parts is an error of its own.
        if other and fact < other and not all(graph.relations[f.relation].is_part_of for f in (fact, other)):
            one, two = (" ".join(graph.named(f)) for f in (fact, other))
            message = f"'{one}' contradicts '{two}'."
            fix = "Remove the wrong one with 'rskg kg remove', unless each is true somewhere."
            yield Problem(Severity.WARNING, graph.entities[fact.head].name, "Contradiction", message, fix, message)


def _directions(parsed: ParsedGraph) -> dict[str, Direction]:
    """For each asymmetric relation. One that has no direction of its own takes the reverse of its inverse's."""
    relations = parsed.graph.relations
    found = {iri: direction for iri, relation in relations.items() if (direction := _direction(relation))}
    for iri in relations:
        for inverse in parsed.objects(ox.NamedNode(iri), v.OWL + "inverseOf"):
            if isinstance(inverse, ox.NamedNode) and inverse.value in relations and inverse.value != iri:
                for known, other in ((inverse.value, iri), (iri, inverse.value)):
                    if known in found and found.get(other, (other,))[0] == other:
                        found[other] = found[known][0], not found[known][1]
    return found


def _direction(relation: Relation) -> Direction | None:
    if v.OWL + "SymmetricProperty" in relation.classes:
        return None
    for iri in (relation.iri, *relation.groups):
        if iri in _DIRECTIONS:
            return _DIRECTIONS[iri]
    # A road along a river has the river along it.
    if relation.inner_end and v.GROUPS["fuzzy"] not in relation.groups:
        return _INSIDE, relation.inner_end == "head"
    return (relation.iri, True) if v.OWL + "AsymmetricProperty" in relation.classes else None
