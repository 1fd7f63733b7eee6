"""Trained vectors, brought up to date with a graph that may have been edited since."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..kg import Entity, Fact, Kind, KnowledgeGraph
from .fold_in import fold_in
from .vectors import GraphVectors


class GraphSpace:
    """A vector for each entity of the graph. Those whose facts changed since training are folded in."""

    def __init__(self, graph: KnowledgeGraph, vectors: GraphVectors) -> None:
        self.graph = graph
        self.vectors = vectors
        #: Which vectors these are, for results: `bundled`, or their folder.
        self.vectors_source = vectors.source
        is_current = graph.fingerprint == vectors.manifest.graph_fingerprint
        changed = frozenset() if is_current else vectors.facts.symmetric_difference(graph.facts)
        stale = {entity for fact in changed for entity in self._described_by(fact)}
        trained = {iri: vector for iri, vector in vectors.by_entity.items() if iri in graph.entities}
        facts = {iri: graph.facts_about(graph.entities[iri]) for iri in stale if iri in graph.entities}
        fixed = {iri: vector for iri, vector in trained.items() if iri not in stale}
        #: The entities whose vectors were fitted here, not trained.
        self.folded = fold_in(vectors, facts, fixed)
        # Entities that changed together may be linked only to each other. They start from their old vectors.
        if unlinked := {iri: about for iri, about in facts.items() if about and iri not in self.folded}:
            self.folded |= fold_in(vectors, unlinked, fixed | self.folded, priors=trained)
        self.by_entity = fixed | self.folded

    @cached_property
    def entities(self) -> list[Entity]:
        """The entities that have a vector."""
        return [entity for entity in self.graph.entities.values() if entity.iri in self.by_entity]

    @property
    def untrained_relations(self) -> list[str]:
        """The names of relations that are newer than the vectors. Their facts are ignored."""
        iris = {fact.relation for fact in self.graph.facts} - self.vectors.relation_rows.keys()
        return sorted(self.graph.relations[iri].name for iri in iris)

    def matrix(self, entities: Sequence[Entity]) -> Floats:
        """The entities' vectors, a row each."""
        rows = [self.by_entity[entity.iri] for entity in entities]
        return np.array(rows, dtype=np.float32).reshape(len(rows), self.vectors.dimensions)

    def vector(self, name: str) -> Floats:
        """The vector of the entity with this name, label, synonym or IRI."""
        entity = self.graph.entity(name)
        if entity.iri not in self.by_entity:
            raise InputError(
                f"'{entity.name}' has no vector: no fact ties it to the embedded graph. "
                "Add facts about it, or run 'rskg embed'."
            )
        return self.by_entity[entity.iri]

    def _described_by(self, fact: Fact) -> list[str]:
        """The entities to fit again when this fact is added or removed. For 'tree in orchard', only orchard."""
        ends = [fact.head, fact.tail]
        added_or_gone = [e for e in ends if e not in self.vectors.by_entity or e not in self.graph.entities]
        if added_or_gone:
            return added_or_gone
        return [end for end in ends if self.graph.entities[end].kind == Kind.SCENE] or [fact.head]
