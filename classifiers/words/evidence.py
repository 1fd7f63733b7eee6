"""Scoring images by what the graph says of the candidates."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import Floats, Indices
from ...core.notes import Note
from ...encoders.pretrained import PretrainedEncoder
from ...kg import Kind, KnowledgeGraph
from .borrowing import borrowed_words
from .candidates import Candidate, Candidates, entity_candidate
from .prompts import look_vectors

#: What a cosine is multiplied by, to give calibrated scores. Chosen on the first half of each UCM and AID class.
TEXT_SCALE = 170.0
# The prior share of a broad category that each narrower one gets, and that all of them get at most.
_NARROWER_SHARE = 0.01
_NARROWER_TOTAL = 0.5
_MOST_NARROWER = 100
_BORROWED_SHARE = 0.7


@dataclass(frozen=True)
class TextEvidence:
    #: For each candidate, a row for its definition and for each look, followed by those of its narrower categories.
    members: Floats
    log_shares: Floats
    #: Each candidate's first row.
    starts: Indices
    notes: list[Note] = field(default_factory=list)

    @property
    def own_vectors(self) -> Floats:
        return self.members[self.starts]

    def match(self, features: Floats, vectors: Floats) -> Floats:
        return TEXT_SCALE * features @ vectors.T

    def logits(self, features: Floats) -> Floats:
        scores = self.match(features, self.members) + self.log_shares
        return np.asarray(np.logaddexp.reduceat(scores, self.starts, axis=1), dtype=np.float32)


def text_evidence(encoder: PretrainedEncoder, graph: KnowledgeGraph, candidates: Candidates) -> TextEvidence:
    """A candidate matches by the best of its looks. They split its prior share, so having many is no advantage.
    A broad candidate, such as 'water area', also scores by its narrower categories."""
    borrowed = borrowed_words(encoder, graph, candidates)
    members: list[Candidate] = []
    shares, firsts, notes = [], [], []
    for position, below in enumerate(narrower_categories(graph, candidates)):
        candidate = candidates.items[position]
        if lender := borrowed.get(position):
            others, each = [lender], _BORROWED_SHARE
            text = f"'{candidate.label}' also matches by the words of '{lender.label}', whose name is like it."
            notes.append(Note(f"{text} Give it a definition if it means something else.", subject=candidate.label))
        else:
            # A definition given with the request replaces what the graph means by the name.
            others = [] if candidate.is_redefined else _narrower_members(graph, below)
            each = min(_NARROWER_SHARE, _NARROWER_TOTAL / max(len(others), 1))
        firsts.append(len(members))
        members += [candidate, *others]
        shares += [1 - each * len(others), *[each] * len(others)]
    vectors = look_vectors(encoder, members)
    counts = np.array(list(map(len, vectors)))
    log_shares = np.log(np.repeat(shares / counts, counts), dtype=np.float32)
    return TextEvidence(np.concatenate(vectors), log_shares, (np.cumsum(counts) - counts)[firsts], notes)


def _narrower_members(graph: KnowledgeGraph, iris: list[str]) -> list[Candidate]:
    """Scene categories, if there are any: an element, such as a fence, is found in all kinds of scene."""
    entities = [graph.entities[iri] for iri in iris]
    scenes = [entity for entity in entities if entity.kind == Kind.SCENE] or entities
    return [entity_candidate(graph, entity) for entity in scenes[:_MOST_NARROWER]]


def narrower_categories(graph: KnowledgeGraph, candidates: Candidates) -> list[list[str]]:
    """For each candidate, the entities below it, nearest first, short of any that another candidate covers."""
    children = defaultdict(list)
    for entity in graph.entities.values():
        for parent in entity.broader:
            children[parent].append(entity.iri)
    taken = {candidate.iri for candidate in candidates.items} | candidates.left_out
    found = []
    for candidate in candidates.items:
        reached, seen = [candidate.iri], set(taken)
        for iri in reached:
            reached += [child for child in children[iri] if child not in seen]
            seen.update(children[iri])
        found.append(reached[1:])
    return found
