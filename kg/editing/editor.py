"""Edits to a graph, by name. `saving.edit_graph` validates and writes them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyoxigraph as ox

from ...core import limits
from ...core.errors import InputError
from ...core.notes import Note, NoteKind
from .. import vocabulary as v
from ..colours import parse_colour
from ..graph import Entity, Relation
from ..measurements import parse_range, quantity_named
from ..names import NameIndex, Term, as_words, check_definition, local_name, mint_iri, name_key
from ..reader import ParsedGraph, is_english, node_name
from ..turtle.document import Document
from ..validation.problems import Problem
from .diff import GraphDiff

_MOST_NEAR_MISSES = 2_000
_LABELS = (v.LABEL, v.PREFERRED_LABEL)


class GraphEditor:
    """Edits a graph by name. `edit_graph` gives one, and sets `changes` and `warnings` when it saves."""

    def __init__(self, turtle: str, origin: str) -> None:
        self.document = Document(turtle, origin)
        #: The triples and the graph before any of these edits.
        self.before = ParsedGraph(self.document.triples(), origin)
        self.notes: list[Note] = []
        self.changes: GraphDiff | None = None
        self.warnings: list[Problem] = []
        self._index(self.before)

    def define(
        self,
        name: str,
        kind: v.Kind | str | None = None,
        *,
        synonyms: Iterable[str] = (),
        definition: str | None = None,
        broader: str | Sequence[str] | None = None,
        label: str | None = None,
        hidden_names: Iterable[str] = (),
        remove_synonyms: Iterable[str] = (),
        looks: Iterable[str] = (),
        remove_looks: Iterable[str] = (),
        code: str | int | None = None,
        map_color: str | None = None,
    ) -> Entity:
        """Create an entity, or change the one of this name.

        Args:
            name, label: Its name, and the text that is shown for it.
            kind: `scene`, `element` or `attribute`. A new entity is a scene category by default.
            synonyms, remove_synonyms: Other names to add and to drop.
            hidden_names: Names to add that match but are never used in prompts.
            definition, broader: What it looks like, and what it is a kind of. An empty string clears either.
            looks, remove_looks: Other ways that it appears, to add and to drop.
            code, map_color: Its code in a legend, and its colour in a map. An empty string clears either.
        """
        if kind not in (None, *v.Kind):
            raise InputError(f"Unknown kind '{kind}'. Use one of: {', '.join(v.Kind)}.")
        if isinstance(broader, str):
            broader = [broader] if broader else []
        parents = [self.entities.get(parent) for parent in broader or ()]
        entity = self.entities.own(name)
        new_kind = v.Kind(kind) if kind else None
        kind = new_kind or (entity.kind if entity else v.Kind.SCENE)
        for parent in parents:
            if (parent.kind == v.Kind.ATTRIBUTE) != (kind == v.Kind.ATTRIBUTE):
                raise InputError(f"'{name}' can't be a kind of the {parent.kind} '{parent.name}'.")
        synonyms = _new_names(synonyms, entity, self.entities)
        hidden_names = _new_names(hidden_names, entity, self.entities)
        looks = [_one_line(look) for look in _as_list(looks)]
        code = code if code in (None, "") else _tidy(str(code))
        map_color = map_color and parse_colour(map_color)
        if entity is None:
            entity = Entity(iri=mint_iri(v.ENTITY, _tidy(name)), label=as_words(name), kind=kind)
            self.note_created(name, kind)
            self.entities.add(entity)
            self._add(entity, v.LABEL, ox.Literal(entity.label))
            new_kind = kind
        if new_kind:
            self._set_one_of(entity, v.TYPE, v.KIND_CLASSES[new_kind], v.KIND_CLASSES.values())
        if broader is not None:
            self._set_parents(entity, {parent.iri for parent in parents})
        for hidden in hidden_names:
            self._add(entity, v.HIDDEN_NAME, ox.Literal(hidden))
        self._set_looks(entity, looks, _as_list(remove_looks))
        if code is not None:
            self._set_value(entity, v.CODE, str(code), str.strip)
        if map_color is not None:
            self._set_value(entity, v.MAP_COLOR, map_color, parse_colour)
        self._set_words(entity, self.entities, synonyms, remove_synonyms, definition, label)
        return self.entities.get(entity.iri)

    def define_relation(
        self,
        name: str,
        group: str | None = None,
        *,
        synonyms: Iterable[str] = (),
        definition: str | None = None,
        remove_synonyms: Iterable[str] = (),
    ) -> Relation:
        """Create a relation, or change the one of this name.

        Args:
            name, definition: Its name, and what it means.
            group: `data`, whose tails are attribute values, `object`, `position`, `topological`, `fuzzy` or `spatial`.
            synonyms, remove_synonyms: Other names to add and to drop.
        """
        if group not in (None, *v.GROUPS):
            raise InputError(f"Unknown relation group '{group}'. Use one of: {', '.join(v.GROUPS)}.")
        relation = self.relations.own(name)
        synonyms = _new_names(synonyms, relation, self.relations)
        if relation is None or group:
            parent = v.GROUPS[group] if group else v.ROOT_GROUP
            if relation is None:
                relation = Relation(iri=mint_iri(v.RELATION, _tidy(name)), label=as_words(name), groups=(parent,))
                self.relations.add(relation)
                self._add(relation, v.TYPE, ox.NamedNode(v.RELATION_CLASS))
            self._set_one_of(relation, v.SUB_PROPERTY, parent, [v.ROOT_GROUP, *v.GROUPS.values()])
        self._set_words(relation, self.relations, synonyms, remove_synonyms, definition, None)
        return relation

    def add(self, head: str, relation: str, tail: str | float) -> None:
        """State a fact or a measurement. A measurement replaces the entity's earlier one.

        Args:
            head, relation, tail: Names that the graph defines. With `size`, `ndvi`, `nir` or `swir`, the tail is a
                number or a range, such as `0.6 to 0.9`.
        """
        if quantity := self.quantity(relation):
            return self._measure(self.entities.get(head), quantity, str(tail))
        self.document.add(self._fact(head, relation, str(tail)))

    def quantity(self, relation: str) -> str | None:
        """@private What a fact with this in place of a relation measures. The graph's own relations come first."""
        return None if self.relations.bearers(relation) else quantity_named(relation)

    def _measure(self, entity: Entity, quantity: str, text: str) -> None:
        if entity.kind == v.Kind.ATTRIBUTE:
            raise InputError(f"'{entity.name}' is an attribute value, so it can't have a {quantity}.")
        self._set_value(entity, v.ONTOLOGY + quantity, str(parse_range(quantity, text)), partial(parse_range, quantity))

    def _remove_measurement(self, entity: Entity, quantity: str, text: str | None) -> None:
        stated = self._stated(entity, v.ONTOLOGY + quantity)
        if not stated:
            raise InputError(f"'{entity.name}' has no {quantity} of its own. 'rskg kg show' says what it inherits.")
        unwanted = [t for t in stated if text is None or _means(t.object, text, partial(parse_range, quantity))]
        if not unwanted:
            value = stated[0].object.value
            raise InputError(f"The {quantity} of '{entity.name}' is {value}. Give that value, or none.")
        self.document.remove(unwanted)

    def _set_value(self, entity: Entity, predicate: str, text: str, parse: Callable[[str], object]) -> None:
        """Make this the predicate's only value, keeping the statement's comments. An empty text clears it."""
        old = self._stated(entity, predicate)
        if not text:
            return self.document.remove(old)
        new = ox.Triple(ox.NamedNode(entity.iri), ox.NamedNode(predicate), ox.Literal(text))
        new = next((triple for triple in old if _means(triple.object, text, parse)), new)
        self.document.rewrite(lambda triple: new if triple in old else triple, new.subject)
        self.document.add(new)

    def _set_looks(self, entity: Entity, looks: Iterable[str], unwanted: Iterable[str]) -> None:
        def stated(look: str) -> list[ox.Triple]:
            return [t for t in self._stated(entity, v.LOOK) if name_key(t.object.value) == name_key(look)]

        for look in unwanted:
            if not stated(look):
                raise InputError(f"'{entity.name}' has no look '{look}'. 'rskg kg show' lists them.")
            self.document.remove(stated(look))
        for look in looks:
            if look and not stated(look):
                self._add(entity, v.LOOK, ox.Literal(look))
                count = len(self._stated(entity, v.LOOK))
                limits.check_limit(count, limits.LOOKS_PER_CATEGORY, f"looks of '{entity.name}'")

    def remove(self, name: str, relation: str | None = None, tail: str | float | None = None) -> None:
        """Remove a fact, a measurement, an entity with all its statements, or an unused relation.

        Args:
            name: The entity or the relation, or the head of the fact.
            relation, tail: The rest of the fact. A measurement needs no tail.
        """
        tail = None if tail is None else str(tail)
        quantity = self.quantity(relation or "")
        if quantity and not self._broken_fact(name, relation or "", tail or ""):
            return self._remove_measurement(self.entities.get(name), quantity, tail)
        if relation is not None and tail is not None:
            fact = self._broken_fact(name, relation, tail) or self._fact(name, relation, tail)
            if fact not in self.document.about(fact.subject):
                raise InputError(f"The graph has no fact '{name} {relation} {tail}'. 'rskg kg show' lists the facts.")
            return self.document.remove([fact])
        if relation is not None or tail is not None:
            raise InputError("Give one name to remove an entity, or a head, a relation and a tail to remove a fact.")
        term, index = self._term(name)
        _refuse_synonym(name, index, "remove")
        node = ox.NamedNode(term.iri)
        if uses := sum(triple.predicate == node for triple in self.document.triples()):
            raise InputError(f"{uses} fact(s) use '{term.name}'. Remove them first, or merge it into another relation.")
        if any(t.object == node and t.predicate.value == v.RDF + "first" for t in self.document.triples()):
            raise InputError(f"'{term.name}' is in an RDF list. Take it out of the list in the file first.")
        self.document.rewrite(lambda triple: None if node in (triple.subject, triple.object) else triple)
        self.reindex()

    def rename(self, old: str, new: str) -> None:
        """Rename an entity or a relation everywhere.

        Args:
            old, new: Its own name, not a synonym, and the name to give it.
        """
        term, index = self._term(old)
        _refuse_synonym(old, index, "rename")
        if (taken := index.own(new)) and taken.iri != term.iri:
            raise InputError(f"'{new}' is already the name of '{taken.name}'. To join the two, use 'rskg kg merge'.")
        iri = mint_iri(term.iri[: max(map(term.iri.rfind, "#/:")) + 1], _tidy(new))
        if iri != term.iri and self.document.about(ox.NamedNode(iri)):
            raise InputError(f"The file already says something about <{iri}>. Choose another name.")
        self.document.remove(self._synonym_triples(term, new))
        self._replace_text(term, _LABELS, as_words(new))
        # Keep a label that differs from both names as a synonym.
        if name_key(term.label) not in (name_key(term.name), name_key(new)):
            self._add(term, v.SYNONYM, ox.Literal(term.label))
        self._redirect(term.iri, iri)

    def merge(self, source: str, target: str) -> None:
        """Join two entities, or two relations.

        Args:
            source: The one to remove. Its names become synonyms of the target.
            target: The one to keep, which gets the statements of both.
        """
        if undefined := self._undefined_iri(source):
            return self._redirect(undefined, self._term(target)[0].iri)
        gone, index = self._term(source)
        kept = index.get(target)
        if gone.iri == kept.iri:
            raise InputError(f"'{source}' and '{target}' are already the same: '{kept.name}'.")
        _refuse_synonym(source, index, "merge")
        ends = {ox.NamedNode(gone.iri), ox.NamedNode(kept.iri)}
        self.document.rewrite(lambda t: None if {t.subject, t.object} == ends else t)
        own = self._stated(gone, v.TYPE, v.SUB_PROPERTY)
        self.document.remove(
            t for t in own if t.predicate.value == v.SUB_PROPERTY or t.object.value in v.KIND_CLASSES.values()
        )
        demoted = dict.fromkeys(_LABELS, v.SYNONYM)
        if self._stated(kept, v.DEFINITION):
            demoted[v.DEFINITION] = v.NOTE
        self.document.rewrite(
            lambda t: ox.Triple(t.subject, ox.NamedNode(demoted.get(t.predicate.value, t.predicate.value)), t.object),
            ox.NamedNode(gone.iri),
        )
        self._add(kept, v.SYNONYM, ox.Literal(gone.label))
        if name_key(gone.name) != name_key(gone.label):
            self._add(kept, v.HIDDEN_NAME, ox.Literal(as_words(gone.name)))
        self._redirect(gone.iri, kept.iri)

    def note_created(self, name: str, kind: v.Kind) -> None:
        """Note that the entity `name` of this `kind` is new, and suggest names that it may be a misspelling of."""
        # The search takes time in proportion to new names times old ones.
        hint = self.entities.did_you_mean(name) if len(self.notes) < _MOST_NEAR_MISSES else ""
        if owners := self.before.graph.entity_names.bearers(name):
            hint = f" Until now that name meant '{local_name(owners[0])}'."
        self.notes.append(Note(f"Created the {kind} '{name}'.{hint}", NoteKind.EDIT, subject=name))

    def reindex(self) -> None:
        """Rebuild the name indexes, after `document` was changed directly."""
        self._index(ParsedGraph(self.document.triples()))

    def _index(self, parsed: ParsedGraph) -> None:
        self.entities = NameIndex(parsed.graph.entities.values(), "entity")
        self.relations = NameIndex(parsed.graph.relations.values(), "relation")
        self._broken_facts = parsed.broken_facts

    def _set_one_of(self, term: Term, predicate: str, chosen: str, choices: Iterable[str]) -> None:
        others = set(choices) - {chosen}
        self.document.remove(triple for triple in self._stated(term, predicate) if triple.object.value in others)
        self._add(term, predicate, ox.NamedNode(chosen))

    def _set_parents(self, entity: Entity, iris: set[str]) -> None:
        stated = self._stated(entity, v.BROADER)
        if iris and iris <= {triple.object.value for triple in stated}:
            return  # naming some of its parents again keeps the others
        self.document.remove(triple for triple in stated if triple.object.value not in iris)
        for iri in iris:
            self._add(entity, v.BROADER, ox.NamedNode(iri))

    def _set_words(
        self,
        term: Term,
        index: NameIndex[Any],
        synonyms: Iterable[str],
        unwanted: Iterable[str],
        definition: str | None,
        label: str | None,
    ) -> None:
        for synonym in unwanted:
            if not (stated := self._synonym_triples(term, synonym)):
                raise InputError(f"'{term.name}' has no synonym '{synonym}'.")
            self.document.remove(stated)
        for synonym in synonyms:
            self._add(term, v.SYNONYM, ox.Literal(synonym))
        if label and label != term.label:
            self._replace_text(term, _LABELS, _tidy(label))
        if definition is not None and definition.strip() != term.definition:
            check_definition(definition)
            self._replace_text(term, (v.DEFINITION,), " ".join(definition.split()))
        # Update only this term's entry. Reading the whole graph again would make imports quadratic.
        node = ox.NamedNode(term.iri)
        parsed = ParsedGraph(self._stated(term, v.TYPE, *v.WORDS, v.LOOK, v.CODE, v.MAP_COLOR))
        fields = parsed.words(node)
        if isinstance(term, Entity):
            fields |= {"looks": (), "code": None, "map_color": None} | parsed.values(node)
        if entity := parsed.graph.entities.get(term.iri):
            fields["kind"] = entity.kind
        index.add(replace(term, **fields))

    def _replace_text(self, term: Term, predicates: tuple[str, ...], text: str) -> None:
        """Replace the English text, keeping its predicate, tag and comments. Translations stay."""
        old = [t for t in self._stated(term, *predicates) if isinstance(t.object, ox.Literal) and is_english(t.object)]
        if predicates == _LABELS:  # the one that is shown; any others are synonyms
            old = [triple for triple in old if triple.object.value.strip() == term.label]
        if old and text:
            new = {t: ox.Triple(t.subject, t.predicate, ox.Literal(text, language=t.object.language)) for t in old}
            self.document.rewrite(lambda triple: new.get(triple, triple), old[0].subject)
        elif text:
            self._add(term, predicates[0], ox.Literal(text))
        else:
            self.document.remove(old)

    def _redirect(self, old: str, new: str) -> None:
        def moved(node: Any) -> Any:
            if isinstance(node, ox.Triple):
                return ox.Triple(*map(moved, node))
            return ox.NamedNode(new) if isinstance(node, ox.NamedNode) and node.value == old else node

        self.document.rewrite(moved)
        self.reindex()

    def _term(self, name: str) -> tuple[Term, NameIndex[Any]]:
        is_relation = not self.entities.find(name) and self.relations.find(name)
        index: NameIndex[Any] = self.relations if is_relation else self.entities
        return index.get(name), index

    def _fact(self, head: str, relation: str, tail: str) -> ox.Triple:
        terms = self.entities.get(head), self.relations.get(relation), self.entities.get(tail)
        subject, predicate, value = (ox.NamedNode(term.iri) for term in terms)
        return ox.Triple(subject, predicate, value)

    def _broken_fact(self, *names: str) -> ox.Triple | None:
        """The file's fact of these names, if it uses one that is not defined."""
        keys = list(map(name_key, names))
        stated = (fact for fact in self._broken_facts if fact in self.document.about(fact.subject))
        return next((fact for fact in stated if [name_key(node_name(n)) for n in fact] == keys), None)

    def _undefined_iri(self, name: str) -> str | None:
        if self.entities.bearers(name) or self.relations.bearers(name):
            return None
        nodes = (node for fact in self._broken_facts for node in fact if isinstance(node, ox.NamedNode))
        return next((node.value for node in nodes if name_key(node_name(node)) == name_key(name)), None)

    def _stated(self, term: Term, *predicates: str) -> list[Any]:
        return [t for t in self.document.about(ox.NamedNode(term.iri)) if t.predicate.value in predicates]

    def _synonym_triples(self, term: Term, name: str) -> list[ox.Triple]:
        return [t for t in self._stated(term, v.SYNONYM, v.HIDDEN_NAME) if name_key(t.object.value) == name_key(name)]

    def _add(self, term: Term, predicate: str, value: ox.NamedNode | ox.Literal) -> None:
        self.document.add(ox.Triple(ox.NamedNode(term.iri), ox.NamedNode(predicate), value))


def _new_names(names: Iterable[str], term: Term | None, index: NameIndex[Any]) -> list[str]:
    """The names that the term lacks. Raises, before anything has changed, if another term has one."""
    free: dict[str, str] = {}
    for name in map(_tidy, _as_list(names)):
        if not (bearers := index.bearers(name)):
            free.setdefault(name_key(name), name)
        elif not term or term.iri not in bearers:
            raise InputError(
                f"'{name}' already means '{local_name(bearers[0])}'. Choose another synonym, "
                "or first drop it there with --remove-synonym."
            )
    return list(free.values())


def _as_list(texts: Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _one_line(text: str) -> str:
    return " ".join(check_definition(text).split())


def _means(stated: Any, text: str, parse: Callable[[str], object]) -> bool:
    """Whether the two are one value, however they are written."""
    try:
        return bool(stated.value == text.strip() or parse(stated.value) == parse(text))
    except InputError:
        return False


def _refuse_synonym(name: str, index: NameIndex[Any], action: str) -> None:
    if index.own(name) is None:
        raise InputError(
            f"'{name}' is only a synonym of '{index.get(name).name}'. To {action} that, give its own name."
        )


def _tidy(name: str) -> str:
    limits.check_limit(len(name), limits.NAME_CHARACTERS, "characters in a name")
    tidied = " ".join(name.split())
    if not any(map(str.isalnum, tidied)) or any(c < " " or "\ud800" <= c <= "\udfff" for c in tidied):
        raise InputError(f"{name!r} can't be a name: it has no letter or digit, or has control characters.")
    return tidied
