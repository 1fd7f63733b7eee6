"""Adding a file's content to a graph. No reader here can follow a reference to another file or a URL."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import pyoxigraph as ox

from ...core import limits, tables
from ...core.errors import InputError
from ...core.files import FilePath, read_text
from ...core.notes import Note, NoteKind
from .. import vocabulary as v
from ..categories import as_categories
from ..editing.additions import add_categories, infer_kinds
from ..editing.editor import GraphEditor
from ..names import Term, local_name, name_key
from ..reader import ParsedGraph
from ..turtle.blank_nodes import canonical, standardise_apart
from ..turtle.document import Document
from . import colour_maps
from .bundled import LEGENDS, bundled_legend
from .concepts import Vocabulary, is_rskg_graph
from .rdf_files import GRAPH_SUFFIXES, RdfFile, is_json_graph, read_rdf
from .sheets import import_tables
from .vocabularies import import_vocabulary


def import_file(editor: GraphEditor, path: FilePath) -> None:
    """Add a file's facts and words to a graph, creating the entities that it lacks.

    Args:
        editor: What `edit_graph` gives.
        path: A table, a graph, a vocabulary, a JSON list of categories, or `worldcover`, `corine` or `nlcd`.

    Example:
        >>> with edit_graph("my.ttl") as editor:
        ...     import_file(editor, "categories.csv")
    """
    if legend := bundled_legend(path):
        return import_tables(editor, legend, is_bundled=True)
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in (*tables.SUFFIXES, *colour_maps.SUFFIXES):
        return import_tables(editor, path)
    if suffix not in GRAPH_SUFFIXES:
        known = ", ".join([*GRAPH_SUFFIXES, *tables.SUFFIXES, *colour_maps.SUFFIXES])
        raise InputError(
            f"Can't import {path}: its extension must be one of {known}. The bundled legends are {', '.join(LEGENDS)}."
        )
    if suffix == ".json" and not is_json_graph(read_text(path, limits.GRAPH_BYTES)):
        return add_categories(editor, as_categories(path), str(path))
    read = read_rdf(path)
    _import_triples(editor, read, path)
    if not is_rskg_graph(parsed := ParsedGraph(read.triples)):
        import_vocabulary(editor, Vocabulary(parsed), str(path))
    if read.skipped:
        message = f"{path}: left out {read.skipped:,} axiom(s), such as restrictions. Save it as RDF/XML to keep them."
        editor.notes.append(Note(message, NoteKind.DATA))


def _import_triples(editor: GraphEditor, read: RdfFile, path: Path) -> None:
    editor.document.declare(read.prefixes)
    renamed = _under_known_names(editor)
    incoming = canonical(map(renamed, read.triples))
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
    if read.turtle:
        source = Document(read.turtle, str(path))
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
