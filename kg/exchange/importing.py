"""Adding a file's content to a graph. No reader here can follow a reference to another file or a URL."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import pyoxigraph as ox

from ...core import limits, tables
from ...core.errors import InputError
from ...core.files import read_text
from .. import vocabulary as v
from ..categories import Categories, as_categories
from ..editing.additions import Additions, Description, Text, add_entities_and_facts, infer_kinds
from ..editing.editor import GraphEditor
from ..names import local_name, name_key
from ..reader import Reading
from ..sources import RDF_FORMATS
from ..turtle.blank_nodes import canonical, kept_apart
from ..turtle.document import Document
from .sheets import import_tables


def import_file(editor: GraphEditor, path: str | os.PathLike[str]) -> None:
    """Add RDF, a table or a JSON list of categories, told by the file's extension."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in tables.SUFFIXES:
        return import_tables(editor, path)
    if suffix not in RDF_FORMATS:
        known = ", ".join([*RDF_FORMATS, *tables.SUFFIXES])
        raise InputError(f"Can't import {path}: its extension must be one of {known}.")
    text = read_text(path, limits.GRAPH_BYTES)
    if suffix == ".json" and not re.search(r'"@(?:context|id|graph)"\s*:', text):
        return add_categories(editor, path, str(path))
    _import_rdf(editor, text, path)


def add_categories(editor: GraphEditor, categories: Categories, origin: str = "categories") -> None:
    """Keep described categories in the graph."""
    additions = Additions()
    for category in as_categories(categories, origin):
        place = f"{origin}, category '{category.name}'"
        additions.entities.append(
            Description(Text(category.name, place), synonyms=category.synonyms, definition=category.definition or None)
        )
        additions.facts += [(Text(h, place), Text(r, place), Text(t, place)) for h, r, t in category.facts]
    add_entities_and_facts(editor, additions)


def _import_rdf(editor: GraphEditor, text: str, path: Path) -> None:
    rdf_format = RDF_FORMATS[path.suffix.lower()]
    if rdf_format == ox.RdfFormat.RDF_XML:
        _check_xml_entities(text, path)
    try:
        parser = ox.parse(text, rdf_format)
        parsed = [quad.triple for quad in parser]
    except SyntaxError as error:
        hint = " A remote @context is never fetched: put it in the file." if "remote context" in error.msg else ""
        raise InputError(f"{path} is not valid {rdf_format.name}. {error.msg}{hint}") from error
    if not parsed:
        raise InputError(f"{path} holds no triples.")
    editor.document.declare(parser.prefixes)
    renamed = _under_known_names(editor)
    incoming = canonical(map(renamed, parsed))
    present = editor.document.triples()
    added = kept_apart(incoming - canonical(present), present)
    stated = incoming | added
    for triple in added:
        # As from a table, a definition replaces the old one.
        if triple.predicate.value == v.DEFINITION and isinstance(triple.object, ox.Literal):
            old = {t for t in editor.document.about(triple.subject) if _is_rival(t, triple) and t not in stated}
            editor.document.rewrite(partial(_unless_in, old), triple.subject)
        editor.add_triple(triple)
    if rdf_format == ox.RdfFormat.TURTLE:
        source = Document(text, str(path))
        source.rewrite(renamed)
        editor.document.take_comments(source, added)
    _create_missing_entities(editor, added)
    editor.reindex()


def _is_rival(one: ox.Triple, other: ox.Triple) -> bool:
    return one.predicate == other.predicate and getattr(one.object, "language", 0) == getattr(
        other.object, "language", 0
    )


def _unless_in(unwanted: set[ox.Triple], triple: ox.Triple) -> ox.Triple | None:
    return None if triple in unwanted else triple


def _under_known_names(editor: GraphEditor) -> Callable[[ox.Triple], ox.Triple]:
    """Gives a triple with :TennisCourt as :tennis_court and rel:possess as rel:have."""

    @cache
    def known(node: Any) -> Any:
        iri = node.value if isinstance(node, ox.NamedNode) else ""
        name = local_name(iri)
        term = editor.entities.own(name) if iri.startswith(v.ENTITY) else None
        found = term or (editor.relations.find(name) if iri.startswith(v.RELATION) else None)
        return ox.NamedNode(found.iri) if found else node

    return lambda triple: ox.Triple(*map(known, triple))


def _check_xml_entities(text: str, path: Path) -> None:
    """Ontologies abbreviate namespaces with entities, but nested or long ones can expand without bound."""
    for declaration in re.findall(r"<!\s*ENTITY[^<]*", text):
        if len(declaration) > 1000 or "&" in declaration or re.search(r"\s(?:SYSTEM|PUBLIC)\s", declaration):
            raise InputError(f"{path} declares an XML entity that is external, nested or long. These are refused.")


def _create_missing_entities(editor: GraphEditor, incoming: set[ox.Triple]) -> None:
    reading = Reading(editor.document.triples(), "")
    graph = reading.graph
    facts = [
        (fact.subject.value, graph.relations[fact.predicate.value], fact.object.value)
        for fact in reading.broken_facts
        if fact in incoming
        and fact.predicate.value in graph.relations
        and isinstance(fact.subject, ox.NamedNode)
        and isinstance(fact.object, ox.NamedNode)
    ]
    for iri, kind in sorted(infer_kinds(facts).items()):
        if iri not in graph.entities and name_key(local_name(iri)):
            editor.note_created(local_name(iri), kind)
            editor.add_triple(ox.Triple(ox.NamedNode(iri), ox.NamedNode(v.TYPE), ox.NamedNode(v.KIND_CLASSES[kind])))
