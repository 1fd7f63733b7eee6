"""The triples in a graph or ontology file. Protege and ROBOT save any syntax as `.owl`, so the content decides.

Nothing here follows a reference to another file or a URL.
"""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import pyoxigraph as ox

from ...core import limits
from ...core.errors import InputError
from ...core.files import read_text
from ..sources import RDF_FORMATS, rdf_parser
from . import obo, owl_axioms

GRAPH_SUFFIXES = (*RDF_FORMATS, ".n3", ".trig", ".nq", ".skos", ".owx", ".ofn", ".omn", ".obo")

_COMMENTS = r"(?:\s|[#!][^\n]*+)*+"
_XML = re.compile(r"\s*<(?:[?!]|[\w.:-]+\s+[\w.:-]+\s*=)")
_XML_ROOT = re.compile(r"(?:\s|<!--.*?-->|<[?!][^<]*+)*+<(?:[\w.-]+:)?([\w.-]+)", re.DOTALL)
_FUNCTIONAL = re.compile(rf"{_COMMENTS}(?:Prefix|Ontology)\s*\(")
_MANCHESTER = re.compile(rf"{_COMMENTS}(?:Prefix|Ontology):\s")
_OBO = re.compile(rf"{_COMMENTS}(?:(?:format-version|ontology): |\[Term\])")
_DATASETS = {".trig": ox.RdfFormat.TRIG, ".nq": ox.RdfFormat.N_QUADS}


class RdfFile(NamedTuple):
    triples: list[ox.Triple]
    prefixes: dict[str, str]
    #: The text, if it is Turtle, whose comments can be kept.
    turtle: str | None = None
    #: How many OWL axioms, such as restrictions, were left out.
    skipped: int = 0


def is_json_graph(text: str) -> bool:
    """JSON-LD or OBO Graphs, and not a list of categories."""
    return bool(re.search(r'"@(?:context|id|graph)"\s*:|\A\s*\{\s*"graphs"\s*:', text))


def read_rdf(path: Path) -> RdfFile:
    try:
        read = _read(read_text(path, limits.GRAPH_BYTES), path)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} can't be read as an ontology: {str(error)[:300]}.") from error
    if not read.triples:
        raise InputError(f"{path} holds no triples.")
    # XML allows prefixes that Turtle doesn't.
    usable = {name: iri for name, iri in read.prefixes.items() if re.fullmatch(r"([a-zA-Z][\w-]*)?", name, re.ASCII)}
    return read._replace(prefixes=usable)


def _read(text: str, path: Path) -> RdfFile:
    # A relative IRI means a part of the file. Its folder is left out, so that the graph is the same on any machine.
    base = f"file:///{quote(path.name, errors='replace')}"
    form = _DATASETS.get(path.suffix.lower(), ox.RdfFormat.TURTLE)
    if _XML.match(text):
        _check_xml_entities(text, path)
        text = re.sub(r"\A\s*<\?xml[^>]*>", "", text)  # it may name an encoding, and the text is decoded already
        if (root := _XML_ROOT.match(text)) and root[1] == "Ontology" and not re.search(r"\srdf:about\s*=", text):
            return _from_axioms(owl_axioms.read_owl_xml(text, base))
        form = ox.RdfFormat.RDF_XML
    elif _FUNCTIONAL.match(text):
        return _from_axioms(owl_axioms.read_functional(text, base))
    elif _MANCHESTER.match(text):
        raise InputError(f"{path} is in Manchester syntax. In Protege, choose 'Save as', then RDF/XML or Turtle.")
    elif _OBO.match(text):
        return RdfFile(obo.read_obo(text), obo.PREFIXES)
    elif re.match(r'\s*\{\s*"graphs"\s*:', text):
        return RdfFile(obo.read_obo_graphs(text), obo.PREFIXES)
    elif re.match(r'\s*(?:\[\s*)?\{\s*"', text):
        form = ox.RdfFormat.JSON_LD
    with rdf_parser(text, str(path), form, base) as parser:
        triples = [quad.triple for quad in parser]
    return RdfFile(triples, parser.prefixes, f"@base <{base}> .\n{text}" if form == ox.RdfFormat.TURTLE else None)


def _from_axioms(ontology: owl_axioms.Ontology) -> RdfFile:
    return RdfFile(ontology.triples, ontology.prefixes, skipped=ontology.skipped)


def _check_xml_entities(text: str, path: Path) -> None:
    """Ontologies abbreviate namespaces with entities, but nested or long ones can expand without bound."""
    for declaration in re.findall(r"<!\s*ENTITY[^<]*", text):
        if len(declaration) > 1000 or "&" in declaration or re.search(r"\s(?:SYSTEM|PUBLIC)\s", declaration):
            raise InputError(f"{path} declares an XML entity that is external, nested or long. These are refused.")
