"""Writing graph files: validated first, atomic, and one writer at a time."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path

import filelock
import pyoxigraph as ox

from ...core import limits
from ...core.errors import ConflictError, InputError
from ...core.files import FilePath, as_text, read_bytes, write_atomically
from .. import vocabulary as v
from ..graph import KnowledgeGraph
from ..reader import ParsedGraph, load_graph
from ..sources import GraphFiles, GraphSource, locate, parse_turtle
from ..turtle.blank_nodes import differences
from ..turtle.document import Document
from ..validation.problems import Severity
from ..validation.rules import find_problems, new_problems
from .diff import diff_triples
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
    with OpenGraph(graph).edit(dry_run=dry_run) as editor:
        yield editor


class OpenGraph:
    """A graph file that stays in memory, for a long-running program. After the first reading, an edit or a reload
    parses and validates only what changed. Threads may share it."""

    def __init__(self, graph: GraphSource = None) -> None:
        self._source = locate(graph).name
        self._lock = threading.RLock()
        self._document = Document("", self._source)
        self._parsed = ParsedGraph([], self._source)
        #: The text that those two stand for, or None while the document has edits.
        self._turtle: str | None = ""

    def load(self) -> KnowledgeGraph:
        """The graph as its file is now."""
        with self._lock:
            try:
                self._read(locate(self._source).turtle())
            except InputError:  # Turtle that can't be edited may still be read
                return load_graph(self._source)
            return self._parsed.whole_graph()

    def warm_up(self) -> None:
        """Build the indexes and load the libraries now, so that the first edit is as quick as the rest."""
        if locate(self._source).is_bundled:
            return
        with self._lock:
            self._document.index_mentions()
            find_problems(self._parsed, list(islice(self._parsed.index, 100)))
            self._parsed.graph.entity_names.did_you_mean("rskg")

    @contextmanager
    def edit(self, *, dry_run: bool = False) -> Iterator[GraphEditor]:
        """As `edit_graph`."""
        files = locate(self._source)
        with nullcontext() if dry_run else _locked(files) as file, self._lock:
            turtle = file.turtle if file else files.turtle()
            self._read(turtle if turtle.strip() else _without_entities().turtle())
            before, document = self._parsed, self._document
            self._turtle = None
            editor = GraphEditor(document, before)
            yield editor
            document.declare({name: v.PREFIXES[name] for name in ("", "rdfs", "rel", "rskg", "skos")})
            intended, turtle = document.rewritten(), document.turtle()
            gone, new = self._read(turtle)
            _check_written(new, intended, self._source)
            removed, added = _differences(before, self._parsed, [*gone, *new])
            editor.changes = diff_triples(removed, added, before.graph, self._parsed.graph)
            if not editor.changes:
                return
            # A graph that already has errors can still be edited, or it could never be repaired.
            problems = new_problems(before, self._parsed, set(gone) ^ set(new))
            if errors := [problem for problem in problems if problem.severity == Severity.ERROR]:
                lines = [f"{error.message} {error.fix}" for error in errors[:20]]
                raise InputError("\n  ".join(["Nothing was written, because the graph would be invalid:", *lines]))
            editor.warnings = problems
            if file:
                file.save(turtle)

    def _read(self, turtle: str) -> tuple[list[ox.Triple], list[ox.Triple]]:
        if turtle == self._turtle:
            return [], []
        gone, new = self._document.read(turtle)
        if len(new) > len(self._parsed.index):
            self._parsed = ParsedGraph(self._document.triples(), self._source)
        elif gone or new:
            self._parsed = self._parsed.edited(gone, new)
        self._turtle = turtle
        return gone, new


def _differences(old: ParsedGraph, new: ParsedGraph, touched: list[ox.Triple]) -> tuple[set[ox.Triple], set[ox.Triple]]:
    """The triples that only `old` has, and those that only `new` has. Each is about a subject of `touched`."""
    subjects = {triple.subject for triple in touched}
    return differences(old.stated_about(subjects), new.stated_about(subjects))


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
        if (turtle := document.turtle()) == file.turtle:
            return True
        _check_written(parse_turtle(turtle, f"The new text of {file.name}"), document.triples(), file.name)
        file.save(turtle)
        return False


def _check_written(written: list[ox.Triple], intended: list[ox.Triple], name: str) -> None:
    if any(differences(written, intended)):
        raise InputError(f"{name} uses Turtle that rskg can't write back whole, so nothing was written.")


class _LockedFile:
    def __init__(self, files: GraphFiles) -> None:
        self.name = files.name
        self._path = files.paths[0]
        self._content = read_bytes(self._path, limits.GRAPH_BYTES)
        self.turtle = as_text(self._content, str(self._path))

    def save(self, turtle: str) -> None:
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
