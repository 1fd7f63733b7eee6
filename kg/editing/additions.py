"""Adding described entities and facts to a graph, creating the entities that it lacks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...core.errors import InputError
from .. import vocabulary as v
from ..graph import Relation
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
    #: Whether it is no more than a name in a list, whose kind the facts must tell.
    is_bare: bool = False


@dataclass
class Additions:
    relations: list[Description] = field(default_factory=list)
    entities: list[Description] = field(default_factory=list)
    facts: list[tuple[Text, Text, Text]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @contextmanager
    def blaming(self, text: Text) -> Iterator[None]:
        """Collect an error with its place, and go on, so that one run reports them all."""
        try:
            yield
        except InputError as error:
            self.errors.append(f"{text.place}: {error}")
            if len(self.errors) > _MOST_ERRORS:
                self.raise_errors()

    def raise_errors(self) -> None:
        if self.errors:
            more = ["and more"] * (len(self.errors) > _MOST_ERRORS)
            raise InputError("\n  ".join(["Nothing was imported:", *self.errors[:_MOST_ERRORS], *more]))


def add_relations(editor: GraphEditor, additions: Additions) -> None:
    for item in additions.relations:
        with additions.blaming(item.name):
            if not (item.is_bare and editor.relations.find(item.name.value)):
                group = name_key(item.kind.value) if item.kind else None
                editor.define_relation(item.name.value, group, synonyms=item.synonyms, definition=item.definition)


def add_entities_and_facts(editor: GraphEditor, additions: Additions) -> None:
    facts = []
    for head, relation, tail in additions.facts:
        with additions.blaming(relation):
            facts.append((head, editor.relations.get(relation.value), tail))
    kinds = infer_kinds((name_key(head.value), relation, name_key(tail.value)) for head, relation, tail in facts)

    def ensure(name: Text, kind: v.Kind) -> None:
        if not editor.entities.find(name.value):
            editor.define(name.value, kind)

    for item in additions.entities:
        with additions.blaming(item.kind or item.name):
            given = _kind(item.kind.value) if item.kind else None
            inferred = kinds.get(name_key(item.name.value), v.Kind.SCENE)
            if item.is_bare:
                ensure(item.name, inferred)
            elif not editor.entities.own(item.name.value):
                kind = given or (inferred if inferred == v.Kind.ATTRIBUTE else v.Kind.SCENE)
                editor.define(item.name.value, kind)
            elif given:
                editor.define(item.name.value, given)
    definitions: dict[str, str] = {}
    parents: dict[str, list[str]] = defaultdict(list)  # an entity may have a row for each
    for item in additions.entities:
        with additions.blaming(item.name):
            if (
                item.definition
                and definitions.setdefault(name_key(item.name.value), item.definition) != item.definition
            ):
                raise InputError(f"'{item.name.value}' has another definition further up. Keep one.")
            if not item.is_bare and (entity := editor.entities.own(item.name.value)):
                for parent in item.broader:
                    ensure(parent, entity.kind)
                    parents[entity.iri].append(parent.value)
                if item.definition and entity.definition not in (None, " ".join(item.definition.split())):
                    editor.notes.append(f"The graph already had '{entity.name}', and its definition was replaced.")
                editor.define(
                    entity.iri,
                    synonyms=item.synonyms,
                    definition=item.definition,
                    broader=parents.get(entity.iri),
                    label=item.label,
                    hidden_names=item.hidden_names,
                )
    for head, known_relation, tail in facts:
        with additions.blaming(head):
            for end in (head, tail):
                ensure(end, kinds[name_key(end.value)])
            editor.add(head.value, known_relation.iri, tail.value)
        with additions.blaming(tail):
            check_kinds(editor, head.value, known_relation, tail.value)
    additions.raise_errors()


def check_kinds(editor: GraphEditor, head: str, relation: Relation, tail: str) -> None:
    """Validation would refuse such a fact too, but could not name its row."""
    ends = editor.entities.find(head), editor.entities.find(tail)
    if ends[0] and ends[1] and not relation.accepts(ends[0].kind, ends[1].kind):
        raise InputError(
            f"'{relation.name}' can't lead from the {ends[0].kind} '{head}' to the {ends[1].kind} '{tail}'."
        )


def infer_kinds(facts: Iterable[tuple[str, Relation, str]]) -> dict[str, v.Kind]:
    """A data relation's tail is an attribute value. What is inside something, or is only ever the tail of a
    relation such as `near`, is an element. Anything else is a scene category."""
    values, inside, described, names = set(), set(), set(), set()
    for head, relation, tail in facts:
        names |= {head, tail}
        described |= {head, tail} if relation.inner_end == "head" else {head}
        if relation.takes_attribute:
            values.add(tail)
        elif relation.inner_end:
            inside.add(head if relation.inner_end == "head" else tail)
    scenes = described - inside
    return {n: v.Kind.ATTRIBUTE if n in values else v.Kind.SCENE if n in scenes else v.Kind.ELEMENT for n in names}


def _kind(text: str) -> v.Kind:
    for kind, iri in v.KIND_CLASSES.items():
        if name_key(text) in (kind, name_key(iri.removeprefix(v.ONTOLOGY))):
            return kind
    if name_key(text) == "category":
        return v.Kind.SCENE
    raise InputError(
        f"Unknown kind '{text}'. Use one of: {', '.join(v.Kind)}. If the column groups categories, title it 'broader'."
    )
