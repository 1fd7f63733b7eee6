"""Finding things in an image by the graph's words, with no training.

Two kinds of evidence count. Each cell of the image is matched with the thing's words. And the whole image is matched
with the default graph's scene categories, whose facts say how likely such a scene is to have the thing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import rskg_data

from ...core.arrays import Floats, softmax, unit
from ...core.notes import Note, NoteKind
from ...core.saved_model import load_model
from ...encoders.interface import ImageFeatures
from ...encoders.pretrained import PretrainedEncoder
from ...kg import Entity, Kind, KnowledgeGraph
from ...kg.reader import default_graph
from .candidates import Candidate, Link, entity_candidate
from .prompts import term_prompt, text_vectors

MEAN_REGION_KIND = "mean-region"
#: The score from which a thing is tagged.
THRESHOLD = 0.35

# All of these were chosen on the tuning images in docs/accuracy.md, and all labels share them.
_BEST_CELLS = 3
_SCENE_SCALE = 60.0
#: The cosines at which a thing starts to count as another, and counts fully.
_ALIKE = (0.5, 0.7)
#: An element is a thing's rival, and not another word for it, below this cosine.
_RIVAL = 0.55
# A scene category's words fit its look-alikes better than any element's do, so it must lead by this much more.
_SCENE_HANDICAP = 0.65
_LEAST_PRIOR = 0.01
# A match that is even over all cells counts for less: it is often only a like colour, as of sand and muddy water.
_PRIOR_WEIGHT, _MATCH_WEIGHT, _EVEN_MATCH_WEIGHT, _BIAS = 1.32, 1.29, -1.05, -0.58
# Beyond this, the thing fills the image, as open sea does.
_MOST_EVEN_MATCH = 1.0
# Few scenes have cranes, so the cells must show them, however much the image looks like a harbor. Pavement is so
# common that it hardly stands out from the mean region, and the match that is needed falls with the share of scenes.
_RARE_MATCH, _RELIEF_FOR_COMMON, _CAP_SLOPE = 3.3, 12.0, 2.0


class Detections(NamedTuple):
    #: (images, things): the log odds that the thing is there.
    logits: Floats
    #: (images, things): from 0 to 1, how far the graph expects it in such a scene.
    prior: Floats
    #: (images, things): the mean of its best cells.
    best: Floats
    #: (images, things): the same, less the best match of a rival in each cell.
    lead: Floats
    #: (images, height, width, things): by how many standard deviations it matches better than the graph's elements.
    cells: Floats


def label_vectors(encoder: PretrainedEncoder, candidates: Sequence[Candidate]) -> Floats:
    # A definition describes a whole scene, and the bare name finds the thing as a part of another.
    names = encoder.encode_texts([term_prompt(candidate.names[0], False) for candidate in candidates])
    return unit(text_vectors(encoder, candidates) + names)


def names_a_part(link: Link) -> bool:
    """Whether the fact's other end is found within the candidate."""
    return link.relation.inner_end == ("tail" if link.is_head else "head")


class Vocabulary:
    """The default graph's elements and scene categories, as one encoder reads them."""

    def __init__(self, encoder: PretrainedEncoder) -> None:
        graph = default_graph()
        elements, scenes = graph.of_kind(Kind.ELEMENT), graph.of_kind(Kind.SCENE)
        entities = [*elements, *scenes]
        vectors = label_vectors(encoder, [entity_candidate(graph, entity) for entity in entities])
        self.encoder = encoder
        self.scenes = vectors[len(elements) :]
        # Every prompt shares much of its vector, which says only that the image is aerial.
        self._mean_word = vectors[: len(elements)].mean(axis=0)
        self._directions = unit(vectors - self._mean_word)
        self.elements = self._directions[: len(elements)]
        self._element_iris = [element.iri for element in elements]
        self._scene_iris = {scene.iri for scene in scenes}
        positions = {entity.iri: position for position, entity in enumerate(entities)}
        self._shown = [[positions[e.iri] for e in _shown_with(graph, scene) if e.iri in positions] for scene in scenes]
        saved = load_model(rskg_data.MEAN_REGION, MEAN_REGION_KIND)
        self.is_calibrated = bool(saved.manifest.encoder and not saved.manifest.encoder.mismatch(encoder.record, ""))
        #: Of aerial images. Taking it off removes each word's own bias.
        self.mean_region = saved.tensors["vector"] if self.is_calibrated else np.zeros_like(self._mean_word)

    @property
    def notes(self) -> list[Note]:
        text = "The thresholds for finding things suit the default encoder, so this one may miss or invent more."
        return [] if self.is_calibrated else [Note(text, NoteKind.METHOD)]

    def detector(self, things: Sequence[Candidate]) -> "Detector":
        directions = unit(label_vectors(self.encoder, things) - self._mean_word)
        likeness = np.interp(self._directions @ directions.T, _ALIKE, (0, 1)).astype(np.float32)
        expected = np.stack([likeness[shown].max(axis=0) for shown in self._shown])
        handicaps = _SCENE_HANDICAP * np.array([thing.iri in self._scene_iris for thing in things], np.float32)
        is_rival = np.stack([self._rivals(*pair) for pair in zip(things, directions, strict=True)])
        return Detector(self, directions, expected, is_rival, handicaps)

    def _rivals(self, thing: Candidate, direction: Floats) -> NDArray[np.bool_]:
        cosines = self.elements @ direction
        is_rival = cosines < _RIVAL
        if not thing.iri:  # 'yacht', which the graph lacks, is another word for its nearest element
            is_rival[cosines.argmax()] = False
        # Dunes must fit better than plain sand does.
        return np.asarray(is_rival | np.isin(self._element_iris, thing.lineage))


def _shown_with(graph: KnowledgeGraph, scene: Entity) -> list[Entity]:
    """The scene, what is in it, and all that those are kinds of."""
    found = [scene]
    for fact in graph.facts_about(scene):
        inner_end = graph.relations[fact.relation].inner_end
        if fact.head == scene.iri and inner_end == "tail":
            found.append(graph.entities[fact.tail])
        elif fact.tail == scene.iri and inner_end == "head":
            found.append(graph.entities[fact.head])
    return [kind for entity in found for kind in graph.lineage(entity)]


@dataclass(frozen=True)
class Detector:
    vocabulary: Vocabulary
    #: (things, features)
    directions: Floats
    #: (scenes, things): from 0 to 1, how far the graph expects the thing, or one like it, in that scene.
    expected: Floats
    #: (things, elements)
    is_rival: NDArray[np.bool_]
    handicaps: Floats

    def __call__(self, features: ImageFeatures) -> Detections:
        """An encoder with no regions has one cell, the whole image."""
        pooled = features.pooled[:, -self.directions.shape[1] :]
        regions = pooled[:, None, None] if features.regions is None else features.regions
        regions = regions - self.vocabulary.mean_region
        own, usual = _dots(regions, self.directions), _dots(regions, self.vocabulary.elements)
        spread = usual.std(axis=-1, keepdims=True)
        cells = (own - usual.mean(axis=-1, keepdims=True)) / spread
        rivals = np.stack([usual.max(axis=-1, where=row, initial=-1) for row in self.is_rival], axis=-1)
        best, lead = _best_cells(cells), _best_cells((own - rivals) / spread) - self.handicaps
        prior = _dots(softmax(_SCENE_SCALE * _dots(pooled, self.vocabulary.scenes)), self.expected.T)
        logits = _PRIOR_WEIGHT * np.log(prior + _LEAST_PRIOR) + _MATCH_WEIGHT * best + _BIAS
        logits += _EVEN_MATCH_WEIGHT * np.minimum(cells.mean(axis=(1, 2)), _MOST_EVEN_MATCH)
        needed = _RARE_MATCH - _RELIEF_FOR_COMMON * self.expected.mean(axis=0)
        return Detections(np.minimum(logits, _CAP_SLOPE * (best - needed)), prior, best, lead, cells)


def _best_cells(cells: Floats) -> Floats:
    return np.asarray(np.sort(cells.reshape(len(cells), -1, cells.shape[-1]), axis=1)[:, -_BEST_CELLS:].mean(axis=1))


def _dots(vectors: Floats, rows: Floats) -> Floats:
    # einsum stays off the BLAS threads, which would compete with the encoder for the cores.
    return np.asarray(np.einsum("...f,lf->...l", vectors, rows))
