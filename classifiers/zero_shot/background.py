"""The scene categories that are not candidates. An image that fits one of them better than it fits any
candidate is probably of none of the candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats
from ...kg import KnowledgeGraph
from ..words.candidates import Candidates
from ..words.evidence import narrower_categories

_SAME_THING = 0.97
_NEAREST_LEFT_OUT = 3


@dataclass(frozen=True)
class Background:
    #: The vectors of the candidates' own and narrower categories. An image that fits one counts as a candidate's.
    covered: Floats
    #: The vectors of the unrelated categories.
    others: Floats


@dataclass(frozen=True)
class SceneVectors:
    """A graph's scene categories, as text vectors or as positions in a DAN's latent space."""

    graph: KnowledgeGraph
    scenes: Sequence[str]
    vectors: Floats

    def background(self, candidates: Candidates, own_vectors: Floats) -> Background:
        likeness = own_vectors @ self.vectors.T
        own = [candidate.iri for candidate in candidates.items]
        covered = {*own, *(iri for below in narrower_categories(self.graph, candidates) for iri in below)}
        above = [*own, *candidates.left_out, *(iri for candidate in candidates.items for iri in candidate.lineage)]
        is_covered = np.array([iri in covered for iri in self.scenes], dtype=bool)
        is_near = (likeness >= _SAME_THING).any(axis=0) | np.isin(self.scenes, above)
        known = set(self.scenes)
        for row, candidate in enumerate(candidates.items):
            # A category from elsewhere may be one of these under another name.
            if candidate.iri not in known or candidate.is_redefined:
                is_near[np.argsort(-likeness[row])[:_NEAREST_LEFT_OUT]] = True
        return Background(self.vectors[is_covered], self.vectors[~is_covered & ~is_near])
