"""Writing graph files: validated first, atomic, and one writer at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import filelock
import pyoxigraph as ox

from ...core import limits
from ...core.errors import ConflictError, InputError
from ...core.files import FilePath, as_text, read_bytes, write_atomically
from .. import vocabulary as v
from ..reader import ParsedGraph
from ..sources import GraphFiles, GraphSource, locate, parse_turtle
from ..turtle.blank_nodes import differences
from ..turtle.document import Document
from ..validation.problems import Severity
from ..validation.rules import find_problems
from .diff import diff_parsed
from .editor import GraphEditor

_LOCK_SECONDS = 120


def init_graph(path: FilePath, *, empty: bool = False) -> None:
    """Write a copy of the default graph, to edit.

    Args:
        path: The Turtle file to create.
        empty: Copy only the ontology and the relations.

    Example:
        >>> init_graph("new.ttl", empty=True)
    """
    path = Path(path)
    if path.exists() and path.stat().st_size:
        raise InputError(f"{path} already exists. Choose another path, or delete it first.")
    document = _without_entities() if empty else standard_form(locate("default"))
    write_atomically(path, document.turtle().encode())


def standard_form(files: GraphFiles) -> Document:
    turtle = files.turtle()
    document = Document(turtle, files.name)
    document.format()
    if "{|" in turtle or "<<" in turtle:  # RDF 1.2's annotations have become statements, which need sorting too
        document = Document(document.turtle(), files.name)
        document.format()
    return document


@contextmanager
def edit_graph(graph: GraphSource = None, *, dry_run: bool = False) -> Iterator[GraphEditor]:
    """Edit a graph file. When the block ends, the edits are validated and saved together, or not at all.

    Args:
        graph: A Turtle file. Without one: `$RSKG_GRAPH`.
        dry_run: Validate the edits and set `editor.changes`, but write nothing. The graph may then be a bundled one.

    Example:
        >>> with edit_graph("my.ttl") as editor:
        ...     entity = editor.define("oyster farm", definition="rows of racks on a tidal flat")
    """
    files = locate(graph)
    with nullcontext() if dry_run else _locked(files) as file:
        turtle = file.turtle if file else files.turtle()
        editor = GraphEditor(turtle if turtle.strip() else _without_entities().turtle(), files.name)
        yield editor
        after = ParsedGraph(editor.document.triples(), files.name)
        editor.changes = diff_parsed(editor.before, after)
        if not editor.changes:
            return
        problems = [problem for problem in find_problems(after) if problem.severity != Severity.INFO]
        # A graph that already has errors can still be edited, or it could never be repaired.
        old = {problem.identity for problem in find_problems(editor.before)} if problems else set()
        problems = [problem for problem in problems if problem.identity not in old]
        if errors := [problem for problem in problems if problem.severity == Severity.ERROR]:
            lines = [f"{error.message} {error.fix}" for error in errors[:20]]
            raise InputError("\n  ".join(["Nothing was written, because the graph would be invalid:", *lines]))
        editor.warnings = problems
        editor.document.declare({name: v.PREFIXES[name] for name in ("", "rdfs", "rel", "rskg", "skos")})
        if file:
            file.save(editor.document)


def format_graph(graph: GraphSource = None, *, check: bool = False) -> bool:
    """Put a graph file in the standard form. Returns whether it was in that form already.

    Args:
        graph: A Turtle file. Without one: `$RSKG_GRAPH`.
        check: Write nothing.

    Example:
        >>> was_formatted = format_graph("my.ttl", check=True)
    """
    files = locate(graph)
    if check:
        parts = [GraphFiles(files.name, (path,)) for path in files.paths]
        return all(standard_form(part).turtle() == part.turtle() for part in parts)
    with _locked(files) as file:
        document = standard_form(files)
        if document.turtle() == file.turtle:
            return True
        file.save(document)
        return False


class _LockedFile:
    def __init__(self, files: GraphFiles) -> None:
        self.name = files.name
        self._path = files.paths[0]
        self._content = read_bytes(self._path, limits.GRAPH_BYTES)
        self.turtle = as_text(self._content, str(self._path))

    def save(self, document: Document) -> None:
        turtle = document.turtle()
        if any(differences(parse_turtle(turtle, f"The new text of {self.name}"), document.triples())):
            raise InputError(f"{self.name} uses Turtle that rskg can't write back whole, so nothing was written.")
        if b"\r\n" in self._content:
            turtle = turtle.replace("\n", "\r\n")
        write_atomically(self._path, turtle.encode(), expected=self._content)


@contextmanager
def _locked(files: GraphFiles) -> Iterator[_LockedFile]:
    if files.is_bundled:
        raise ConflictError(
            f"The bundled graph '{files.name}' is read-only. Make your own with 'rskg kg init my.ttl', "
            "then give --graph my.ttl or set RSKG_GRAPH."
        )
    path = files.paths[0]
    if path.suffix.lower() == ".nt":
        raise ConflictError(
            f"{path} is N-Triples, and edits are saved as Turtle. Export it to a .ttl file and edit that."
        )
    if not os.access(path, os.W_OK):
        raise ConflictError(f"{path} is read-only.")
    lock_file = path.with_name(f".{path.name}.lock")
    try:
        with filelock.FileLock(lock_file, timeout=_LOCK_SECONDS):
            try:
                yield _LockedFile(files)
            finally:
                # Leave no lock file in the user's repository. A waiting process then makes a new one.
                with suppress(OSError):
                    lock_file.unlink()
    except filelock.Timeout as error:
        raise ConflictError(f"Another rskg has been editing {path} for {_LOCK_SECONDS} s. Try again later.") from error


def _without_entities() -> Document:
    document = standard_form(locate("default"))
    document.rewrite(
        lambda t: None if isinstance(t.subject, ox.NamedNode) and t.subject.value.startswith(v.ENTITY) else t
    )
    return document
