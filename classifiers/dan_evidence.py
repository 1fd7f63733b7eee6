"""Placing a request's candidates in a DAN's latent space."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, unit
from ..embeddings import GraphSpace
from ..embeddings.fold_in import fold_in
from ..imagery import Features
from ..kg import Fact
from .candidates import Candidates
from .dan_head import DanHead
from .prompts import text_vectors


@dataclass(frozen=True)
class Placement:
    #: A unit latent direction a candidate, or zeros for those in `unplaced`.
    places: Floats
    #: Why the DAN has nothing to go on for some candidates.
    unplaced: list[str]
    notes: list[str]


def candidate_vectors(space: GraphSpace, candidates: Candidates) -> dict[str, Floats]:
    """Vectors for the entities that the request adds or describes, fitted against the frozen model."""
    movable = {candidate.iri for candidate in candidates.items} | candidates.new_entities.keys()
    facts: dict[str, list[Fact]] = defaultdict(list)
    for fact, described in candidates.new_facts:
        # A fact given for one category must not move another candidate that the graph already has.
        for end in {fact.head, fact.tail} & movable:
            if end == described or end in candidates.new_entities:
                facts[end].append(fact)
    for iri in facts.keys() & space.graph.entities.keys():
        facts[iri] += space.graph.facts_about(space.graph.entities[iri])
    return fold_in(space.vectors, {iri: sorted(set(about)) for iri, about in facts.items()}, space.by_entity)


def place_candidates(head: DanHead, space: GraphSpace, features: Features, candidates: Candidates) -> Placement:
    """A category that the DAN was trained on is placed by its graph vector. Any other is placed by its
    vector and, if the DAN reads words, by its words too: a few facts alone say little."""
    items = candidates.items
    fitted = candidate_vectors(space, candidates)
    vectors = [fitted.get(item.iri, space.by_entity.get(item.iri)) for item in items]
    twins = {position for group in candidates.sharing_an_entity() for position in group}
    familiar = set(head.manifest.entities) - fitted.keys() - space.folded.keys()

    places = np.zeros((len(items), head.manifest.settings["latent"]), dtype=np.float32)
    if by_facts := {n: vector for n, vector in enumerate(vectors) if vector is not None}:
        places[list(by_facts)] = head.place_classes(np.stack(list(by_facts.values())))
    by_words = [n for n, item in enumerate(items) if item.iri not in familiar or item.is_described or n in twins]
    if head.reads_words and by_words:
        places[by_words] += head.place_texts(text_vectors(features, [items[n] for n in by_words]))

    notes, unplaced = [], []
    lacking = ", ".join(f"'{item.label}'" for n, item in enumerate(items) if n not in by_facts)
    if lacking and head.reads_words:
        notes.append(f"No fact ties {lacking} to the embedded graph, so the DAN goes by words alone there.")
    elif lacking:
        unplaced.append(f"no fact ties {lacking} to the embedded graph")
    if twins and not head.reads_words:
        unplaced.append(f"{', '.join(repr(items[n].label) for n in sorted(twins))} share an entity's vector")
    stated = [link.relation for item in items for link in item.links]
    if untrained := sorted({r.name for r in stated if r.iri not in space.vectors.relation_rows}):
        notes.append(f"The DAN ignores facts with {', '.join(untrained)}, which the vectors lack. Run 'rskg embed'.")
    return Placement(unit(places), unplaced, notes)
