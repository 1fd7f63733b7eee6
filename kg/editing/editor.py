"""Edits to a graph, by name. `saving.edit_graph` validates and writes them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyoxigraph as ox

from ...core import limits
from ...core.errors import InputError
from ...core.notes import Note, NoteKind
from .. import vocabulary as v
from ..colours import parse_colour
from ..graph import Entity, Relation
from ..measurements import measured_by, parse_range
from ..names import NameIndex, T, Term, as_words, check_definition, local_name, mint_iri, name_key
from ..reader import ParsedGraph, node_name
from ..turtle.document import Document
from ..validation.problems import Problem
from .diff import GraphDiff
from .merging import merge_statements, merged_term, redirect
from .statements import LABELS, Statements

_MOST_NEAR_MISSES = 2_000


@dataclass(eq=False, repr=False)
class GraphEditor:
    """Edits a graph by name. `edit_graph` gives one, and sets `changes` and `warnings` when it saves."""

    #: @private
    document: Document
    #: @private The triples and the graph before any of these edits.
    before: ParsedGraph

    def __post_init__(self) -> None:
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
        code_text = None if code is None else str(code) and _tidy(str(code))
        map_color = map_color and parse_colour(map_color)
        is_new = entity is None
        if entity is None:
            entity = Entity(iri=mint_iri(v.ENTITY, _tidy(name)), label=as_words(name), kind=kind)
            self.note_created(name, kind)
            self.entities.add(entity)
        own = self._about(entity)
        if is_new:
            own.add(v.LABEL, ox.Literal(entity.label))
        if is_new or new_kind:
            own.set_one_of(v.TYPE, v.KIND_CLASSES[kind], v.KIND_CLASSES.values())
        if broader is not None:
            own.set_parents({parent.iri for parent in parents})
        for hidden in hidden_names:
            own.add(v.HIDDEN_NAME, ox.Literal(hidden))
        own.set_looks(looks, _as_list(remove_looks))
        for predicate, text in ((v.CODE, code_text), (v.MAP_COLOR, map_color)):
            if text is not None:
                own.set_value(predicate, text)
        own.set_words(synonyms, _as_list(remove_synonyms), definition, _tidy(label) if label else None)
        self.entities.add(own.read_again())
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
                self._about(relation).add(v.TYPE, ox.NamedNode(v.RELATION_CLASS))
            self._about(relation).set_one_of(v.SUB_PROPERTY, parent, [v.ROOT_GROUP, *v.GROUPS.values()])
        own = self._about(relation)
        own.set_words(synonyms, _as_list(remove_synonyms), definition, None)
        self.relations.add(own.read_again())
        return relation

    def add(self, head: str, relation: str, tail: str | float) -> None:
        """State a fact or a measurement. A measurement replaces the entity's earlier one.

        Args:
            head, relation, tail: Names that the graph defines. With `size`, `ndvi`, `nir` or `swir`, the tail is a
                number or a range, such as `0.6 to 0.9`.
        """
        if quantity := self.quantity(relation):
            entity = self.entities.get(head)
            if entity.kind == v.Kind.ATTRIBUTE:
                raise InputError(f"'{entity.name}' is an attribute value, so it can't have a {quantity}.")
            own = self._about(entity)
            own.set_value(v.ONTOLOGY + quantity, str(parse_range(quantity, str(tail))))
            return self.entities.add(own.read_again())
        self.document.add(self._fact(head, relation, str(tail)))

    def remove(self, name: str, relation: str | None = None, tail: str | float | None = None) -> None:
        """Remove a fact, a measurement, an entity with all its statements, or an unused relation.

        Args:
            name: The entity or the relation, or the head of the fact.
            relation, tail: The rest of the fact. A measurement needs no tail.
        """
        tail = None if tail is None else str(tail)
        broken = self._broken_fact(name, relation, tail) if relation and tail else None
        if relation and not broken and (quantity := self.quantity(relation)):
            own = self._about(self.entities.get(name))
            own.remove_measurement(quantity, tail)
            return self.entities.add(own.read_again())
        if relation is not None and tail is not None:
            fact = broken or self._fact(name, relation, tail)
            if fact not in self.document:
                raise InputError(f"The graph has no fact '{name} {relation} {tail}'. 'rskg kg show' lists the facts.")
            return self.document.remove([fact])
        if relation is not None or tail is not None:
            raise InputError("Give one name to remove an entity, or a head, a relation and a tail to remove a fact.")
        term, index = self._term(name)
        _refuse_synonym(name, index, "remove")
        node = ox.NamedNode(term.iri)
        mentions = self.document.mentioning(node)
        if uses := sum(triple.predicate == node for triple in mentions):
            raise InputError(f"{uses} fact(s) use '{term.name}'. Remove them first, or merge it into another relation.")
        if any(t.object == node and t.predicate.value == v.RDF + "first" for t in mentions):
            raise InputError(f"'{term.name}' is in an RDF list. Take it out of the list in the file first.")
        self.document.rewrite_mentions(lambda triple: None if node in (triple.subject, triple.object) else triple, node)
        index.remove(term.iri)
        self._index_below(node, mentions)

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
        own = self._about(term)
        self.document.remove(own.naming(new))
        own.replace_text(LABELS, as_words(new))
        # Keep a label that differs from both names as a synonym.
        if name_key(term.label) not in (name_key(term.name), name_key(new)):
            own.add(v.SYNONYM, ox.Literal(term.label))
        mentions = redirect(self.document, term.iri, iri)
        index.remove(term.iri)
        index.add(self._about(replace(term, iri=iri)).read_again())
        self._index_below(ox.NamedNode(term.iri), mentions)

    def merge(self, source: str, target: str) -> None:
        """Join two entities, or two relations.

        Args:
            source: The one to remove. Its names become synonyms of the target.
            target: The one to keep, which gets the statements of both. Where both have a code, a map colour or
                a measurement, its own stays.
        """
        if undefined := self._undefined_iri(source):
            redirect(self.document, undefined, self._term(target)[0].iri)
            return self.reindex()
        gone, index = self._term(source)
        kept = index.get(target)
        if gone.iri == kept.iri:
            raise InputError(f"'{source}' and '{target}' are already the same: '{kept.name}'.")
        _refuse_synonym(source, index, "merge")
        merged = merged_term(gone, kept)
        merge_statements(self.document, gone, kept)
        mentions = redirect(self.document, gone.iri, kept.iri)
        index.remove(gone.iri)
        index.extend(merged, [(2, name) for _, name in gone.ranked_names()])
        self._index_below(ox.NamedNode(gone.iri), mentions)

    def quantity(self, relation: str) -> str | None:
        """@private What a fact with this in place of a relation measures, if it is a measurement."""
        return measured_by(relation, self.relations)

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
        self.entities = parsed.graph.entity_names.copy()
        self.relations = parsed.graph.relation_names.copy()
        #: The nodes of the facts that use an undefined name, by the key of each one's name.
        self._in_broken_facts = {name_key(node_name(node)): node for fact in parsed.broken_facts for node in fact}

    def _index_below(self, node: ox.NamedNode, mentions: Iterable[ox.Triple]) -> None:
        """Update the terms that were directly below a node that is gone. Reading the whole graph again for each edit
        would make many edits quadratic."""
        for triple in mentions:
            if triple.object == node and isinstance(triple.subject, ox.NamedNode):
                if triple.predicate.value == v.SUB_PROPERTY:
                    return self.reindex()
                if triple.predicate.value == v.BROADER and (entity := self.entities.at(triple.subject.value)):
                    self.entities.extend(replace(entity, broader=self._about(entity).parents()), ())

    def _about(self, term: T) -> Statements[T]:
        return Statements(self.document, term)

    def _term(self, name: str) -> tuple[Term, NameIndex[Any]]:
        is_relation = not self.entities.find(name) and self.relations.find(name)
        index: NameIndex[Any] = self.relations if is_relation else self.entities
        return index.get(name), index

    def _fact(self, head: str, relation: str, tail: str) -> ox.Triple:
        terms = self.entities.get(head), self.relations.get(relation), self.entities.get(tail)
        subject, predicate, value = (ox.NamedNode(term.iri) for term in terms)
        return ox.Triple(subject, predicate, value)

    def _broken_fact(self, *names: str) -> ox.Triple | None:
        """The file's fact of these names, if it may be one that uses an undefined name."""
        keys = list(map(name_key, names))
        if self._in_broken_facts.keys().isdisjoint(keys):
            return None
        heads = [self._in_broken_facts.get(keys[0]), *map(ox.NamedNode, self.entities.bearers(names[0]))]
        for triple in (triple for head in heads if head for triple in self.document.about(head)):
            is_fact = triple.predicate.value.startswith(v.RELATION) or self.relations.at(triple.predicate.value)
            if is_fact and [name_key(node_name(node)) for node in triple] == keys:
                return triple
        return None

    def _undefined_iri(self, name: str) -> str | None:
        node = self._in_broken_facts.get(name_key(name))
        is_defined = self.entities.bearers(name) or self.relations.bearers(name)
        return (
            node.value if isinstance(node, ox.NamedNode) and not is_defined and self.document.mentioning(node) else None
        )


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
