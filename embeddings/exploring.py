"""Using vectors while editing: what is like an entity, and which facts seem to be missing."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from ..core import limits
from ..core.errors import InputError
from ..kg import Kind
from .space import GraphSpace

if TYPE_CHECKING:
    from .suggestions.ranking import Ranker

# In a larger graph, suggestions about an entity draw only on this many around it.
_NEAR_ENTITIES = 1_000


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
    #: The strongest evidence for it, in words.
    reason: str = ""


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


def suggest(space: GraphSpace, name: str | None = None, top: int = 10, relation: str | None = None) -> list[Suggestion]:
    """List the most likely facts that the graph lacks, each with its reason.

    None is stated, inherited or contradicted, and together they would pass validation.

    Args:
        space: A graph with its vectors, from `open_space`.
        name: The entity that the facts are about. By default, all scene categories.
        top: How many to list.
        relation: List only facts with this relation.

    Example:
        >>> suggest(open_space("my.ttl"), "harbor", top=3)
    """
    from .suggestions.links import LinkTable, surroundings
    from .suggestions.ranking import Ranker

    graph = space.graph
    subject = None if name is None else graph.entity(name)
    wanted = None if relation is None else graph.relation(relation).iri
    is_small = len(graph.entities) <= limits.SUGGESTION_ENTITIES and len(graph.facts) <= limits.SUGGESTION_FACTS
    if not graph.facts:
        return []
    if subject and (len(graph.entities) > _NEAR_ENTITIES or not is_small):
        ranker = Ranker(space, LinkTable(graph, surroundings(graph, subject, _NEAR_ENTITIES), subject))
    elif is_small:
        ranker = _whole_graph_ranker(space)
    else:
        raise InputError("The graph is too large to suggest facts for all of it. Name an entity.")
    if subject:
        subjects = np.array([entity.iri == subject.iri for entity in ranker.table.entities])
    else:
        subjects = ranker.table.is_a(Kind.SCENE if graph.of_kind(Kind.SCENE) else Kind.ELEMENT)
    return [Suggestion(*graph.named(fact), score, why) for fact, score, why in ranker.best(subjects, top, wanted)]


@lru_cache(maxsize=1)
def _whole_graph_ranker(space: GraphSpace) -> "Ranker":
    """It is kept, because a person asks about one entity after another."""
    from .suggestions.links import LinkTable
    from .suggestions.ranking import Ranker

    return Ranker(space, LinkTable(space.graph, list(space.graph.entities.values())))
