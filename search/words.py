"""The words of a query, as scores for image vectors."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from ..classifiers.words.candidates import Candidate, entity_candidate, resolve_candidates
from ..classifiers.words.evidence import text_evidence
from ..classifiers.words.prompts import text_vectors
from ..classifiers.zero_shot.background import SceneVectors
from ..core import limits
from ..core.arrays import Floats
from ..core.notes import Note
from ..encoders.pretrained import PretrainedEncoder
from ..kg import Kind, KnowledgeGraph
from ..kg.measurements import SIZE, Range
from ..kg.names import name_key
from ..kg.reader import default_graph

# These were chosen on the first half of each UCM, AID and EuroSAT class, and on every other RSICD image.
_SCALE = 100.0
_SENTENCE_CONTRAST = 0.5
#: A longer text describes one picture, where a shorter one names a kind of thing.
_MOST_NAME_WORDS = 3
# A window shows a thing best if it is from this many times a small one's length to this many times a large one's.
_WINDOW_SIZES = (1.5, 4.0)


@dataclass(frozen=True)
class Words:
    """An image scores by how much better the query fits it than other scenes do. Some images are near to every text,
    and would lead all searches by plain cosine."""

    #: A row for each look and each narrower category.
    members: Floats
    log_shares: Floats
    #: The unrelated scene categories.
    others: Floats
    #: How much of their score is taken off.
    contrast: float = 1.0
    #: None for a sentence.
    category: Candidate | None = None
    notes: list[Note] = field(default_factory=list)

    def scores(self, vectors: Floats) -> Floats:
        own, others = self._logits(vectors)
        return _log_sum_exp(own) - np.float32(self.contrast) * _log_sum_exp(others)

    def log_odds(self, vectors: Floats) -> Floats:
        """Of the query against all other scenes."""
        return replace(self, contrast=1.0).scores(vectors)

    def slope(self, vectors: Floats) -> Floats:
        """The direction in which the scores of these vectors rise, on average."""
        own, others = (np.exp(part - _log_sum_exp(part)[:, None]).mean(axis=0) for part in self._logits(vectors))
        return np.asarray(_SCALE * (own @ self.members - self.contrast * others @ self.others), np.float32)

    @property
    def window_metres(self) -> Range | None:
        """The sizes of window that suit the category."""
        size = dict(self.category.measurements).get(SIZE) if self.category else None
        return size and Range(size.low * _WINDOW_SIZES[0], size.high * _WINDOW_SIZES[1])

    def _logits(self, vectors: Floats) -> tuple[Floats, Floats]:
        return _SCALE * (vectors @ self.members.T) + self.log_shares, _SCALE * (vectors @ self.others.T)


def _log_sum_exp(logits: Floats) -> Floats:
    """In float32, which is ten times as fast as the exact one that classifiers use."""
    if not logits.shape[1]:
        return np.zeros(len(logits), np.float32)
    largest = logits.max(axis=1)
    return np.asarray(largest + np.log(np.exp(logits - largest[:, None]).sum(axis=1)), np.float32)


def read_words(encoder: PretrainedEncoder, graph: KnowledgeGraph, text: str) -> Words:
    limits.check_limit(len(text), limits.DEFINITION_CHARACTERS, "characters in the text")
    scenes = _scenes(encoder)
    is_short = len(text) <= limits.NAME_CHARACTERS and bool(name_key(text))
    is_known = is_short and bool(graph.entity_names.bearers(text))
    if not (is_known or (is_short and len(text.split()) <= _MOST_NAME_WORDS)):
        return Words(encoder.encode_texts([text]), np.zeros(1, np.float32), scenes.vectors, _SENTENCE_CONTRAST)
    candidates = resolve_candidates(graph, [text])
    evidence, category = text_evidence(encoder, graph, candidates), candidates.items[0]
    notes = evidence.notes
    if category.iri in graph.entities:
        notes = [Note(f"Searching for the graph's '{graph.entities[category.iri].label}'.", subject=text)]
    others = scenes.background(candidates, evidence.own_vectors).others
    return Words(evidence.members, evidence.log_shares, others, 1.0, category, notes)


@lru_cache(4)
def _scenes(encoder: PretrainedEncoder) -> SceneVectors:
    graph = default_graph()
    scenes = [entity_candidate(graph, scene) for scene in graph.of_kind(Kind.SCENE)]
    return SceneVectors(graph, [scene.iri for scene in scenes], text_vectors(encoder, scenes))
