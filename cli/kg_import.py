"""The `rskg kg import` command."""

from typing import Annotated

import typer
from typer import Argument, Option

from .. import kg
from .kg_edit import editing
from .options import GraphOption, JsonOption
from .output import print_note

app = typer.Typer()

_FILES = "A table, a graph, a SKOS, OWL or OBO vocabulary, JSON categories, or a legend: worldcover, corine or nlcd."


@app.command("import")
def import_(
    file: Annotated[str, Argument(help=_FILES)],
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would change, and write nothing.")] = False,
    graph: GraphOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a file's facts and words to the graph, creating the entities that it lacks."""
    with editing(graph, as_json, dry_run) as editor:
        kg.import_file(editor, file)
    if dry_run:
        print_note("This was a dry run, so nothing was written.")
