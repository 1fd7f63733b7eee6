"""Trained vectors, brought up to date with a graph that may have been edited since."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..kg import Entity, Fact, Kind, KnowledgeGraph
from .fold_in import fold_in
from .vectors import GraphVectors

# With more untrained facts, fitting all their entities after each edit is too slow. Only the edit's own are fitted.
_MOST_FACTS_FITTED_AGAIN = 2_000


class _Fitted(NamedTuple):
    by_entity: dict[str, Floats]
    folded: dict[str, Floats]


class GraphSpace:
    """A vector for each entity of the graph. Those whose facts changed since training are folded in."""

    def __init__(self, graph: KnowledgeGraph, vectors: GraphVectors) -> None:
        self.graph = graph
        self.vectors = vectors
        #: Which vectors these are, for results: `bundled`, or their folder.
        self.vectors_source = vectors.source

    @property
    def by_entity(self) -> dict[str, Floats]:
        return self._fitted.by_entity

    @property
    def folded(self) -> dict[str, Floats]:
        """The entities whose vectors were fitted here, not trained."""
        return self._fitted.folded

    def follow(self, earlier: GraphSpace) -> None:
        """@private Reuse the work that was done for the graph before an edit, if its vectors are the same."""
        if earlier.vectors.fingerprint != self.vectors.fingerprint:
            return
        self.vectors = earlier.vectors
        edit = self.graph.facts_unlike(earlier.graph)
        self._untrained = earlier._untrained ^ edit
        if len(self._untrained) <= _MOST_FACTS_FITTED_AGAIN:
            self._fitted = self._fit(self._untrained, self.vectors.by_entity)
        else:
            by_entity, folded = self._fit(edit, earlier.by_entity)
            self._fitted = _Fitted(
                by_entity, {iri: by_entity[iri] for iri in earlier.folded if iri in by_entity} | folded
            )

    @cached_property
    def _untrained(self) -> frozenset[Fact]:
        """The facts that were added or removed since training."""
        is_current = self.graph.fingerprint == self.vectors.manifest.graph_fingerprint
        return frozenset() if is_current else self.vectors.facts.symmetric_difference(self.graph.facts)

    @cached_property
    def _fitted(self) -> _Fitted:
        return self._fit(self._untrained, self.vectors.by_entity)

    def _fit(self, changed: Iterable[Fact], known: Mapping[str, Floats]) -> _Fitted:
        """Fit the entities that the changed facts describe, and keep the known vectors of all others."""
        graph = self.graph
        stale = {entity for fact in changed for entity in self._described_by(fact, known)}
        trained = {iri: vector for iri, vector in known.items() if iri in graph.entities}
        facts = {iri: graph.facts_about(graph.entities[iri]) for iri in stale if iri in graph.entities}
        fixed = {iri: vector for iri, vector in trained.items() if iri not in stale}
        folded = fold_in(self.vectors, facts, fixed)
        # Entities that changed together may be linked only to each other. They start from their old vectors.
        if unlinked := {iri: about for iri, about in facts.items() if about and iri not in folded}:
            folded |= fold_in(self.vectors, unlinked, fixed | folded, priors=trained)
        return _Fitted(fixed | folded, folded)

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

    def _described_by(self, fact: Fact, known: Mapping[str, Floats]) -> list[str]:
        """The entities to fit again when this fact is added or removed. For 'tree in orchard', only orchard."""
        ends = [fact.head, fact.tail]
        added_or_gone = [e for e in ends if e not in known or e not in self.graph.entities]
        if added_or_gone:
            return added_or_gone
        return [end for end in ends if self.graph.entities[end].kind == Kind.SCENE] or [fact.head]
