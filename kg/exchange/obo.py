"""The terms of an OBO file or of OBO Graphs JSON, as the triples that OBO's own OWL files have."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

import pyoxigraph as ox

from .. import vocabulary as v

OBO = "http://purl.obolibrary.org/obo/"
OBO_IN_OWL = "http://www.geneontology.org/formats/oboInOwl#"
PREFIXES = {"obo": OBO, "oboInOwl": OBO_IN_OWL, "owl": v.OWL}
DEFINITION = OBO + "IAO_0000115"
DEPRECATED = v.OWL + "deprecated"

_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*+)"\s*([A-Z]*)')
#: A term, a property and a value. The value of `rdf:type` and `rdfs:subClassOf` is a term too.
_Statement = tuple[str, str, str]


def read_obo(text: str) -> list[ox.Triple]:
    stanzas = re.split(r"^\[(\w+)\][ \t]*$", text, flags=re.MULTILINE)
    terms = (body for kind, body in zip(stanzas[1::2], stanzas[2::2], strict=True) if kind == "Term")
    return _triples(statement for body in terms for statement in _stanza(body))


def _stanza(body: str) -> Iterator[_Statement]:
    tags = re.findall(r"^(\w+):[ \t]*(\S.*)", body, re.MULTILINE)
    term = next((value.split()[0] for tag, value in tags if tag == "id"), None)
    if term is None:
        raise ValueError("a [Term] has no id")
    yield term, v.TYPE, v.OWL + "Class"
    for tag, value in tags:
        quoted = _QUOTED.match(value)
        plain = re.split(r"\s[!{]", value)[0].strip()
        if tag == "name":
            yield term, v.LABEL, _unescaped(plain)
        elif tag == "def" and quoted:
            yield term, DEFINITION, _unescaped(quoted[1])
        elif tag == "synonym" and quoted:
            yield term, f"{OBO_IN_OWL}has{quoted[2].title() or 'Related'}Synonym", _unescaped(quoted[1])
        elif tag in ("is_a", "intersection_of") and " " not in plain:
            yield term, v.SUB_CLASS, plain
        elif tag == "is_obsolete":
            yield term, DEPRECATED, plain


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: " " if match[1] in "ntW" else match[1], text)


def read_obo_graphs(text: str) -> list[ox.Triple]:
    try:
        return _triples(statement for graph in json.loads(text)["graphs"] for statement in _graph(graph))
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"it doesn't have the form of OBO Graphs JSON ({error})") from error


def _graph(graph: dict[str, Any]) -> Iterator[_Statement]:
    for node in graph.get("nodes", ()):
        if node.get("type") in ("PROPERTY", "INDIVIDUAL"):
            continue
        term, meta = node["id"], node.get("meta") or {}
        yield term, v.TYPE, v.OWL + "Class"
        yield term, v.LABEL, node.get("lbl", "")
        yield term, DEFINITION, meta.get("definition", {}).get("val", "")
        yield term, DEPRECATED, "true" if meta.get("deprecated") else ""
        yield from ((term, OBO_IN_OWL + synonym["pred"], synonym["val"]) for synonym in meta.get("synonyms", ()))
    yield from ((edge["sub"], v.SUB_CLASS, edge["obj"]) for edge in graph.get("edges", ()) if edge["pred"] == "is_a")


def _triples(statements: Iterable[_Statement]) -> list[ox.Triple]:
    def node(term: str) -> ox.NamedNode:
        return ox.NamedNode(term if "://" in term else OBO + quote(term.replace(":", "_")))

    return [
        ox.Triple(node(term), ox.NamedNode(key), node(value) if key in (v.TYPE, v.SUB_CLASS) else ox.Literal(value))
        for term, key, value in statements
        if value
    ]
