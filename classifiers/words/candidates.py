"""From the labels and categories that a user gives to the candidates that are scored."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from ...core import limits
from ...core.errors import InputError, UnknownNameError
from ...core.notes import Note, NoteKind
from ...kg import Entity, Fact, Kind, KnowledgeGraph, Relation
from ...kg.categories import Categories, Category, as_categories
from ...kg.measurements import Measurements, Range, parse_range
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
    #: Whether the request itself gave it synonyms, a definition, looks or facts.
    is_described: bool = False
    #: Whether the request gave it a definition, which replaces what the graph means by its name.
    is_redefined: bool = False
    #: Other ways that it appears than the one in its definition.
    looks: tuple[str, ...] = ()
    #: Its size and spectral ranges: the request's own, else those that it has or inherits in the graph.
    measurements: Measurements = ()
    code: str | None = None
    map_color: str | None = None
    #: The map colour of the nearest broader category that has one.
    inherited_color: str | None = None
    #: The IRIs of all that it is a kind of, nearest first.
    lineage: tuple[str, ...] = ()


@dataclass
class Candidates:
    items: list[Candidate] = field(default_factory=list)
    #: Entities and facts that the request adds to the graph, for itself alone.
    new_entities: dict[str, Entity] = field(default_factory=dict)
    #: Each fact with the IRI of the category that it was given for.
    new_facts: list[tuple[Fact, str]] = field(default_factory=list)
    #: What the user should know about how the request was understood.
    notes: list[Note] = field(default_factory=list)
    #: Whether the user chose them. If not, they are the graph's scene categories.
    are_named: bool = True
    #: The IRIs of the scene categories that are too small for the imagery.
    left_out: frozenset[str] = frozenset()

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
        return Candidates([entity_candidate(graph, entity) for entity in scenes], are_named=False)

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
    above = graph.lineage(entity)[1:]
    return Candidate(
        entity.label,
        entity.iri,
        (entity.label, *entity.synonyms),
        entity.definition,
        tuple(links),
        looks=entity.looks,
        measurements=tuple(sorted(graph.measurements(entity).items())),
        code=entity.code,
        map_color=entity.map_color,
        inherited_color=next((parent.map_color for parent in above if parent.map_color), None),
        lineage=tuple(parent.iri for parent in above),
    )


def _as_kind_of(candidate: Candidate, parent: Candidate, own: Measurements = ()) -> Candidate:
    """What the parent has comes before what the candidate had inherited, and `own` before both."""
    lineage = dict.fromkeys([parent.iri, *parent.lineage, *candidate.lineage])
    return replace(
        candidate,
        measurements=_merged(candidate.measurements, parent.measurements, own),
        inherited_color=parent.map_color or parent.inherited_color or candidate.inherited_color,
        lineage=tuple(iri for iri in lineage if iri != candidate.iri),
    )


def _merged(*measurements: Measurements) -> Measurements:
    """The last value of each quantity."""
    return tuple(sorted({name: value for stated in measurements for name, value in stated}.items()))


def _plain_facts(graph: KnowledgeGraph, category: Category) -> list[tuple[str, str, str]]:
    return [fact for fact in category.facts if not graph.quantity(fact[1])]


def _stated_measurements(graph: KnowledgeGraph, category: Category) -> Measurements:
    names = set(map(name_key, (category.name, *category.synonyms)))
    stated: dict[str, Range] = {}
    for head, relation, tail in category.facts:
        if quantity := graph.quantity(relation):
            try:
                if name_key(head) not in names:
                    raise InputError(f"The fact '{head} {relation} {tail}' must have this category as its head.")
                value = parse_range(quantity, tail)
                if stated.setdefault(quantity, value) != value:
                    raise InputError(f"It has 2 values for {quantity}. Keep one.")
            except InputError as error:
                raise InputError(f"Category '{category.name}': {error}") from error
    return tuple(sorted(stated.items()))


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
        self._place_under_broader(categories)

    def _candidate(self, category: Category) -> Candidate:
        name = category.name
        entity = self._graph.entity_names.find(name)
        is_described = bool(category.definition or category.looks or _plain_facts(self._graph, category))
        # Someone who describes 'pond' means their pond, which is only a kind of the lake that has that synonym.
        if entity is None or (is_described and not entity.is_called(name)):
            if not is_described and not category.synonyms:
                hint = self._graph.entity_names.did_you_mean(name)
                self._note(f"'{name}' is not in the graph, so it is classified by its own words.{hint}", name)
            new = Candidate(name, self._new_entity(name, Kind.SCENE), (as_words(name),))
            return _as_kind_of(new, entity_candidate(self._graph, entity)) if entity and not category.broader else new
        # A class with a code is a legend's, which is meant to bring its own words.
        if is_described and not category.code:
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
                self._items[position] = Candidate(
                    twin.label,
                    twin.iri,
                    (own,),
                    measurements=twin.measurements,
                    inherited_color=twin.map_color or twin.inherited_color,
                    lineage=twin.lineage,
                )
            labels = " and ".join(f"'{categories[position].name}'" for position in positions)
            text = f"{labels} are one entity in the graph, so only their own words tell them apart."
            self._note(text, categories[positions[0]].name)

    def _with_own_description(self, candidate: Candidate, category: Category) -> Candidate:
        own_names = {name_key(name): candidate.iri for name in (category.name, *category.synonyms)}
        links, facts = [], _plain_facts(self._graph, category)
        for head, relation_name, tail in facts:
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
        if facts and not links:
            raise InputError(
                f"No fact of '{category.name}' ties it to something else. Name it as the head or the tail of one."
            )
        return replace(
            candidate,
            names=tuple(dict.fromkeys([*candidate.names, *map(as_words, category.synonyms)])),
            definition=category.definition or candidate.definition,
            links=tuple(dict.fromkeys([*candidate.links, *links])),
            is_redefined=bool(category.definition),
            is_described=bool(category.synonyms or category.definition or category.looks or facts),
            looks=tuple(dict.fromkeys([*(() if category.definition else candidate.looks), *category.looks])),
            measurements=_merged(candidate.measurements, _stated_measurements(self._graph, category)),
            code=category.code or candidate.code,
            map_color=category.map_color or candidate.map_color,
        )

    def _place_under_broader(self, categories: Sequence[Category]) -> None:
        """A category's `broader` is another of the request's, or else an entity of the graph."""
        positions = {name_key(category.name): n for n, category in enumerate(categories)}
        parents = {n: positions.get(name_key(c.broader), n) for n, c in enumerate(categories) if c.broader}
        try:
            order = list(TopologicalSorter({n: {above} - {n} for n, above in parents.items()}).static_order())
        except CycleError as error:
            names = " and ".join(f"'{categories[n].name}'" for n in error.args[1][:2])
            raise InputError(f"{names} are each a kind of the other. Remove 'broader' from one.") from error
        for position in filter(parents.__contains__, order):
            item, category = self._items[position], categories[position]
            name = category.broader or ""
            if parents[position] != position:
                parent = self._items[parents[position]]
            elif entity := self._graph.entity_names.find(name):
                parent = entity_candidate(self._graph, entity)
            else:
                hint = self._graph.entity_names.did_you_mean(name)
                self._note(
                    f"'{name}' is not in the graph, so '{item.label}' inherits nothing from it.{hint}", item.label
                )
                continue
            in_graph = self._graph.entities.get(item.iri)
            own = _merged(in_graph.measurements if in_graph else (), _stated_measurements(self._graph, category))
            self._items[position] = _as_kind_of(item, parent, own)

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
