"""The `rskg kg` commands that write a graph."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from .. import kg
from ..core.errors import InputError
from ..core.notes import NoteKind
from .options import GraphOption, JsonOption
from .output import print_diff, print_json, print_line, print_note, print_written

app = typer.Typer()

_MOST_LINES = 200


class _FactCommand(TyperCommand):
    """Reads '-0.2' as a fact's tail, and not as an option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [f" {arg}" if re.match(r"-[\d.]", arg) else arg for arg in args])


@contextmanager
def editing(graph: str | None, as_json: bool, dry_run: bool = False) -> Iterator[kg.GraphEditor]:
    with kg.edit_graph(graph, dry_run=dry_run) as editor:
        yield editor
    if as_json:
        print_json({**vars(editor.changes), "notes": editor.notes, "warnings": editor.warnings})
        return
    if editor.changes is not None:
        print_diff(editor.changes, _MOST_LINES)
    for note in editor.notes:
        print_note(f"Warning: {note}" if note.kind == NoteKind.WARNING else note)
    for problem in editor.warnings[:_MOST_LINES]:
        print_note(f"Warning: {problem.message} {problem.fix}")


@app.command()
def init(
    path: Annotated[Path, Argument(help="The Turtle file to create.")],
    empty: Annotated[bool, Option("--empty", help="Only the ontology and the relations.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write a copy of the default graph, to edit with --graph and keep in git."""
    kg.init_graph(path, empty=empty)
    print_written(path, as_json)
    print_note(f"To use it, give --graph {path} to each command, or set RSKG_GRAPH.")


@app.command()
def define(
    name: str,
    kind: Annotated[
        Literal["scene", "element", "attribute", "relation"] | None, Option(show_default="scene, if new")
    ] = None,
    synonym: Annotated[list[str] | None, Option(help="Another name for it. Repeatable.")] = None,
    definition: Annotated[str | None, Option(help="What it looks like from above, in one line.")] = None,
    broader: Annotated[str | None, Option(metavar="NAME", help="The entity that it is a kind of.")] = None,
    group: Annotated[
        str | None, Option(help="A relation's group: data, object, position, topological, fuzzy or spatial.")
    ] = None,
    remove_synonym: Annotated[list[str] | None, Option(help="A synonym to drop. Repeatable.")] = None,
    look: Annotated[list[str] | None, Option(help="Another way that it appears, as in winter. Repeatable.")] = None,
    remove_look: Annotated[list[str] | None, Option(help="A look to drop. Repeatable.")] = None,
    code: Annotated[str | None, Option(help="Its code in a legend.")] = None,
    map_color: Annotated[str | None, Option(metavar="COLOUR", help="Its colour in a map, such as '#1f78b4'.")] = None,
    graph: GraphOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make an entity or a relation, or change the words of one."""
    with editing(graph, as_json) as editor:
        added, dropped = synonym or (), remove_synonym or ()
        names_a_relation = editor.relations.own(name) and not editor.entities.own(name)
        if kind == "relation" or (not kind and (group or names_a_relation)):
            if broader:
                raise InputError("A relation has a --group, and no --broader.")
            if look or remove_look or code or map_color:
                raise InputError("Only an entity has a --look, a --code or a --map-color.")
            editor.define_relation(name, group, synonyms=added, definition=definition, remove_synonyms=dropped)
        elif group:
            raise InputError("Only a relation has a --group. Add --kind relation.")
        else:
            editor.define(
                name,
                kind,
                synonyms=added,
                definition=definition,
                broader=broader,
                remove_synonyms=dropped,
                looks=look or (),
                remove_looks=remove_look or (),
                code=code,
                map_color=map_color,
            )


@app.command(cls=_FactCommand)
def add(head: str, relation: str, tail: str, graph: GraphOption = None, as_json: JsonOption = False) -> None:
    """State a fact, whose three names must be defined, or a size, ndvi, nir or swir: forest ndvi "0.6 to 0.9"."""
    with editing(graph, as_json) as editor:
        editor.add(head, relation, tail)


@app.command(cls=_FactCommand)
def remove(
    head: str,
    relation: Annotated[str | None, Argument()] = None,
    tail: Annotated[str | None, Argument()] = None,
    graph: GraphOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove a fact or a measurement; or an entity with all its facts; or an unused relation."""
    with editing(graph, as_json) as editor:
        editor.remove(head, relation, tail)


@app.command()
def rename(old: str, new: str, graph: GraphOption = None, as_json: JsonOption = False) -> None:
    """Give an entity or a relation another name, everywhere."""
    with editing(graph, as_json) as editor:
        editor.rename(old, new)


@app.command()
def merge(source: str, target: str, graph: GraphOption = None, as_json: JsonOption = False) -> None:
    """Merge one entity or relation into another. To join two graph files, use import."""
    with editing(graph, as_json) as editor:
        editor.merge(source, target)


@app.command()
def fmt(
    file: Annotated[str | None, Argument(help="The Turtle file.", show_default="--graph")] = None,
    check: Annotated[bool, Option("--check", help="Write nothing; exit with 1 if it would change.")] = False,
    graph: GraphOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put the graph file in the standard form, keeping its comments."""
    was_formatted = kg.format_graph(file or graph, check=check)
    if as_json:
        print_json({"was_formatted": was_formatted})
    elif was_formatted:
        print_line("Already formatted.")
    else:
        print_line("Not formatted. Run 'rskg kg fmt'." if check else "Formatted.")
    raise typer.Exit(int(check and not was_formatted))
