"""From the labels and categories that a user gives to the candidates that are scored."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...core import limits
from ...core.errors import InputError, UnknownNameError
from ...core.notes import Note, NoteKind
from ...kg import Entity, Fact, Kind, KnowledgeGraph, Relation
from ...kg.categories import Categories, Category, as_categories
from ...kg.names import as_words, name_key
from .labels import Labels, known_names, split_labels

# Entities that exist for one request only. No graph can hold such an IRI, as it has a space.
_REQUEST_NAMESPACE = "urn:rskg:this request:"


@dataclass(frozen=True)
class Link:
    """A fact as seen from one of its ends, with the other end in words."""

    relation: Relation
    other: str
    is_head: bool
    #: How many of the graph's facts name the other end.
    commonness: int = 1


@dataclass(frozen=True)
class Candidate:
    #: As the user typed it.
    label: str
    iri: str
    #: What to call it in prompts, the most telling name first.
    names: tuple[str, ...]
    definition: str | None = None
    links: tuple[Link, ...] = ()
    #: Whether the request itself gave it synonyms, a definition or facts.
    is_described: bool = False
    #: Whether the request gave it a definition, which replaces what the graph means by its name.
    is_redefined: bool = False


@dataclass
class Candidates:
    items: list[Candidate] = field(default_factory=list)
    #: Entities and facts that the request adds to the graph, for itself alone.
    new_entities: dict[str, Entity] = field(default_factory=dict)
    #: Each fact with the IRI of the category that it was given for.
    new_facts: list[tuple[Fact, str]] = field(default_factory=list)
    #: What the user should know about how the request was understood.
    notes: list[Note] = field(default_factory=list)

    def sharing_an_entity(self) -> list[list[int]]:
        """The positions of candidates that reach one entity, such as 'pond' and 'lake'."""
        counts = Counter(candidate.iri for candidate in self.items)
        shared = [iri for iri, count in counts.items() if count > 1]
        return [[n for n, candidate in enumerate(self.items) if candidate.iri == iri] for iri in shared]


def resolve_candidates(graph: KnowledgeGraph, labels: Labels = None, categories: Categories = None) -> Candidates:
    """The labels plus the categories or, with neither, the graph's scene categories."""
    described = as_categories(categories)
    typed = split_labels(labels, known_names(graph, described))
    if not typed and not described:
        scenes = graph.of_kind(Kind.SCENE)
        if not scenes:
            raise InputError("The graph has no scene categories. Give labels or categories.")
        if len(scenes) > limits.CANDIDATES:
            raise InputError(
                f"The graph has {len(scenes):,} scene categories, and the limit is {limits.CANDIDATES:,} candidates. "
                "Give labels, to name the ones to choose among."
            )
        return Candidates([entity_candidate(graph, entity) for entity in scenes])

    by_key = {name_key(label): Category(name=label) for label in typed}
    for key, count in Counter(name_key(category.name) for category in described).items():
        if count > 1:
            raise InputError(f"Two categories have the name '{key}'. Merge them, or rename one.")
    for category in described:
        key = name_key(category.name)
        by_key[key] = category.model_copy(update={"name": by_key.get(key, category).name})
    limits.check_limit(len(by_key), limits.CANDIDATES, "labels and categories")
    return _Resolver(graph, list(by_key.values())).candidates


def entity_candidate(graph: KnowledgeGraph, entity: Entity) -> Candidate:
    """An entity as the graph describes it."""
    links = []
    for fact in graph.facts_about(entity):
        is_head = fact.head == entity.iri
        other = graph.entities[fact.tail if is_head else fact.head]
        links.append(Link(graph.relations[fact.relation], other.label, is_head, len(graph.facts_about(other))))
    return Candidate(entity.label, entity.iri, (entity.label, *entity.synonyms), entity.definition, tuple(links))


class _Resolver:
    def __init__(self, graph: KnowledgeGraph, categories: Sequence[Category]) -> None:
        self._graph = graph
        self.candidates = Candidates()
        self._items = self.candidates.items
        self._items += [self._candidate(category) for category in categories]
        self._iris = {name_key(candidate.label): candidate.iri for candidate in self._items}
        self._tell_twins_apart(categories)
        for position, category in enumerate(categories):
            self._items[position] = self._with_own_description(self._items[position], category)

    def _candidate(self, category: Category) -> Candidate:
        name = category.name
        entity = self._graph.entity_names.find(name)
        is_described = bool(category.definition or category.facts)
        # Someone who describes 'pond' means their pond, not the lake that has it as a synonym.
        if entity is None or (is_described and not entity.is_called(name)):
            if not is_described and not category.synonyms:
                hint = self._graph.entity_names.did_you_mean(name)
                self._note(f"'{name}' is not in the graph, so it is classified by its own words.{hint}", name)
            return Candidate(name, self._new_entity(name, Kind.SCENE), (as_words(name),))
        if is_described:
            self._note(
                f"'{name}' is in the graph: facts given are added to its own, and a definition replaces its own.", name
            )
        elif not entity.is_called(name) and name != entity.iri:
            self._note(f"'{name}' is a synonym in the graph, and gets the facts of '{entity.label}'.", name)
        known = entity_candidate(self._graph, entity)
        # The graph's spelling of the typed name leads: 'tenniscourt' reads as 'tennis court'.
        names = sorted(known.names, key=lambda spelling: name_key(spelling) != name_key(name))
        return replace(known, label=name, names=tuple(names))

    def _tell_twins_apart(self, categories: Sequence[Category]) -> None:
        for positions in self.candidates.sharing_an_entity():
            for position in positions:
                twin = self._items[position]
                own = next((n for n in twin.names if name_key(n) == name_key(twin.label)), as_words(twin.label))
                self._items[position] = Candidate(twin.label, twin.iri, (own,))
            labels = " and ".join(f"'{categories[position].name}'" for position in positions)
            text = f"{labels} are one entity in the graph, so only their own words tell them apart."
            self._note(text, categories[positions[0]].name)

    def _with_own_description(self, candidate: Candidate, category: Category) -> Candidate:
        own_names = {name_key(name): candidate.iri for name in (category.name, *category.synonyms)}
        links = []
        for head, relation_name, tail in category.facts:
            relation = self._relation(relation_name, category)
            tail_kind = Kind.ATTRIBUTE if relation.takes_attribute else Kind.ELEMENT
            fact = Fact(
                own_names.get(name_key(head)) or self._fact_end(head, Kind.ELEMENT),
                relation.iri,
                own_names.get(name_key(tail)) or self._fact_end(tail, tail_kind),
            )
            ends = [
                self._graph.entities.get(iri) or self.candidates.new_entities[iri] for iri in (fact.head, fact.tail)
            ]
            if not relation.accepts(ends[0].kind, ends[1].kind):
                text = f"'{head} {relation.name} {tail}' puts a relation on the wrong kind of entity."
                self._note(text, category.name, NoteKind.WARNING)
            self.candidates.new_facts.append((fact, candidate.iri))
            if (is_head := fact.head == candidate.iri) != (fact.tail == candidate.iri):
                other = self._graph.entities.get(fact.tail if is_head else fact.head)
                commonness = max(1, len(self._graph.facts_about(other))) if other else 1
                links.append(Link(relation, as_words(tail if is_head else head), is_head, commonness))
        if category.facts and not links:
            raise InputError(
                f"No fact of '{category.name}' ties it to something else. Name it as the head or the tail of one."
            )
        return replace(
            candidate,
            names=tuple(dict.fromkeys([*candidate.names, *map(as_words, category.synonyms)])),
            definition=category.definition or candidate.definition,
            links=tuple(dict.fromkeys([*candidate.links, *links])),
            is_redefined=bool(category.definition),
            is_described=bool(category.synonyms or category.definition or category.facts),
        )

    def _relation(self, name: str, category: Category) -> Relation:
        try:
            return self._graph.relation(name)
        except UnknownNameError as error:
            known = ", ".join(relation.name for relation in list(self._graph.relations.values())[:50])
            raise InputError(
                f"Category '{category.name}': {error} A fact is [head, relation, tail], and the relations are: {known}."
            ) from error

    def _fact_end(self, name: str, kind: Kind) -> str:
        key = name_key(name)
        if key not in self._iris:
            entity = self._graph.entity_names.find(name)
            self._iris[key] = entity.iri if entity else self._new_entity(name, kind)
            if not entity:
                limits.check_limit(len(self.candidates.new_entities), limits.NEW_ENTITIES, "names that the graph lacks")
                hint = self._graph.entity_names.did_you_mean(name)
                self._note(f"'{name}' is not in the graph, and is taken as a new {kind}.{hint}")
        return self._iris[key]

    def _note(self, text: str, label: str | None = None, kind: NoteKind = NoteKind.LABEL) -> None:
        self.candidates.notes.append(Note(text, kind, label))

    def _new_entity(self, name: str, kind: Kind) -> str:
        iri = _REQUEST_NAMESPACE + name_key(name)
        self.candidates.new_entities[iri] = Entity(iri=iri, label=as_words(name), kind=kind)
        return iri
