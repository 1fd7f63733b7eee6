"""Edits to a graph, by name. `saving.edit_graph` validates and writes them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyoxigraph as ox

from ...core import limits
from ...core.errors import InputError
from .. import vocabulary as v
from ..graph import Entity, Relation
from ..names import NameIndex, Term, as_words, check_definition, local_name, mint_iri, name_key
from ..reader import Reading, is_english, node_name
from ..turtle.document import Document
from ..validation.problems import Problem
from .diff import GraphDiff

_SYNONYMS = (v.SYNONYM, v.HIDDEN_NAME)
_MOST_NEAR_MISSES = 2_000
_LABELS = (v.LABEL, v.PREFERRED_LABEL)


class GraphEditor:
    def __init__(self, document: Document, reading: Reading) -> None:
        self.document = document
        self._reading: Reading | None = reading
        #: The graph before any of these edits.
        self.original = reading.graph
        self._broken_at_first = reading.broken_facts
        # Made now, while the reading is current: after a first edit it would take another.
        self.relations = NameIndex(reading.graph.relations.values(), "relation")
        self.notes: list[str] = []
        #: Set once the edits are saved: what changed, and the warnings that are new.
        self.changes: GraphDiff | None = None
        self.warnings: list[Problem] = []

    @cached_property
    def entities(self) -> NameIndex[Entity]:
        return NameIndex(self._current().graph.entities.values(), "entity")

    @cached_property
    def relations(self) -> NameIndex[Relation]:
        return NameIndex(self._current().graph.relations.values(), "relation")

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
    ) -> Entity:
        """Make an entity, by default a scene category, or change the one of this name. An empty
        `definition` or `broader` removes it."""
        if kind not in (None, *v.Kind):
            raise InputError(f"Unknown kind '{kind}'. Use one of: {', '.join(v.Kind)}.")
        parent_names = [broader] if broader and isinstance(broader, str) else broader or ()
        parents = [self.entities.get(parent) for parent in parent_names]
        entity = self.entities.own(name)
        is_attribute = (kind or (entity and entity.kind)) == v.Kind.ATTRIBUTE
        for parent in parents:
            if (parent.kind == v.Kind.ATTRIBUTE) != is_attribute:
                raise InputError(f"'{name}' can't be a kind of the {parent.kind} '{parent.name}'.")
        synonyms, hidden_names = (self._free_names(given, entity, self.entities) for given in (synonyms, hidden_names))
        if entity is None:
            entity = Entity(
                iri=mint_iri(v.ENTITY, _tidy(name)), label=as_words(name), kind=v.Kind(kind or v.Kind.SCENE)
            )
            self.note_created(name, entity.kind)
            self.entities.add(entity)
            self._add(entity, v.LABEL, ox.Literal(entity.label))
            kind = entity.kind
        if kind and not any(t.object.value == v.KIND_CLASSES[v.Kind(kind)] for t in self._stated(entity, v.TYPE)):
            self._drop(t for t in self._stated(entity, v.TYPE) if t.object.value in v.KIND_CLASSES.values())
            self._add(entity, v.TYPE, ox.NamedNode(v.KIND_CLASSES[v.Kind(kind)]))
        if broader is not None:
            self._set_parents(entity, {parent.iri for parent in parents})
        for hidden in hidden_names:
            self._add(entity, v.HIDDEN_NAME, ox.Literal(hidden))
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
        """Make a relation or change the one of this name. Only a `data` relation takes attribute values."""
        if group not in (None, *v.GROUPS):
            raise InputError(f"Unknown relation group '{group}'. Use one of: {', '.join(v.GROUPS)}.")
        relation = self.relations.own(name)
        synonyms = self._free_names(synonyms, relation, self.relations)
        if relation is None or group:
            parent = v.GROUPS[group] if group else v.ROOT_GROUP
            if relation is None:
                relation = Relation(iri=mint_iri(v.RELATION, _tidy(name)), label=as_words(name), groups=(parent,))
                self.relations.add(relation)
                self._add(relation, v.TYPE, ox.NamedNode(v.RELATION_CLASS))
            known = {v.ROOT_GROUP, *v.GROUPS.values()} - {parent}
            self._drop(t for t in self._stated(relation, v.SUB_PROPERTY) if t.object.value in known)
            self._add(relation, v.SUB_PROPERTY, ox.NamedNode(parent))
        self._set_words(relation, self.relations, synonyms, remove_synonyms, definition, None)
        return relation

    def add(self, head: str, relation: str, tail: str) -> None:
        """State a fact. All three names must be defined."""
        self.add_triple(self._fact(head, relation, tail))

    def add_triple(self, triple: ox.Triple) -> None:
        self.document.add(triple)
        self._reading = None

    def remove(self, name: str, relation: str | None = None, tail: str | None = None) -> None:
        """Remove a fact; or, given one name, an entity with all that is said of it, or an unused relation."""
        if relation is not None and tail is not None:
            fact = self._broken_fact(name, relation, tail) or self._fact(name, relation, tail)
            if fact not in self.document.about(fact.subject):
                raise InputError(f"The graph has no fact '{name} {relation} {tail}'. 'rskg kg show' lists the facts.")
            return self._drop([fact])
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
        term, index = self._term(old)
        _refuse_synonym(old, index, "rename")
        if (taken := index.own(new)) and taken.iri != term.iri:
            raise InputError(f"'{new}' is already the name of '{taken.name}'. To join the two, use 'rskg kg merge'.")
        iri = mint_iri(term.iri[: max(map(term.iri.rfind, "#/:")) + 1], _tidy(new))
        if iri != term.iri and self.document.about(ox.NamedNode(iri)):
            raise InputError(f"The file already says something about <{iri}>. Choose another name.")
        self._drop(t for t in self._stated(term, *_SYNONYMS) if name_key(t.object.value) == name_key(new))
        self._replace_text(term, _LABELS, as_words(new))
        # A label that said more than the old name was somebody's work.
        if name_key(term.label) not in (name_key(term.name), name_key(new)):
            self._add(term, v.SYNONYM, ox.Literal(term.label))
        self._redirect(term.iri, iri)

    def merge(self, source: str, target: str) -> None:
        """Give `target` all that is said of `source`, whose names become its synonyms."""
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
        self._drop(t for t in own if t.predicate.value == v.SUB_PROPERTY or t.object.value in v.KIND_CLASSES.values())
        demoted = dict.fromkeys(_LABELS, v.SYNONYM) | (
            {v.DEFINITION: v.NOTE} if self._stated(kept, v.DEFINITION) else {}
        )
        self.document.rewrite(
            lambda t: ox.Triple(t.subject, ox.NamedNode(demoted.get(t.predicate.value, t.predicate.value)), t.object),
            ox.NamedNode(gone.iri),
        )
        self._add(kept, v.SYNONYM, ox.Literal(gone.label))
        if name_key(gone.name) != name_key(gone.label):
            self._add(kept, v.HIDDEN_NAME, ox.Literal(as_words(gone.name)))
        self._redirect(gone.iri, kept.iri)

    def note_created(self, name: str, kind: v.Kind) -> None:
        """Tell the user of a new entity, and of any other that it may be a misspelling of."""
        # The search takes time in proportion to new names times old ones.
        hint = self.entities.did_you_mean(name) if len(self.notes) < _MOST_NEAR_MISSES else ""
        if owners := self.original.entity_names.bearers(name):
            hint = f" Until now that name meant '{local_name(owners[0])}'."
        self.notes.append(f"Created the {kind} '{name}'.{hint}")

    def reindex(self) -> None:
        """Look names up afresh, after a change that did more than add some."""
        self._reading = None
        for index in ("entities", "relations"):
            vars(self).pop(index, None)

    def _set_parents(self, entity: Entity, iris: set[str]) -> None:
        stated = self._stated(entity, v.BROADER)
        if iris and iris <= {triple.object.value for triple in stated}:
            return  # naming one of its parents again is no reason to lose the others
        self._drop(triple for triple in stated if triple.object.value not in iris)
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
            stated = [t for t in self._stated(term, *_SYNONYMS) if name_key(t.object.value) == name_key(synonym)]
            if not stated:
                raise InputError(f"'{term.name}' has no synonym '{synonym}'.")
            self._drop(stated)
        for synonym in synonyms:
            self._add(term, v.SYNONYM, ox.Literal(synonym))
        if label and label != term.label:
            self._replace_text(term, _LABELS, _tidy(label))
        if definition is not None and definition.strip() != term.definition:
            check_definition(definition)
            self._replace_text(term, (v.DEFINITION,), " ".join(definition.split()))
        self._refresh(term, index)

    def _refresh(self, term: Term, index: NameIndex[Any]) -> None:
        """Bring one term's entry up to date. Reading the whole graph again would make imports quadratic."""
        reading = Reading(self._stated(term, v.TYPE, *v.WORDS), "")
        entity = reading.graph.entities.get(term.iri)
        changed: dict[str, Any] = reading.words(ox.NamedNode(term.iri)) | ({"kind": entity.kind} if entity else {})
        index.add(replace(term, **changed))

    def _replace_text(self, term: Term, predicates: tuple[str, ...], text: str) -> None:
        """Replace the English text, keeping its predicate, tag and comments. Translations stay."""
        old = [t for t in self._stated(term, *predicates) if isinstance(t.object, ox.Literal) and is_english(t.object)]
        if predicates == _LABELS:  # the one that is shown; any others are synonyms
            old = [triple for triple in old if triple.object.value.strip() == term.label]
        if old and text:
            new = {t: ox.Triple(t.subject, t.predicate, ox.Literal(text, language=t.object.language)) for t in old}
            self.document.rewrite(lambda triple: new.get(triple, triple), old[0].subject)
            self._reading = None
        elif text:
            self._add(term, predicates[0], ox.Literal(text))
        else:
            self._drop(old)

    def _redirect(self, old: str, new: str) -> None:
        def moved(node: Any) -> Any:
            if isinstance(node, ox.Triple):
                return ox.Triple(*map(moved, node))
            return ox.NamedNode(new) if isinstance(node, ox.NamedNode) and node.value == old else node

        self.document.rewrite(moved)
        self.reindex()

    def _current(self) -> Reading:
        self._reading = self._reading or Reading(self.document.triples(), "")
        return self._reading

    def _term(self, name: str) -> tuple[Term, NameIndex[Any]]:
        is_relation = not self.entities.find(name) and self.relations.find(name)
        index: NameIndex[Any] = self.relations if is_relation else self.entities
        return index.get(name), index

    def _fact(self, head: str, relation: str, tail: str) -> ox.Triple:
        terms = self.entities.get(head), self.relations.get(relation), self.entities.get(tail)
        subject, predicate, value = (ox.NamedNode(term.iri) for term in terms)
        return ox.Triple(subject, predicate, value)

    def _free_names(self, names: Iterable[str], term: Term | None, index: NameIndex[Any]) -> list[str]:
        """The names that the term lacks. Raises, before anything has changed, if another term has one."""
        free: dict[str, str] = {}
        for name in map(_tidy, [names] if isinstance(names, str) else names):
            if not (bearers := index.bearers(name)):
                free.setdefault(name_key(name), name)
            elif not term or term.iri not in bearers:
                raise InputError(
                    f"'{name}' already means '{local_name(bearers[0])}'. Choose another synonym, "
                    "or first drop it there with --remove-synonym."
                )
        return list(free.values())

    def _broken_fact(self, *names: str) -> ox.Triple | None:
        """A fact that was mistyped in the file, so that its names are in no index."""
        keys = list(map(name_key, names))
        stated = (fact for fact in self._broken_at_first if fact in self.document.about(fact.subject))
        return next((fact for fact in stated if [name_key(node_name(n)) for n in fact] == keys), None)

    def _undefined_iri(self, name: str) -> str | None:
        if self.entities.bearers(name) or self.relations.bearers(name):
            return None
        nodes = (node for fact in self._current().broken_facts for node in fact if isinstance(node, ox.NamedNode))
        return next((node.value for node in nodes if name_key(node_name(node)) == name_key(name)), None)

    def _stated(self, term: Term, *predicates: str) -> list[Any]:
        return [t for t in self.document.about(ox.NamedNode(term.iri)) if t.predicate.value in predicates]

    def _add(self, term: Term, predicate: str, value: ox.NamedNode | ox.Literal) -> None:
        self.add_triple(ox.Triple(ox.NamedNode(term.iri), ox.NamedNode(predicate), value))

    def _drop(self, triples: Iterable[ox.Triple]) -> None:
        unwanted = set(triples)
        for subject in {triple.subject for triple in unwanted}:
            self.document.rewrite(lambda triple: None if triple in unwanted else triple, subject)
            self._reading = None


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
