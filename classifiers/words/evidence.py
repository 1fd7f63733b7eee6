"""Scoring images by what the graph says of the candidates."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats, Indices
from ...encoders.pretrained import PretrainedEncoder
from ...kg import KnowledgeGraph
from .candidates import Candidate, Candidates, entity_candidate
from .prompts import text_vectors

#: What a cosine is multiplied by, to give calibrated scores. Chosen on the first half of each UCM and AID class.
TEXT_SCALE = 170.0
# The prior share of a broad category that each narrower one gets, and that all of them get at most.
_NARROWER_SHARE = 0.025
_NARROWER_TOTAL = 0.5
_MOST_NARROWER = 100


@dataclass(frozen=True)
class TextEvidence:
    #: A row for each candidate, followed by rows for its narrower categories.
    members: Floats
    log_shares: Floats
    #: Each candidate's first row.
    starts: Indices

    @property
    def own_vectors(self) -> Floats:
        return self.members[self.starts]

    def match(self, features: Floats, vectors: Floats) -> Floats:
        return TEXT_SCALE * features @ vectors.T

    def logits(self, features: Floats) -> Floats:
        scores = self.match(features, self.members) + self.log_shares
        return np.asarray(np.logaddexp.reduceat(scores, self.starts, axis=1), dtype=np.float32)


def text_evidence(encoder: PretrainedEncoder, graph: KnowledgeGraph, candidates: Candidates) -> TextEvidence:
    """A broad candidate, such as 'water area', also scores by its narrower categories."""
    members: list[Candidate] = []
    shares, starts = [], []
    for candidate, narrower in zip(candidates.items, narrower_categories(graph, candidates), strict=True):
        # A definition given with the request replaces what the graph means by the name.
        narrower = [] if candidate.is_redefined else narrower[:_MOST_NARROWER]
        starts.append(len(members))
        members += [candidate, *(entity_candidate(graph, graph.entities[iri]) for iri in narrower)]
        each = min(_NARROWER_SHARE, _NARROWER_TOTAL / max(len(narrower), 1))
        shares += [1 - each * len(narrower), *[each] * len(narrower)]
    return TextEvidence(text_vectors(encoder, members), np.log(shares, dtype=np.float32), np.array(starts))


def narrower_categories(graph: KnowledgeGraph, candidates: Candidates) -> list[list[str]]:
    """For each candidate, the entities below it, nearest first, short of any that another candidate covers."""
    children = defaultdict(list)
    for entity in graph.entities.values():
        for parent in entity.broader:
            children[parent].append(entity.iri)
    taken = {candidate.iri for candidate in candidates.items}
    found = []
    for candidate in candidates.items:
        reached, seen = [candidate.iri], set(taken)
        for iri in reached:
            reached += [child for child in children[iri] if child not in seen]
            seen.update(children[iri])
        found.append(reached[1:])
    return found
