"""The `rskg kg import` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from .. import kg
from .kg_edit import editing
from .options import GraphOption, JsonOption

app = typer.Typer()


@app.command("import")
def import_(
    file: Annotated[Path, Argument(help=".ttl, .nt, .jsonld, .rdf, .csv, .tsv, .xlsx, or .json categories.")],
    graph: GraphOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a file's facts and words to the graph, creating the entities that it lacks."""
    with editing(graph, as_json) as editor:
        kg.import_file(editor, file)
