"""The graph as the rest of rskg sees it: entities, relations and facts."""

from __future__ import annotations

import hashlib
import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from .measurements import QUANTITIES, Measurements, Range, measured_by
from .names import NameIndex, Term, local_name
from .vocabulary import GROUPS, HEAD_INSIDE, PART_OF, TAIL_INSIDE, Kind


@dataclass(frozen=True, kw_only=True)
class Entity(Term):
    """A scene category, an element or an attribute value, with its words."""

    kind: Kind
    #: The IRIs of the entities that this is a kind of.
    broader: tuple[str, ...] = ()
    #: Other ways that it appears from above than the one in its definition, such as in winter or from orbit.
    looks: tuple[str, ...] = ()
    #: Its code in a legend or a vocabulary.
    code: str | None = None
    #: Like `#1f78b4`.
    map_color: str | None = None
    #: @private Its own. `KnowledgeGraph.measurements` adds those that it inherits.
    measurements: Measurements = ()


@dataclass(frozen=True, kw_only=True)
class Relation(Term):
    """What joins the head of a fact to its tail, such as `have` or `near`."""

    #: Every property above this one in the hierarchy, nearest first.
    groups: tuple[str, ...] = ()
    #: Its own classes, and those of the properties above it.
    classes: frozenset[str] = frozenset()

    @property
    def takes_attribute(self) -> bool:
        return GROUPS["data"] in self.groups

    @property
    def is_part_of(self) -> bool:
        """Whether its facts put a part in a whole, and so may not form a cycle."""
        return PART_OF in self.classes

    @property
    def inner_end(self) -> Literal["head", "tail"] | None:
        """Which end is found in the other: the head of 'ship dock_at harbor', the tail of 'park have tree'."""
        if TAIL_INSIDE in self.classes:
            return "tail"
        return "head" if HEAD_INSIDE in self.classes else None

    def accepts(self, head: Kind, tail: Kind) -> bool:
        """Whether shapes.ttl allows a fact between entities of these kinds."""
        if head == Kind.ATTRIBUTE:
            return False
        is_grouped = not set(GROUPS.values()).isdisjoint(self.groups)
        return not is_grouped or self.takes_attribute == (tail == Kind.ATTRIBUTE)


class Fact(NamedTuple):
    """The IRIs of a head, a relation and a tail."""

    head: str
    relation: str
    tail: str


class KnowledgeGraph:
    """The entities, relations and facts that `load_graph` reads. Immutable, and ordered by IRI."""

    def __init__(
        self, entities: Iterable[Entity], relations: Iterable[Relation], facts: Iterable[Fact], source: str
    ) -> None:
        self.entities = dict(sorted({entity.iri: entity for entity in entities}.items()))
        self.relations = dict(sorted({relation.iri: relation for relation in relations}.items()))
        self.facts = tuple(sorted(set(facts)))
        #: `default`, `published` or the file's absolute path.
        self.source = source

    @cached_property
    def entity_names(self) -> NameIndex[Entity]:
        return NameIndex(self.entities.values(), "entity")

    @cached_property
    def relation_names(self) -> NameIndex[Relation]:
        return NameIndex(self.relations.values(), "relation")

    def entity(self, name: str) -> Entity:
        """The entity of this name, label, synonym or IRI."""
        return self.entity_names.get(name)

    def relation(self, name: str) -> Relation:
        return self.relation_names.get(name)

    def quantity(self, relation: str) -> str | None:
        """@private What a fact with this in place of a relation measures, if it is a measurement."""
        return measured_by(relation, self.relation_names)

    @property
    def quantity_names(self) -> dict[str, str]:
        """@private How a fact names each quantity: `size`, or `rskg:size` if a relation is called `size`."""
        return {name: name if self.quantity(name) else f"rskg:{name}" for name in QUANTITIES}

    def of_kind(self, kind: Kind) -> list[Entity]:
        return [entity for entity in self.entities.values() if entity.kind == kind]

    def facts_about(self, entity: Entity) -> list[Fact]:
        """The facts that have the entity as head or tail."""
        return self._facts_by_entity.get(entity.iri, [])

    def lineage(self, entity: Entity) -> list[Entity]:
        """The entity, and then all that it is a kind of, nearest first."""
        reached = {entity.iri: entity}
        for current in (found := [entity]):
            for iri in current.broader:
                if iri in self.entities and iri not in reached:
                    reached[iri] = self.entities[iri]
                    found.append(reached[iri])
        return found

    def measurements(self, entity: Entity) -> dict[str, Range]:
        """Its `size`, `ndvi`, `nir` and `swir`: its own, or else those of the nearest broader entity that has one."""
        return {name: value for above in reversed(self.lineage(entity)) for name, value in above.measurements}

    def named(self, fact: Fact) -> tuple[str, str, str]:
        return (self.entities[fact.head].name, self.relations[fact.relation].name, self.entities[fact.tail].name)

    def profile(self, name: str) -> dict[str, Any]:
        """An entity's or a relation's words and facts, by name and ready for JSON."""
        term = self.entity_names.find(name) or self.relation_names.find(name) or self.entity(name)
        profile: dict[str, Any] = {"name": term.name, "iri": term.iri, "label": term.label}
        profile.update(synonyms=list(term.synonyms), hidden_names=list(term.hidden_names), definition=term.definition)
        if isinstance(term, Entity):
            narrower = [entity.name for entity in self.entities.values() if term.iri in entity.broader]
            profile.update(kind=term.kind, broader=list(map(local_name, term.broader)), narrower=narrower)
            profile.update(looks=list(term.looks), code=term.code, map_color=term.map_color)
            profile["measurements"] = {
                quantity: {"low": value.low, "high": value.high, "stated_for": above.name}
                for above in reversed(self.lineage(term))
                for quantity, value in above.measurements
            }
            facts = self.facts_about(term)
        else:
            profile.update(kind="relation", groups=list(map(local_name, term.groups)))
            facts = [fact for fact in self.facts if fact.relation == term.iri]
        return profile | {"facts": list(map(self.named, facts))}

    def edited(self, entities: Mapping[str, Entity | None], gone: set[Fact], new: set[Fact]) -> KnowledgeGraph:
        """@private A graph that differs in these entities and facts. None removes an entity. The indexes are carried
        over, which for a small edit is far quicker than building them."""
        graph = KnowledgeGraph((), self.relations.values(), (), self.source)
        merged = {**self.entities, **entities}
        graph.entities = {iri: entity for iri in sorted(merged) if (entity := merged[iri])}
        graph.facts = tuple(_patched(self.facts, gone, new))
        graph.entity_names = self.entity_names.copy()
        for iri, entity in entities.items():
            graph.entity_names.remove(iri)
            if entity:
                graph.entity_names.add(entity)
        graph._facts_by_entity = dict(self._facts_by_entity)
        for iri, changed in _by_entity(gone | new).items():
            graph._facts_by_entity[iri] = _patched(
                self._facts_by_entity.get(iri, []), gone.intersection(changed), new.intersection(changed)
            )
        return graph

    def facts_unlike(self, other: KnowledgeGraph) -> set[Fact]:
        """@private The facts that only one of the two has. It is quick if one was `edited` from the other."""
        ours, theirs = self._facts_by_entity, other._facts_by_entity
        unlike = (iri for iri in ours.keys() | theirs.keys() if ours.get(iri) is not theirs.get(iri))
        return {fact for iri in unlike for fact in set(ours.get(iri, ())).symmetric_difference(theirs.get(iri, ()))}

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the facts do. Words don't count, because they are not embedded."""
        return hashlib.sha256(json.dumps(self.facts).encode()).hexdigest()[:32]

    @cached_property
    def _facts_by_entity(self) -> dict[str, list[Fact]]:
        return _by_entity(self.facts)


def _by_entity(facts: Iterable[Fact]) -> dict[str, list[Fact]]:
    index = defaultdict(list)
    for fact in facts:
        for end in {fact.head, fact.tail}:
            index[end].append(fact)
    return index


def _patched(facts: Sequence[Fact], gone: set[Fact], new: set[Fact]) -> list[Fact]:
    """Sorted facts, without those that are gone and with the new ones."""
    patched: list[Fact] = []
    start = 0
    for fact in sorted(gone | new):
        end = bisect_left(facts, fact, start)
        patched += facts[start:end]
        if fact in new:
            patched.append(fact)
        start = end + (fact in gone)
    patched += facts[start:]
    return patched
