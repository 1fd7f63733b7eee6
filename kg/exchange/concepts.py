"""The concepts of a SKOS vocabulary, or the classes of an OWL ontology, with their words, codes and parents."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyoxigraph as ox

from ...core import limits
from ...core.errors import InputError
from .. import vocabulary as v
from ..colours import parse_colour
from ..measurements import PROPERTIES
from ..names import as_words, local_name, name_key
from ..reader import ParsedGraph, is_english
from . import obo

_XL = "http://www.w3.org/2008/05/skos-xl#"
_XKOS = "http://rdf-vocabulary.ddialliance.org/xkos#"
_THESAURUS = "http://purl.org/iso25964/skos-thes#"
_DC = ("http://purl.org/dc/terms/", "http://purl.org/dc/elements/1.1/")
_CONCEPT_TYPES = {v.SKOS + "Concept", v.OWL + "Class", v.RDFS + "Class"}
_CONTAINER_TYPES = {v.SKOS + name for name in ("ConceptScheme", "Collection", "OrderedCollection")}
_UP: tuple[str, ...] = (v.BROADER, v.SUB_CLASS, v.SKOS + "broaderTransitive", _XKOS + "specializes", _XKOS + "isPartOf")
_UP += (_THESAURUS + "broaderGeneric", _THESAURUS + "broaderPartitive")
_DOWN: tuple[str, ...] = (v.SKOS + "narrower", v.SKOS + "narrowerTransitive", _XKOS + "generalizes", _XKOS + "hasPart")
_DOWN += (_THESAURUS + "narrowerGeneric", _THESAURUS + "narrowerPartitive")
_LABELS = (v.PREFERRED_LABEL, _XL + "prefLabel", v.LABEL, *(dc + "title" for dc in _DC))
_SYNONYMS = (v.SYNONYM, _XL + "altLabel", obo.OBO_IN_OWL + "hasExactSynonym", obo.OBO + "IAO_0000118")
# These find a concept, but would mislead in a prompt. A broad synonym names more than the concept, so it is not used.
_HIDDEN = (v.HIDDEN_NAME, _XL + "hiddenLabel", *(f"{obo.OBO_IN_OWL}has{s}Synonym" for s in ("Related", "Narrow", "")))
_DEFINITIONS = (v.DEFINITION, obo.DEFINITION, _XKOS + "coreContentNote", *(dc + "description" for dc in _DC))
_DEFINITIONS += (v.SKOS + "scopeNote",)
_CODES = (v.CODE, obo.OBO_IN_OWL + "id", *(dc + "identifier" for dc in _DC))
_STATUSES = ("http://www.w3.org/ns/adms#status", "http://www.w3.org/2003/06/sw-vocab-status/ns#term_status")
#: The languages of vocabularies, whose own classes are never concepts.
_BUILT_IN = ("http://www.w3.org/", "http://xmlns.com/foaf/", v.ONTOLOGY, obo.OBO_IN_OWL, _XKOS, _THESAURUS, *_DC)


@dataclass
class Concept:
    iri: str
    name: str
    synonyms: list[str]
    hidden_names: list[str]
    definition: str | None
    code: str | None
    map_color: str | None
    looks: list[str]
    #: From a quantity to its range, as written.
    measurements: dict[str, str]
    #: The IRIs of the nearest concepts above it.
    parents: list[str]


def is_rskg_graph(parsed: ParsedGraph) -> bool:
    """Such a file says itself which of its terms are categories."""
    return bool(parsed.graph.entities)


class Vocabulary:
    """`concepts` are in the file's order, and no two have the same name."""

    def __init__(self, parsed: ParsedGraph) -> None:
        self._parsed = parsed
        self._above: dict[Any, list[Any]] = defaultdict(list)
        for narrow, broad in self._links():
            if isinstance(narrow, ox.NamedNode) and isinstance(broad, ox.NamedNode) and narrow != broad:
                self._above[narrow].append(broad)
        found = list(self._terms())
        terms = [node for node in found if self._has_name(node)]
        #: How many were left out for want of a name. They are usually another file's, and only mentioned here.
        self.unnamed = len(found) - len(terms)
        self._current = dict.fromkeys(node for node in terms if not self._is_deprecated(node))
        #: How many terms were left out as deprecated.
        self.deprecated = len(terms) - len(self._current)
        self._ancestors: dict[Any, set[Any]] = {}
        self.concepts = [self._concept(node) for node in self._current]
        self._tell_namesakes_apart()

    def _links(self) -> Iterator[tuple[Any, Any]]:
        """Each narrower term with a broader one."""
        for node, stated in self._parsed.index.items():
            for predicate, values in stated.items():
                meanings = {predicate, *self._parsed.ancestors(ox.NamedNode(predicate), v.SUB_PROPERTY)}
                if not meanings.isdisjoint(_UP):
                    yield from ((node, broad) for broad in values)
                elif not meanings.isdisjoint(_DOWN):
                    yield from ((narrow, node) for narrow in values)
                # 'A peat bog is a wetland that has peat' makes it a kind of wetland.
                if predicate in (v.SUB_CLASS, v.OWL + "equivalentClass"):
                    lists = (head for value in values for head in self._parsed.objects(value, v.OWL + "intersectionOf"))
                    yield from ((node, broad) for head in lists for broad in self._members(head))

    def _members(self, head: Any) -> Iterator[Any]:
        seen = set()
        while head is not None and head not in seen:
            seen.add(head)
            yield from self._parsed.objects(head, v.RDF + "first")
            head = next(iter(self._parsed.objects(head, v.RDF + "rest")), None)

    def _terms(self) -> Iterator[ox.NamedNode]:
        parsed = self._parsed
        linked = {*self._above, *(broad for above in self._above.values() for broad in above)}
        linked.update(top for node in parsed.index for top in parsed.objects(node, v.SKOS + "hasTopConcept"))
        for node in dict.fromkeys([*parsed.index, *sorted(linked, key=str)]):
            if not isinstance(node, ox.NamedNode) or node.value.startswith(_BUILT_IN):
                continue
            stated = parsed.index.get(node, {})
            classes = parsed.classes(node)
            is_term = node in linked or classes & _CONCEPT_TYPES or v.SKOS + "topConceptOf" in stated
            is_term = is_term or (v.SKOS + "inScheme" in stated and not classes)
            # A class of concepts or of entities is part of the file's schema.
            is_schema = any(iri.startswith((v.SKOS, v.ONTOLOGY + "Rel")) for iri in parsed.ancestors(node, v.SUB_CLASS))
            if is_term and not is_schema and not classes & _CONTAINER_TYPES:
                yield node

    def _has_name(self, node: ox.NamedNode) -> bool:
        is_number = re.fullmatch(r"[A-Za-z]*[\d_.-]*\d", local_name(node.value))
        return bool((self._texts(node, _LABELS) or not is_number) and self._name(node))

    def _is_deprecated(self, node: ox.NamedNode) -> bool:
        objects = self._parsed.objects
        statuses = (local_name(status.value) for p in _STATUSES for status in objects(node, p))
        return (
            any(flag.value.lower() in ("true", "1") for flag in objects(node, obo.DEPRECATED))
            or any(status.lower() in ("deprecated", "retired", "superseded", "invalid") for status in statuses)
            or v.OWL + "DeprecatedClass" in self._parsed.classes(node)
            or ox.NamedNode(obo.OBO_IN_OWL + "ObsoleteClass") in self._above.get(node, ())
            or (node.value.startswith(obo.OBO) and self._name(node).startswith("obsolete "))
        )

    def _concept(self, node: ox.NamedNode) -> Concept:
        name = self._name(node)
        names = self._texts(node, (*_LABELS, *_SYNONYMS))
        definitions = self._texts(node, _DEFINITIONS)
        if not definitions and not node.value.startswith(obo.OBO):  # OBO's comments are notes for its editors
            definitions = self._texts(node, [v.RDFS + "comment"])
        hidden = [text for text in names if not is_english(text)] + self._texts(node, _HIDDEN)
        return Concept(
            node.value,
            name,
            synonyms=_names((text for text in names if is_english(text)), name),
            hidden_names=_names(hidden, name),
            definition=_shortened(definitions[0].value, limits.DEFINITION_CHARACTERS) if definitions else None,
            code=self._code(node),
            map_color=self._colour(node),
            looks=[text.value for text in self._texts(node, [v.LOOK])],
            measurements={key: text.value for p, key in PROPERTIES.items() for text in self._texts(node, [p])},
            parents=[parent.value for parent in self._parents(node)],
        )

    def _name(self, node: ox.NamedNode) -> str:
        texts = [*(text.value for text in self._texts(node, _LABELS)), as_words(local_name(node.value))]
        # Room is left to tell it from another of the same name.
        return next((_shortened(text, limits.NAME_CHARACTERS - 50) for text in texts if _is_name(text)), "")

    def _code(self, node: ox.NamedNode) -> str | None:
        codes = [text.value.strip() for text in self._texts(node, _CODES)]
        if match := re.fullmatch(rf"{re.escape(obo.OBO)}([A-Za-z]+)_(\d+)", node.value):
            codes.append(f"{match[1]}:{match[2]}")
        return next((code for code in codes if _is_name(code) and len(code) <= 40), None)

    def _colour(self, node: ox.NamedNode) -> str | None:
        """Vocabularies have no common property for it."""
        properties = (p for p in self._parsed.index.get(node, ()) if re.search(r"(?i)(colou?r|rgb|hex)(code)?$", p))
        for text in self._texts(node, sorted(properties, key=lambda p: p != v.MAP_COLOR)):
            with suppress(InputError):
                return parse_colour(text.value)
        return None

    def _texts(self, node: Any, predicates: Iterable[str]) -> list[ox.Literal]:
        """English first. A label or a note may be a node that holds the text."""
        texts = []
        for predicate in predicates:
            for value in sorted(self._parsed.objects(node, predicate), key=str):
                holders = (_XL + "literalForm", v.RDF + "value", _XKOS + "plainText")
                inner = [text for holder in holders for text in self._parsed.objects(value, holder)]
                texts += [text for text in (value, *inner) if isinstance(text, ox.Literal) and text.value.strip()]
        return sorted(texts, key=lambda text: not is_english(text))

    def _parents(self, node: ox.NamedNode) -> list[ox.NamedNode]:
        """A transitive property names every ancestor, so those that another one leads to are dropped."""
        above = {ancestor for ancestor in self._reach(node, past_concepts=False) if ancestor in self._current}
        if len(above) > 1:
            for parent in sorted(above, key=str):
                if parent in above:
                    if parent not in self._ancestors:
                        self._ancestors[parent] = self._reach(parent, past_concepts=True)
                    above -= self._ancestors[parent]
        return sorted(above, key=str)

    def _reach(self, node: ox.NamedNode, past_concepts: bool) -> set[Any]:
        seen = {node}
        for current in (queue := [node]):
            if current is node or past_concepts or current not in self._current:
                new = set(self._above.get(current, ())) - seen
                seen |= new
                queue += new
        return seen - {node}

    def _tell_namesakes_apart(self) -> None:
        """The narrowest of them keeps the name, since it is the one that is mapped."""
        namesakes = defaultdict(list)
        for concept in self.concepts:
            namesakes[name_key(concept.name)].append(concept)
        for group in [group for group in namesakes.values() if len(group) > 1]:
            group.sort(key=lambda concept: (-len(self._reach(ox.NamedNode(concept.iri), True)), concept.iri))
            for number, concept in enumerate(group[1:], start=2):
                name = f"{concept.name} ({concept.code or number})"
                concept.name = f"{concept.name} ({concept.code}, {number})" if name_key(name) in namesakes else name
                namesakes[name_key(concept.name)] = [concept]


def _is_name(text: str) -> bool:
    return any(map(str.isalnum, text))


def _names(texts: Iterable[ox.Literal], own: str) -> list[str]:
    names = {name_key(name): name for text in texts if _is_name(name := _shortened(text.value, 1_000))}
    return [name for key, name in names.items() if key != name_key(own) and len(name) <= limits.NAME_CHARACTERS]


def _shortened(text: str, length: int) -> str:
    """On one line, and cut at the end of a word."""
    text = " ".join(re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text).split())
    return text if len(text) <= length else text[:length].rsplit(" ", 1)[0]
