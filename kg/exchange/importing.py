"""Adding a file's content to a graph. No reader here can follow a reference to another file or a URL."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import pyoxigraph as ox

from ...core import limits, tables
from ...core.errors import InputError
from ...core.files import FilePath, read_text
from .. import vocabulary as v
from ..categories import as_categories
from ..editing.additions import add_categories, infer_kinds
from ..editing.editor import GraphEditor
from ..names import Term, local_name, name_key
from ..reader import ParsedGraph
from ..sources import RDF_FORMATS, rdf_parser
from ..turtle.blank_nodes import canonical, standardise_apart
from ..turtle.document import Document
from .sheets import import_tables


def import_file(editor: GraphEditor, path: FilePath) -> None:
    """Add a file's facts and words to a graph, creating the entities that it lacks.

    Args:
        editor: What `edit_graph` gives.
        path: RDF, a table or a JSON list of categories. The extension names the format.

    Example:
        >>> with edit_graph("my.ttl") as editor:
        ...     import_file(editor, "categories.csv")
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in tables.SUFFIXES:
        return import_tables(editor, path)
    if suffix not in RDF_FORMATS:
        known = ", ".join([*RDF_FORMATS, *tables.SUFFIXES])
        raise InputError(f"Can't import {path}: its extension must be one of {known}.")
    text = read_text(path, limits.GRAPH_BYTES)
    if suffix == ".json" and not re.search(r'"@(?:context|id|graph)"\s*:', text):
        return add_categories(editor, as_categories(path), str(path))
    _import_rdf(editor, text, path)


def _import_rdf(editor: GraphEditor, text: str, path: Path) -> None:
    rdf_format = RDF_FORMATS[path.suffix.lower()]
    if rdf_format == ox.RdfFormat.RDF_XML:
        _check_xml_entities(text, path)
    with rdf_parser(text, str(path), rdf_format) as parser:
        parsed = [quad.triple for quad in parser]
    if not parsed:
        raise InputError(f"{path} holds no triples.")
    editor.document.declare(parser.prefixes)
    renamed = _under_known_names(editor)
    incoming = canonical(map(renamed, parsed))
    present = editor.document.triples()
    added = standardise_apart(incoming - canonical(present), present)
    stated = incoming | added
    for triple in added:
        # As from a table, a definition replaces the old one.
        if triple.predicate.value == v.DEFINITION and isinstance(triple.object, ox.Literal):
            old = [t for t in editor.document.about(triple.subject) if t.predicate == triple.predicate]
            language = triple.object.language
            editor.document.remove(t for t in old if t not in stated and getattr(t.object, "language", "") == language)
        editor.document.add(triple)
    if rdf_format == ox.RdfFormat.TURTLE:
        source = Document(text, str(path))
        source.rewrite(renamed)
        editor.document.take_comments(source, added)
    _create_missing_entities(editor, added)
    editor.reindex()


def _under_known_names(editor: GraphEditor) -> Callable[[ox.Triple], ox.Triple]:
    """A function that gives a triple the graph's own IRIs: :tennis_court for :TennisCourt, rel:have for rel:possess."""

    @cache
    def known(node: Any) -> Any:
        iri = node.value if isinstance(node, ox.NamedNode) else ""
        term: Term | None = None
        if iri.startswith(v.ENTITY):
            term = editor.entities.own(local_name(iri))
        elif iri.startswith(v.RELATION):
            term = editor.relations.find(local_name(iri))
        return ox.NamedNode(term.iri) if term else node

    return lambda triple: ox.Triple(*map(known, triple))


def _check_xml_entities(text: str, path: Path) -> None:
    """Ontologies abbreviate namespaces with entities, but nested or long ones can expand without bound."""
    for declaration in re.findall(r"<!\s*ENTITY[^<]*", text):
        if len(declaration) > 1000 or "&" in declaration or re.search(r"\s(?:SYSTEM|PUBLIC)\s", declaration):
            raise InputError(f"{path} declares an XML entity that is external, nested or long. These are refused.")


def _create_missing_entities(editor: GraphEditor, incoming: set[ox.Triple]) -> None:
    parsed = ParsedGraph(editor.document.triples())
    graph = parsed.graph
    facts = [
        (fact.subject.value, graph.relations[fact.predicate.value], fact.object.value)
        for fact in parsed.broken_facts
        if fact in incoming
        and fact.predicate.value in graph.relations
        and isinstance(fact.subject, ox.NamedNode)
        and isinstance(fact.object, ox.NamedNode)
    ]
    for iri, kind in sorted(infer_kinds(facts).items()):
        if iri not in graph.entities and name_key(local_name(iri)):
            editor.note_created(local_name(iri), kind)
            kind_class = ox.NamedNode(v.KIND_CLASSES[kind])
            editor.document.add(ox.Triple(ox.NamedNode(iri), ox.NamedNode(v.TYPE), kind_class))
