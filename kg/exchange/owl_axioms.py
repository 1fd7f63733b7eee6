"""OWL/XML and OWL's functional syntax, as triples. Both write the same axioms as trees.

Declarations, annotations, assertions and named parents are read. Restrictions and the like are counted and left out.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import urljoin
from xml.etree import ElementTree

import pyoxigraph as ox

from .. import vocabulary as v

_XML = "{http://www.w3.org/XML/1998/namespace}"
_TOKEN = re.compile(
    r'#[^\n]*|"(?P<text>(?:[^"\\]|\\.)*+)"(?:@(?P<language>[\w-]+)|\^\^(?P<datatype>[^\s()]+))?'
    r'|(?P<form>\w+)\s*\(|(?P<name><[^<>\s]*>|[^\s()<"=]+)|(?P<end>\))|(?P<stray>[^\s=])',
    re.DOTALL,
)
_DECLARED = {name: v.OWL + name for name in ("Class", "NamedIndividual", "ObjectProperty", "AnnotationProperty")}
_DECLARED |= {"DataProperty": v.OWL + "DatatypeProperty", "Datatype": v.RDFS + "Datatype"}
_ASSERTIONS = ("AnnotationAssertion", "ObjectPropertyAssertion", "DataPropertyAssertion")
_PAIRS = {"SubClassOf": v.SUB_CLASS, "EquivalentClasses": v.OWL + "equivalentClass"}
for _kind in ("Object", "Data", "Annotation"):
    _PAIRS[f"Sub{_kind}PropertyOf"] = v.SUB_PROPERTY
    _PAIRS[f"{_kind}PropertyDomain"] = v.RDFS + "domain"
    _PAIRS[f"{_kind}PropertyRange"] = v.RDFS + "range"


class _Form(NamedTuple):
    """Such as `SubClassOf(a b)`. Each part is a form or an RDF term."""

    name: str
    parts: list[Any]


class Ontology:
    def __init__(self, base: str) -> None:
        self.base = base
        self.prefixes = {name: v.PREFIXES[name] for name in ("owl", "rdf", "rdfs", "xsd")}
        self.triples: list[ox.Triple] = []
        self.skipped = 0

    def node(self, name: str) -> ox.NamedNode | ox.BlankNode:
        if name.startswith("<"):
            iri = name[1:-1]
            return ox.NamedNode(self.base + iri if iri.startswith("#") else urljoin(self.base, iri))
        prefix, _, local = name.partition(":")
        if prefix == "_":
            return ox.BlankNode(local.encode().hex())
        if prefix not in self.prefixes:
            raise ValueError(f"the prefix of '{name}' is not declared")
        return ox.NamedNode(self.prefixes[prefix] + local)

    def literal(self, text: str, language: str | None, datatype: str | None) -> ox.Literal:
        kind = self.node(datatype) if datatype else None
        if language or not isinstance(kind, ox.NamedNode) or kind.value == v.RDF + "PlainLiteral":
            return ox.Literal(text, language=language or None)
        return ox.Literal(text, datatype=kind)

    def add(self, axiom: _Form) -> None:
        parts = [part for part in axiom.parts if not (isinstance(part, _Form) and part.name == "Annotation")]
        count = len(self.triples)
        for subject, predicate, value in _statements(axiom.name, parts):
            is_plain = isinstance(subject, ox.NamedNode | ox.BlankNode) and isinstance(predicate, ox.NamedNode)
            if is_plain and not isinstance(value, _Form):
                self.triples.append(ox.Triple(subject, predicate, value))
        self.skipped += len(self.triples) == count and axiom.name not in ("Annotation", "Import")


def _statements(name: str, parts: list[Any]) -> Iterator[tuple[Any, Any, Any]]:
    match parts:
        case [_Form(kind, [term])] if name == "Declaration" and kind in _DECLARED:
            yield term, ox.NamedNode(v.TYPE), ox.NamedNode(_DECLARED[kind])
        case [kind, member] if name == "ClassAssertion":
            yield member, ox.NamedNode(v.TYPE), kind
        case [predicate, subject, value] if name in _ASSERTIONS:
            yield subject, predicate, value
        case [narrow, _Form("ObjectIntersectionOf", parents)] if name in ("SubClassOf", "EquivalentClasses"):
            yield from ((narrow, ox.NamedNode(v.SUB_CLASS), parent) for parent in parents)
        case [first, second] if name in _PAIRS:
            yield first, ox.NamedNode(_PAIRS[name]), second


def read_functional(text: str, base: str) -> Ontology:
    ontology = Ontology(base)
    unclosed: list[_Form] = []
    for token in _TOKEN.finditer(text):
        if token["form"]:
            unclosed.append(_Form(token["form"], []))
        elif token[0].startswith("#"):
            continue
        elif token["stray"] or not unclosed:
            raise ValueError(f"line {text.count(chr(10), 0, token.start()) + 1} has a stray {token[0][:20]}")
        elif token["end"]:
            form = unclosed.pop()
            if form.name == "Prefix" and len(form.parts) == 2:
                ontology.prefixes[str(form.parts[0]).removesuffix(":")] = ontology.node(str(form.parts[1])).value
            elif len(unclosed) == 1:
                ontology.add(form)
            elif unclosed:
                unclosed[-1].parts.append(form)
        elif name := token["name"]:
            is_term = unclosed[-1].name != "Prefix" and not name.isdigit()
            unclosed[-1].parts.append(ontology.node(name) if is_term else name)
        else:
            value = re.sub(r"\\(.)", r"\1", token["text"])
            unclosed[-1].parts.append(ontology.literal(value, token["language"], token["datatype"]))
    if unclosed:
        raise ValueError(f"'{unclosed[-1].name}(' is never closed")
    return ontology


def read_owl_xml(text: str, base: str) -> Ontology:
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(str(error)) from error
    ontology = Ontology((root.get(f"{_XML}base") or root.get("ontologyIRI") or base).removesuffix("#"))

    def part(element: ElementTree.Element, is_declared: bool = False) -> Any:
        name, content = element.tag.rpartition("}")[2], element.text or ""
        if name == "Literal":
            datatype = element.get("datatypeIRI")
            return ontology.literal(content, element.get(f"{_XML}lang"), datatype and f"<{datatype}>")
        if name == "AnonymousIndividual":
            return ontology.node(f"_:{element.get('nodeID')}")
        full = content.strip() if name == "IRI" else element.get("IRI")
        short = content.strip() if name == "AbbreviatedIRI" else element.get("abbreviatedIRI")
        if full is None and short is None:
            return _Form(name, [part(child, name == "Declaration") for child in element])
        node = ontology.node(short or f"<{full}>")
        return _Form(name, [node]) if is_declared else node

    for element in root:
        if element.tag.rpartition("}")[2] == "Prefix":
            ontology.prefixes[element.get("name", "")] = ontology.node(f"<{element.get('IRI', '')}>").value
        elif isinstance(axiom := part(element), _Form):
            ontology.add(axiom)
    return ontology
