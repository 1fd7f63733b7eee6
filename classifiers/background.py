"""The scene categories that are not candidates. An image that fits one of them better than it fits any
candidate is probably of none of the candidates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats
from ..kg import KnowledgeGraph
from .candidates import Candidates
from .text_evidence import narrower_categories

_SAME_THING = 0.97
_NEAR_NAMESAKES = 3


@dataclass(frozen=True)
class Rivalry:
    #: Scenes that a candidate stands for, which speak for it however little the request says of it.
    allies: Floats
    rivals: Floats


@dataclass(frozen=True)
class Background:
    """Scenes of a graph, as text vectors or as places in a DAN's space."""

    graph: KnowledgeGraph
    scenes: Sequence[str]
    vectors: Floats

    def against(self, candidates: Candidates, own_vectors: Floats) -> Rivalry:
        likeness = own_vectors @ self.vectors.T
        above = [candidate.iri for candidate in candidates.items]
        covered = {*above, *(iri for below in narrower_categories(self.graph, candidates) for iri in below)}
        for iri in above:
            above += (
                [p for p in self.graph.entities[iri].broader if p not in above] if iri in self.graph.entities else []
            )
        is_ally = np.array([iri in covered for iri in self.scenes], dtype=bool)
        is_near = (likeness >= _SAME_THING).any(axis=0) | np.isin(self.scenes, above)
        known = set(self.scenes)
        for row, candidate in enumerate(candidates.items):
            # A category from elsewhere may be one of these under another name.
            if candidate.iri not in known or candidate.is_redefined:
                is_near[np.argsort(-likeness[row])[:_NEAR_NAMESAKES]] = True
        return Rivalry(self.vectors[is_ally], self.vectors[~is_ally & ~is_near])
