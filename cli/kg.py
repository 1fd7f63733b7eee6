"""`rskg kg`: making, checking and reading a graph."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from .options import GraphOption, JsonOption
from .output import print_json, print_line, print_table

app = typer.Typer(no_args_is_help=True, help="Work with the knowledge graph.")


@app.command()
def init(path: Annotated[Path, typer.Argument(help="The Turtle file to create.")], as_json: JsonOption = False) -> None:
    """Write a copy of the default graph, to edit and keep in git."""
    from ..kg import init_graph

    init_graph(path)
    if as_json:
        print_json({"graph": str(path)})
    else:
        print_line(f"Wrote {path}. Use it with --graph, or set RSKG_GRAPH to its path.")


@app.command()
def stats(graph: GraphOption = None, as_json: JsonOption = False) -> None:
    """Count the entities, relations and facts."""
    from ..kg import load_graph
    from ..kg.structure import graph_stats

    found = graph_stats(load_graph(graph))
    if as_json:
        return print_json(found)
    kinds = ", ".join(f"{count} {kind}" for kind, count in found.entities_by_kind.items())
    print_table(
        [
            ("entities", f"{found.entities} ({kinds})"),
            ("relations", found.relations),
            ("facts", found.facts),
            ("components", found.components),
        ]
    )


@app.command()
def validate(graph: GraphOption = None, as_json: JsonOption = False) -> None:
    """Check the graph against its SHACL shapes. Exits with 1 if it has errors."""
    from ..kg import validate_graph

    report = validate_graph(graph)
    if as_json:
        print_json(report)
    else:
        print_table((problem.severity, problem.message) for problem in report.problems)
        print_line(f"The graph is {'valid' if report.valid else 'not valid'}.")
    raise typer.Exit(0 if report.valid else 1)
