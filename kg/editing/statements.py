"""Changing what a document says about one entity or relation."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Generic

import pyoxigraph as ox

from ...core import limits
from ...core.errors import InputError
from .. import vocabulary as v
from ..graph import Entity
from ..names import T, check_definition, name_key
from ..reader import VALUE_PARSERS, ParsedGraph, is_english
from ..turtle.document import Document

LABELS = (v.LABEL, v.PREFERRED_LABEL)


class Statements(Generic[T]):
    """The triples that have the term as their subject. A change keeps the comments of those that it replaces."""

    def __init__(self, document: Document, term: T) -> None:
        self._document = document
        self._term = term
        self._node = ox.NamedNode(term.iri)

    def stated(self, *predicates: str) -> list[Any]:
        return [triple for triple in self._document.about(self._node) if triple.predicate.value in predicates]

    def naming(self, name: str) -> list[ox.Triple]:
        """Those that make this a synonym or a hidden name."""
        return self._with_text(name, v.SYNONYM, v.HIDDEN_NAME)

    def parents(self) -> tuple[str, ...]:
        return tuple(sorted({t.object.value for t in self.stated(v.BROADER) if isinstance(t.object, ox.NamedNode)}))

    def read_again(self) -> T:
        """The term as the document now has it."""
        parsed = ParsedGraph(self.stated(v.TYPE, *v.WORDS, v.LOOK, v.CODE, *VALUE_PARSERS))
        read = parsed.graph.entities.get(self._term.iri)
        if not isinstance(self._term, Entity):
            return replace(self._term, **parsed.words(self._node))
        # Its kind may come from a class of the user's, which these few triples don't explain.
        read = read or Entity(kind=self._term.kind, **parsed.words(self._node), **parsed.values(self._node))
        return replace(read, broader=self.parents())  # type: ignore[return-value]

    def add(self, predicate: str, value: ox.NamedNode | ox.Literal) -> None:
        self._document.add(ox.Triple(self._node, ox.NamedNode(predicate), value))

    def set_one_of(self, predicate: str, chosen: str, choices: Iterable[str]) -> None:
        others = set(choices) - {chosen}
        self._document.remove(triple for triple in self.stated(predicate) if triple.object.value in others)
        self.add(predicate, ox.NamedNode(chosen))

    def set_parents(self, iris: set[str]) -> None:
        stated = self.stated(v.BROADER)
        if iris and iris <= {triple.object.value for triple in stated}:
            return  # naming some of its parents again keeps the others
        self._document.remove(triple for triple in stated if triple.object.value not in iris)
        for iri in iris:
            self.add(v.BROADER, ox.NamedNode(iri))

    def set_words(
        self, synonyms: Iterable[str], unwanted: Iterable[str], definition: str | None, label: str | None
    ) -> None:
        for synonym in unwanted:
            if not (stated := self.naming(synonym)):
                raise InputError(f"'{self._term.name}' has no synonym '{synonym}'.")
            self._document.remove(stated)
        for synonym in synonyms:
            self.add(v.SYNONYM, ox.Literal(synonym))
        if label and label != " ".join(self._term.label.split()):
            self.replace_text(LABELS, label)
        if definition is not None and definition.strip() != self._term.definition:
            self.replace_text((v.DEFINITION,), " ".join(check_definition(definition).split()))

    def replace_text(self, predicates: tuple[str, ...], text: str) -> None:
        """Replace the English text, keeping its predicate and tag. Translations stay."""
        old = [t for t in self.stated(*predicates) if isinstance(t.object, ox.Literal) and is_english(t.object)]
        if predicates == LABELS:  # the one that is shown; any others are synonyms
            old = [triple for triple in old if triple.object.value.strip() == self._term.label]
        if old and text:
            new = {t: ox.Triple(t.subject, t.predicate, ox.Literal(text, language=t.object.language)) for t in old}
            self._document.rewrite(lambda triple: new.get(triple, triple), self._node)
        elif text:
            self.add(predicates[0], ox.Literal(text))
        else:
            self._document.remove(old)

    def set_looks(self, looks: Iterable[str], unwanted: Iterable[str]) -> None:
        for look in unwanted:
            if not (stated := self._with_text(look, v.LOOK)):
                raise InputError(f"'{self._term.name}' has no look '{look}'. 'rskg kg show' lists them.")
            self._document.remove(stated)
        for look in looks:
            if look and not self._with_text(look, v.LOOK):
                count = len(self.stated(v.LOOK)) + 1
                limits.check_limit(count, limits.LOOKS_PER_CATEGORY, f"looks of '{self._term.name}'")
                self.add(v.LOOK, ox.Literal(look))

    def set_value(self, predicate: str, text: str) -> None:
        """Make this the predicate's only value. An empty text clears it."""
        old = self.stated(predicate)
        if not text:
            return self._document.remove(old)
        # A vocabulary may give a concept a code in each of several schemes. Naming one again keeps the others.
        if predicate == v.CODE and text == getattr(self._term, "code", None):
            return None
        new = ox.Triple(self._node, ox.NamedNode(predicate), ox.Literal(text))
        new = next((triple for triple in old if _has_value(triple, text)), new)
        self._document.rewrite(lambda triple: new if triple in old else triple, self._node)
        self._document.add(new)

    def remove_measurement(self, quantity: str, text: str | None) -> None:
        name = self._term.name
        if not (stated := self.stated(v.ONTOLOGY + quantity)):
            raise InputError(f"'{name}' has no {quantity} of its own. 'rskg kg show' says what it inherits.")
        if not (unwanted := [triple for triple in stated if text is None or _has_value(triple, text)]):
            raise InputError(f"The {quantity} of '{name}' is {stated[0].object.value}. Give that value, or none.")
        self._document.remove(unwanted)

    def _with_text(self, text: str, *predicates: str) -> list[ox.Triple]:
        key = name_key(text)
        return [triple for triple in self.stated(*predicates) if name_key(triple.object.value) == key]


def _has_value(triple: Any, text: str) -> bool:
    """However the two are written."""
    parse = VALUE_PARSERS.get(triple.predicate.value, str.strip)
    try:
        return bool(triple.object.value == text.strip() or parse(triple.object.value) == parse(text))
    except InputError:
        return False
