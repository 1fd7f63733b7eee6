"""A scene beats the things that it contains. A factory's yard is full of cars, so 'parking lot' fits it too, but
nothing in a parking lot looks like a factory."""

import re
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats, Indices
from ...kg import KnowledgeGraph
from ...kg.measurements import SIZE
from .candidates import Candidate, Candidates

#: How many times wider a scene must typically be than a thing, to contain it.
_LARGER = 3.0
#: In metres. A larger place, such as a housing estate, is a scene in its own right.
_LARGEST_THING = 500.0
# Chosen on the first half of each UCM, AID and EuroSAT class, with their own classes and with merged ones.
_MARGIN = 0.5


@dataclass(frozen=True)
class Containment:
    #: The positions of the candidates that others contain.
    things: Indices
    #: Shape (candidates, things): 1 where that candidate contains that thing.
    holders: Floats

    def apply(self, logits: Floats) -> Floats:
        """Each thing hands a part of its probability to the scenes that contain it: the more, the better they fit."""
        if not len(self.things):
            return logits
        odds = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64) + 1e-100
        own, outer = odds[:, self.things], np.exp(_MARGIN) * odds @ self.holders
        gains = np.exp(_MARGIN) * (own / (own + outer)) @ self.holders.T
        gains[:, self.things] -= outer / (own + outer)
        return np.asarray(logits + np.log(np.maximum(1 + gains, 1e-6)), dtype=np.float32)


def find_containment(graph: KnowledgeGraph, candidates: Candidates) -> Containment:
    """A scene contains a much smaller candidate if the graph says that it has that candidate, or that it has what
    the candidate is made of."""
    items, contents = candidates.items, _contents(graph, candidates)
    sizes = np.array([np.sqrt(np.prod(dict(item.measurements).get(SIZE, np.nan))) for item in items])
    held = [set().union(*(contents.get(iri, ()) for iri in (item.iri, *item.lineage))) for item in items]
    holders = np.zeros((len(items), len(items)), dtype=np.float32)
    for thing, item in enumerate(items):
        signs = {item.iri, *_made_of(graph, item, contents.get(item.iri, set()))}
        for scene in np.flatnonzero(sizes >= _LARGER * sizes[thing]):
            holders[scene, thing] = not signs.isdisjoint(held[scene]) and items[scene].iri not in item.lineage
    things = np.flatnonzero(holders.any(axis=0))
    return Containment(things, holders[:, things])


def _contents(graph: KnowledgeGraph, candidates: Candidates) -> dict[str, set[str]]:
    """For each candidate, and each entity above one, what is found in it."""
    wanted = {iri for item in candidates.items for iri in (item.iri, *item.lineage)} & graph.entities.keys()
    facts = [fact for iri in wanted for fact in graph.facts_about(graph.entities[iri])]
    contents: dict[str, set[str]] = {}
    for fact in (*facts, *(fact for fact, _ in candidates.new_facts)):
        if inner_end := graph.relations[fact.relation].inner_end:
            outer, inner = (fact.head, fact.tail) if inner_end == "tail" else (fact.tail, fact.head)
            contents.setdefault(outer, set()).add(inner)
    return contents


def _made_of(graph: KnowledgeGraph, thing: Candidate, parts: set[str]) -> list[str]:
    """The small objects that a small place is a mass of, by its definition, such as the cars of a parking lot."""
    size, words = dict(thing.measurements).get(SIZE), set(re.findall(r"\w+", (thing.definition or "").lower()))
    if not size or size.high > _LARGEST_THING:
        return []
    return [
        part.iri
        for part in (graph.entities[iri] for iri in parts & graph.entities.keys())
        if (own := dict(graph.measurements(part)).get(SIZE))
        and own.high <= size.low
        and any(words.issuperset(name.split()) for name in (part.label, *part.synonyms))
    ]
