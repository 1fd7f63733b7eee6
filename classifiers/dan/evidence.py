"""Placing a request's candidates in a DAN's latent space, and scoring images there."""

import json
import zlib
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats, unit
from ...core.errors import InputError, first_few
from ...core.notes import Note, NoteKind
from ...embeddings import GraphSpace
from ...embeddings.fold_in import fold_in
from ...encoders.pretrained import PretrainedEncoder
from ...kg import Fact, KnowledgeGraph
from ..exemplars import EXAMPLES_WEIGHT, Exemplars
from ..words.candidates import Candidates
from ..words.prompts import text_vectors, vagueness
from .head import DanHead, class_vectors

# Where every candidate is known by its facts alone: the share that the text evidence loses, and the weight that the
# DAN gains. Chosen on UCM, AID and EuroSAT under meaningless names. More hurts the classes that the DAN never saw.
_FACTS_ONLY_DISCOUNT, _FACTS_ONLY_WEIGHT = 0.5, 4.2


@dataclass(frozen=True)
class DanEvidence:
    head: DanHead
    #: A latent direction a candidate, from its description.
    places: Floats
    #: The same, but from images for the seen classes, which `seen` tells apart.
    image_places: Floats
    seen: Exemplars | None
    notes: list[Note]
    #: The share of the candidates that have a graph vector, but no words that tell the encoder anything.
    facts_only: float = 0.0

    def match(self, features: Floats, places: Floats) -> Floats:
        return self.head.fusion.scale * self.head.projections.place_images(features) @ places.T

    def logits(self, features: Floats) -> Floats:
        """The DAN on its own."""
        logits = self.match(features, self.image_places)
        if self.seen:
            logits[:, self.seen.columns] -= self.head.fusion.scale * self.head.fusion.seen_penalty
        return logits

    def fuse(self, text_logits: Floats, features: Floats) -> Floats:
        """Add the DAN to the text evidence. Its training images only reorder the seen classes, and only for
        an image that is like them: in other imagery they mislead. The less the words have to go on, the more the
        DAN counts."""
        fusion = self.head.fusion
        weight = fusion.weight + _FACTS_ONLY_WEIGHT * self.facts_only
        logits = (1 - _FACTS_ONLY_DISCOUNT * self.facts_only) * text_logits
        logits += weight / fusion.scale * self.match(features, self.places)
        if self.seen is None:
            return logits
        logits[:, self.seen.columns] -= weight * fusion.fused_penalty
        likeness = (features @ self.seen.features.T).max(axis=1, keepdims=True)
        familiarity = np.interp(likeness, [fusion.strange, fusion.familiar], [0, 1]).astype(np.float32)
        return self.seen.apply(logits, features, EXAMPLES_WEIGHT * familiarity)


def words_digest(graph: KnowledgeGraph, iri: str) -> int:
    """Tells whether an entity's words are still those that a DAN learnt from."""
    entity = graph.entities.get(iri)
    return zlib.crc32(json.dumps([entity.label, entity.synonyms, entity.definition]).encode()) if entity else -1


def candidate_vectors(space: GraphSpace, candidates: Candidates) -> dict[str, Floats]:
    """Vectors for the entities that the request adds or describes, fitted against the frozen model."""
    facts: dict[str, list[Fact]] = defaultdict(list)
    for fact, described in candidates.new_facts:
        # A fact given for one category must not move another that the graph already has.
        for end in {fact.head, fact.tail}:
            if end == described or end in candidates.new_entities:
                facts[end].append(fact)
    for iri in facts.keys() & space.graph.entities.keys():
        facts[iri] += space.graph.facts_about(space.graph.entities[iri])
    return fold_in(space.vectors, {iri: sorted(set(about)) for iri, about in facts.items()}, space.by_entity)


def dan_evidence(head: DanHead, space: GraphSpace, encoder: PretrainedEncoder, candidates: Candidates) -> DanEvidence:
    """A category that the DAN has learnt is placed by its class vector. One that is new or edited is also
    placed by its words, if the DAN reads words: a few facts alone say little."""
    items, projections = candidates.items, head.projections
    fitted = candidate_vectors(space, candidates)
    found = {n: fitted.get(item.iri, space.by_entity.get(item.iri)) for n, item in enumerate(items)}
    vectors = {n: vector for n, vector in found.items() if vector is not None}
    twins = {position for group in candidates.sharing_an_entity() for position in group}
    # A class that was held out of training is measured by its class vector alone.
    learnt = head.manifest.training_data["words"]
    is_stale = [
        c.iri not in head.manifest.training_data["unseen"] and learnt.get(c.iri) != words_digest(space.graph, c.iri)
        for c in items
    ]
    changed = [
        n
        for n, c in enumerate(items)
        if is_stale[n] or c.is_described or c.iri in space.folded or n in twins or n not in vectors
    ]
    notes = _check_grounds(head, space, candidates, [n for n in found if n not in vectors], sorted(twins))

    places = np.zeros((len(items), head.manifest.settings["latent"]), dtype=np.float32)
    if rows := list(found if head.class_source == "text" else vectors):
        graph = None if head.class_source == "text" else np.stack([vectors[n] for n in rows])
        texts = None if head.class_source == "graph" else text_vectors(encoder, [items[n] for n in rows])
        places[rows] = projections.place_classes(class_vectors(head.class_source, graph, texts, projections.text_mean))
    if head.reads_words and changed:
        places[changed] += projections.place_texts(text_vectors(encoder, [items[n] for n in changed]))
    places = unit(places)

    # Its images no longer speak for a class that the user has defined anew.
    positions = {item.iri: n for n, item in enumerate(items) if not item.is_redefined and n not in twins}
    targets = np.array([positions.get(head.manifest.entities[row], -1) for row in head.prototype_classes])
    seen = Exemplars(head.prototypes[targets >= 0], targets[targets >= 0]) if (targets >= 0).any() else None
    image_places = places.copy()
    for position in seen.columns if seen else ():
        by_images = projections.place_seen_class(head.prototypes[targets == position])
        image_places[position] = unit(by_images + places[position] * (position in changed))
    weighs_words = encoder.has_text_tower and head.class_source != "text"
    vague = float(vagueness(encoder, [items[n] for n in vectors]).sum()) if weighs_words else 0
    return DanEvidence(head, places, image_places, seen, notes, vague / len(items))


def _check_grounds(
    head: DanHead, space: GraphSpace, candidates: Candidates, loose: list[int], twins: list[int]
) -> list[Note]:
    """Say what the DAN must go without, or refuse if it has nothing at all to go on."""
    items, notes, gaps = candidates.items, [], []
    names = [first_few([f"'{items[n].label}'" for n in positions]) for positions in (loose, twins)]
    if loose and head.class_source != "text":
        if head.reads_words:
            notes.append(f"No fact ties {names[0]} to the embedded graph, so the DAN goes by words alone there.")
        else:
            gaps.append(f"no fact ties {names[0]} to the embedded graph")
    if twins and head.class_source == "graph" and not head.reads_words:
        gaps.append(f"{names[1]} share an entity's vector")
    if gaps:
        raise InputError(
            f"The DAN has nothing to go on: {'; '.join(gaps)}. Give each its own facts about known entities."
        )
    stated = {link.relation for item in items for link in item.links}
    if untrained := sorted(relation.name for relation in stated if relation.iri not in space.vectors.relation_rows):
        notes.append(f"The DAN ignores facts with {', '.join(untrained)}, which its vectors lack.")
    if refitted := [f"'{item.label}'" for item in items if item.iri in space.folded]:
        notes.append(f"New or edited since the graph was embedded, and so folded in: {first_few(refitted)}.")
    return [Note(text, NoteKind.METHOD) for text in notes]
