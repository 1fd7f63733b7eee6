"""Adding described entities and facts to a graph, creating the entities that it lacks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...core.errors import InputError
from ...core.notes import Note, NoteKind
from .. import vocabulary as v
from ..categories import Category
from ..graph import Entity, Relation
from ..measurements import Range, parse_range
from ..names import name_key
from .editor import GraphEditor

_MOST_ERRORS = 20


@dataclass(frozen=True)
class Text:
    """A name, and where it was read, for messages."""

    value: str
    place: object = ""


@dataclass(frozen=True)
class Description:
    name: Text
    #: An entity's kind or a relation's group.
    kind: Text | None = None
    label: str | None = None
    synonyms: Sequence[str] = ()
    definition: str | None = None
    broader: Sequence[Text] = ()
    hidden_names: Sequence[str] = ()
    looks: Sequence[str] = ()
    code: str | None = None
    map_color: str | None = None


@dataclass
class Additions:
    entities: list[Description] = field(default_factory=list)
    #: Measurements are among them, such as 'forest', 'ndvi' and '0.6 to 0.9'.
    facts: list[tuple[Text, Text, Text]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @contextmanager
    def errors_at(self, text: Text) -> Iterator[None]:
        """Record an error with the place of `text`, and continue, so that one run reports them all."""
        try:
            yield
        except InputError as error:
            self.errors.append(f"{text.place}: {error}")
            if len(self.errors) > _MOST_ERRORS:
                self.raise_errors()

    def raise_errors(self) -> None:
        if self.errors:
            lines = ["Nothing was imported:", *self.errors[:_MOST_ERRORS]]
            if len(self.errors) > _MOST_ERRORS:
                lines.append("and more")
            raise InputError("\n  ".join(lines))


def add_categories(editor: GraphEditor, categories: Iterable[Category], origin: str = "categories") -> None:
    additions = Additions()
    for category in categories:
        place = f"{origin}, category '{category.name}'"
        description = Description(
            Text(category.name, place),
            synonyms=category.synonyms,
            definition=category.definition or None,
            broader=[Text(category.broader, place)] if category.broader else (),
            looks=category.looks,
            code=category.code,
            map_color=category.map_color,
        )
        additions.entities.append(description)
        additions.facts += [(Text(h, place), Text(r, place), Text(t, place)) for h, r, t in category.facts]
    apply_additions(editor, additions)


def apply_additions(editor: GraphEditor, additions: Additions) -> None:
    """Create the entities first, because descriptions and facts may name one that comes further down."""
    facts = []
    measurements = []
    for head, relation_name, tail in additions.facts:
        with additions.errors_at(relation_name):
            if editor.quantity(relation_name.value):
                measurements.append((head, relation_name, tail))
            else:
                facts.append((head, editor.relations.get(relation_name.value), tail))
    kinds = infer_kinds((name_key(head.value), relation, name_key(tail.value)) for head, relation, tail in facts)
    for item in additions.entities:
        with additions.errors_at(item.kind or item.name):
            if item.kind:
                editor.define(item.name.value, _kind(item.kind.value))
            elif not editor.entities.own(item.name.value):
                is_attribute = kinds.get(name_key(item.name.value)) == v.Kind.ATTRIBUTE
                editor.define(item.name.value, v.Kind.ATTRIBUTE if is_attribute else v.Kind.SCENE)
    _describe_entities(editor, additions)
    for head, relation, tail in facts:
        with additions.errors_at(head):
            first, second = (_find_or_create(editor, end.value, kinds[name_key(end.value)]) for end in (head, tail))
            editor.add(first.iri, relation.iri, second.iri)
            # Validation would refuse such a fact too, but could not name its row.
            if not relation.accepts(first.kind, second.kind):
                ends = f"from the {first.kind} '{head.value}' to the {second.kind} '{tail.value}'"
                additions.errors.append(f"{tail.place}: '{relation.name}' can't lead {ends}.")
    _measure_entities(editor, additions, measurements)
    additions.raise_errors()


def _measure_entities(editor: GraphEditor, additions: Additions, measurements: list[tuple[Text, Text, Text]]) -> None:
    values: dict[tuple[str, str], Range] = {}
    for head, name, tail in measurements:
        with additions.errors_at(tail):
            quantity = str(editor.quantity(name.value))
            value = parse_range(quantity, tail.value)
            entity = _find_or_create(editor, head.value, v.Kind.SCENE)
            if values.setdefault((entity.iri, quantity), value) != value:
                raise InputError(f"'{head.value}' has another {quantity} further up. Keep one.")
            editor.add(entity.iri, name.value, tail.value)


def _describe_entities(editor: GraphEditor, additions: Additions) -> None:
    definitions: dict[str, str] = {}
    parents: dict[str, list[str]] = defaultdict(list)  # an entity may have a row for each
    for item in additions.entities:
        with additions.errors_at(item.name):
            if not (entity := editor.entities.own(item.name.value)):
                continue  # creating it failed, and that error is recorded
            if item.definition and definitions.setdefault(entity.iri, item.definition) != item.definition:
                raise InputError(f"'{item.name.value}' has another definition further up. Keep one.")
            for parent in item.broader:
                parents[entity.iri].append(_find_or_create(editor, parent.value, entity.kind).iri)
            if item.definition and entity.definition not in (None, " ".join(item.definition.split())):
                message = f"The graph already had '{entity.name}', and its definition was replaced."
                editor.notes.append(Note(message, NoteKind.EDIT))
            editor.define(
                entity.iri,
                synonyms=item.synonyms,
                definition=item.definition,
                broader=parents.get(entity.iri),
                label=item.label,
                hidden_names=item.hidden_names,
                looks=item.looks,
                code=item.code or None,
                map_color=item.map_color or None,
            )


def _find_or_create(editor: GraphEditor, name: str, kind: v.Kind) -> Entity:
    return editor.entities.find(name) or editor.define(name, kind)


def infer_kinds(facts: Iterable[tuple[str, Relation, str]]) -> dict[str, v.Kind]:
    """A data relation's tail is an attribute value. What is inside something, or is only ever the tail of a
    relation such as `near`, is an element. Anything else is a scene category."""
    kinds: dict[str, v.Kind] = {}
    inside = set()
    values = set()
    for head, relation, tail in facts:
        kinds[head] = v.Kind.SCENE
        if relation.inner_end == "head":
            kinds[tail] = v.Kind.SCENE
        kinds.setdefault(tail, v.Kind.ELEMENT)
        if relation.takes_attribute:
            values.add(tail)
        elif relation.inner_end:
            inside.add(head if relation.inner_end == "head" else tail)
    return kinds | dict.fromkeys(inside, v.Kind.ELEMENT) | dict.fromkeys(values, v.Kind.ATTRIBUTE)


def _kind(text: str) -> v.Kind:
    for kind, iri in v.KIND_CLASSES.items():
        if name_key(text) in (kind, name_key(iri.removeprefix(v.ONTOLOGY))):
            return kind
    if name_key(text) == "category":
        return v.Kind.SCENE
    raise InputError(
        f"Unknown kind '{text}'. Use one of: {', '.join(v.Kind)}. If the column groups categories, title it 'broader'."
    )
