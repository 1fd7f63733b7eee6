"""What the graph says of how each label is found: by its surface, or by its layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from ...classifiers.words.candidates import Candidate, entity_candidate
from ...core.arrays import Floats
from ...kg import Kind, KnowledgeGraph
from ...kg.measurements import SIZE
from ...kg.reader import default_graph

_WHITE = ("snow and ice", "cloud")
_COVERS = ("water", "forest", "grassland", "shrubland", "cropland", "built-up area", "bare land", *_WHITE)


@cache
def land_covers() -> list[Candidate]:
    """The general kinds of ground. Always the default graph's, which has them all."""
    graph = default_graph()
    return [entity_candidate(graph, graph.entity(name)) for name in _COVERS]


def is_white(cover: Candidate) -> bool:
    """Whether any bright ground looks like it."""
    return cover in land_covers()[-len(_WHITE) :]


@dataclass(frozen=True)
class Role:
    #: The land covers that it includes, or is a kind of.
    covers: list[Candidate]
    #: A land cover, or broader than one.
    is_general: bool
    #: Such as a roof, a road or sand, which are parts of scenes.
    is_element: bool
    is_in_graph: bool
    has_size: bool

    @property
    def is_place(self) -> bool:
        """Such as a harbor, where there is no surface to know it by."""
        return self.has_size and not self.is_element

    @property
    def has_layout(self) -> bool:
        return self.is_place or not (self.is_general or self.is_element)

    @property
    def is_white(self) -> bool:
        return any(map(is_white, self.covers))


def find_roles(candidates: Sequence[Candidate], graph: KnowledgeGraph, likeness: Floats | None) -> list[Role]:
    """`likeness` is that of each candidate's words to each land cover's."""
    covers, roles = land_covers(), []
    for position, candidate in enumerate(candidates):
        # A legend's class has the role of the category that it is a kind of.
        known = next((graph.entities[i] for i in (candidate.iri, *candidate.lineage) if i in graph.entities), None)
        kin = [c for c in covers if candidate.iri in (c.iri, *c.lineage) or c.iri in candidate.lineage]
        if not kin and likeness is not None:
            # Trees stand for forest, and a label from elsewhere may be a cover under another name.
            alike = covers[likeness[position].argmax()]
            is_sibling = not set(candidate.lineage).isdisjoint(alike.lineage)
            kin = [alike] if is_sibling or not (candidate.lineage or candidate.iri in default_graph().entities) else []
        roles.append(
            Role(
                kin,
                is_general=known is not None and any(known.iri in (cover.iri, *cover.lineage) for cover in covers),
                is_element=known is not None and known.kind == Kind.ELEMENT,
                is_in_graph=known is not None,
                has_size=SIZE in dict(candidate.measurements),
            )
        )
    return roles
