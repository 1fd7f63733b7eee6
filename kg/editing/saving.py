"""Writing graph files: validated first, atomic, and one writer at a time."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import pyoxigraph as ox

from ...core import limits
from ...core.errors import ConflictError, InputError
from ...core.files import as_text, read_bytes, write_atomically
from .. import vocabulary as v
from ..reader import Reading
from ..sources import GraphFiles, GraphSource, locate, parse_turtle
from ..turtle.blank_nodes import differences
from ..turtle.document import Document
from ..validation.problems import Problem, Severity
from ..validation.report import find_problems
from .diff import diff_readings
from .editor import GraphEditor

_LOCK_SECONDS = 120


class InvalidEditError(InputError):
    """The edit would leave the graph with errors that it didn't have."""

    def __init__(self, problems: list[Problem]) -> None:
        lines = [f"{problem.message} {problem.fix}" for problem in problems[:20]]
        super().__init__("\n  ".join(["Nothing was written, because the graph would be invalid:", *lines]))


def init_graph(path: str | os.PathLike[str], *, empty: bool = False) -> None:
    """Write a full copy of the default graph or, if `empty`, only its ontology and relations."""
    path = Path(path)
    if path.exists() and path.stat().st_size:
        raise InputError(f"{path} already exists. Choose another path, or delete it first.")
    document = _without_entities() if empty else standard_form(locate("default"))
    write_atomically(path, document.turtle().encode())


def standard_form(files: GraphFiles) -> Document:
    turtle = files.turtle()
    document = Document(turtle, files.name)
    document.format()
    if "{|" in turtle or "<<" in turtle:  # annotations become statements, which need sorting too
        document = Document(document.turtle(), files.name)
        document.format()
    return document


@contextmanager
def edit_graph(source: GraphSource = None) -> Iterator[GraphEditor]:
    """Edit a graph file. The edits are saved together when the block ends, or not at all."""
    with _exclusive(locate(source)) as file:
        document = Document(file.turtle if file.turtle.strip() else _without_entities().turtle(), file.name)
        before = Reading(document.triples(), file.name)
        editor = GraphEditor(document, before)
        yield editor
        after = Reading(document.triples(), file.name)
        editor.changes = diff_readings(before, after)
        if not editor.changes:
            return
        problems = [problem for problem in find_problems(after) if problem.severity != Severity.INFO]
        # A graph that already has errors can still be edited, or it could never be repaired.
        old = {problem.identity for problem in find_problems(before)} if problems else set()
        problems = [problem for problem in problems if problem.identity not in old]
        if errors := [problem for problem in problems if problem.severity == Severity.ERROR]:
            raise InvalidEditError(errors)
        editor.warnings = problems
        document.declare({name: v.PREFIXES[name] for name in ("", "rdfs", "rel", "rskg", "skos")})
        file.save(document)


def format_graph(source: GraphSource = None, *, check: bool = False) -> bool:
    """Put a graph file in the standard form, or with `check` only look. True if it was in it already."""
    files = locate(source)
    if check:
        parts = [GraphFiles(files.name, (path,)) for path in files.paths]
        return all(standard_form(part).turtle() == part.turtle() for part in parts)
    with _exclusive(files) as file:
        document = standard_form(files)
        if document.turtle() == file.turtle:
            return True
        file.save(document)
        return False


class _OpenGraph:
    def __init__(self, files: GraphFiles) -> None:
        self.name, self._path = files.name, files.paths[0]
        self._content = read_bytes(self._path, limits.GRAPH_BYTES)
        self.turtle = as_text(self._content, str(self._path))

    def save(self, document: Document) -> None:
        turtle = document.turtle()
        written, meant = parse_turtle(turtle, f"The new text of {self.name}"), document.triples()
        if any(differences(written, meant)):
            raise InputError(f"{self.name} uses Turtle that rskg can't write back whole, so nothing was written.")
        if b"\r\n" in self._content:
            turtle = turtle.replace("\n", "\r\n")
        write_atomically(self._path, turtle.encode(), expected=self._content)


@contextmanager
def _exclusive(files: GraphFiles) -> Iterator[_OpenGraph]:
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
                yield _OpenGraph(files)
            finally:
                # Keeps the user's repository clean. A waiter sees that its file is gone and opens a new one.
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
