"""The `rskg kg` commands that only read a graph."""

import signal
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from .. import kg
from ..core import limits
from ..core.files import as_text, read_text
from ..kg.measurements import SIZE, Range
from .options import ForceOption, GraphOption, JsonOption
from .output import print_diff, print_json, print_line, print_table, print_written

app = typer.Typer()

DepthOption = Annotated[int, Option(min=1, help="How many facts away to reach.")]


@app.command()
def show(
    name: Annotated[str, Argument(help="An entity or a relation.")],
    graph: GraphOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show an entity or a relation, with its words, measurements and facts."""
    profile = kg.load_graph(graph).profile(name)
    if as_json:
        return print_json(profile)
    print_table(row for key, value in profile.items() if value for row in _rows(key, value, profile["name"]))
    print_line("")
    print_table(profile["facts"] or [["No facts."]])


def _rows(key: str, value: Any, name: str) -> Iterator[tuple[str, str]]:
    if key == "looks":
        yield from (("look", look) for look in value)
    elif key == "measurements":
        for quantity, stated in sorted(value.items()):
            text = f"{Range(stated['low'], stated['high'])}{' m' if quantity == SIZE else ''}"
            yield quantity, text if stated["stated_for"] == name else f"{text} (inherited from {stated['stated_for']})"
    elif key != "facts":
        yield key.replace("_", " "), ", ".join(value) if isinstance(value, list) else value


@app.command()
def stats(graph: GraphOption = None, as_json: JsonOption = False) -> None:
    """Count the entities, relations and facts, and describe how they connect."""
    found = kg.graph_stats(graph)
    if as_json:
        return print_json(found)
    print_table(
        (key.replace("_", " "), ", ".join(f"{k} {n}" for k, n in value.items()) if isinstance(value, dict) else value)
        for key, value in vars(found).items()
    )


@app.command()
def validate(
    file: Annotated[str | None, Argument(help="The Turtle file.", show_default="--graph")] = None,
    fail_on: Annotated[Literal["error", "warning", "info"], Option(help="Exit with 1 from this severity.")] = "error",
    graph: GraphOption = None,
    as_json: JsonOption = False,
) -> None:
    """Report every problem of the graph, each with its fix."""
    from ..kg.sources import locate

    report = kg.validate_graph(file or graph)
    if as_json:
        print_json(report)
    else:
        print_table((problem.severity, f"{problem.message} {problem.fix}") for problem in report.problems)
        counts = Counter(problem.severity for problem in report.problems)
        found = ", ".join(f"{count} {severity}(s)" for severity, count in counts.items()) or "no problems"
        print_line(f"The graph '{locate(file or graph).name}' is {'valid' if report.valid else 'not valid'}: {found}.")
    raise typer.Exit(int(any(problem.severity.rank <= kg.Severity(fail_on).rank for problem in report.problems)))


@app.command()
def diff(
    old: Annotated[str, Argument(help="A Turtle file, 'published' or 'default'.")],
    new: Annotated[str | None, Argument(help="The same.", show_default="--graph")] = None,
    check: Annotated[bool, Option("--check", help="Exit with 1 if the graphs differ.")] = False,
    graph: GraphOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what differs between two graphs in meaning."""
    changes = kg.diff_graphs(old, new or graph)
    if as_json:
        print_json(changes)
    else:
        print_diff(changes)
    raise typer.Exit(int(check and bool(changes)))


@app.command()
def query(
    sparql: Annotated[str, Argument(help="A query, a .rq or .sparql file, or - for standard input.")],
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    graph: GraphOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a read-only SPARQL 1.1 query. The prefixes :, rel:, rskg:, rdf:, rdfs:, skos: and the file's are declared."""
    if sparql == "-":
        sparql = as_text(sys.stdin.buffer.read(), "Standard input")
    elif sparql.lower().endswith((".rq", ".sparql")):
        sparql = read_text(Path(sparql), 2**20 + limits.QUERY_CHARACTERS)
    # Python handles no signal while Oxigraph computes, so Ctrl-C must end the process itself.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        result = kg.SparqlEngine(graph).query(sparql)
    finally:
        signal.signal(signal.SIGINT, handler)
    if as_json:
        print(result.to_json())
    elif as_csv:
        print(result.to_csv(), end="")
    else:
        print_table(result.to_table())


@app.command()
def path(start: str, end: str, graph: GraphOption = None, as_json: JsonOption = False) -> None:
    """Show the fewest facts that lead from one entity to another. Exits with 1 if none do."""
    loaded = kg.load_graph(graph)
    found = kg.shortest_path(loaded, start, end)
    facts = None if found is None else [loaded.named(fact) for fact in found]
    if as_json:
        print_json({"path": facts})
    elif facts is None:
        print_line("No facts lead from one to the other.")
    else:
        print_table(facts or [["They are one entity."]])
    raise typer.Exit(int(facts is None))


@app.command()
def neighbours(name: str, depth: DepthOption = 1, graph: GraphOption = None, as_json: JsonOption = False) -> None:
    """Show the facts around an entity."""
    near = kg.neighbourhood(graph, name, depth)
    facts = [near.named(fact) for fact in near.facts]
    if as_json:
        return print_json({"entities": [entity.name for entity in near.entities.values()], "facts": facts})
    print_table(facts)


@app.command()
def draw(
    name: Annotated[str | None, Argument(help="Draw only this entity's neighbourhood.")] = None,
    out: Annotated[Path, Option(metavar="FILE", help="An .svg or .png file.")] = Path("graph.svg"),
    depth: DepthOption = 1,
    force: ForceOption = False,
    graph: GraphOption = None,
    as_json: JsonOption = False,
) -> None:
    """Draw the graph or a neighbourhood, coloured by kind."""
    kg.draw_graph(graph, out, name, depth)
    print_written(out, as_json)


@app.command()
def export(
    file: Annotated[Path, Argument(help=".ttl, .nt, .jsonld, .rdf, .csv, .tsv, .xlsx, .graphml or .cypher (Neo4j).")],
    table: Annotated[Literal["facts", "entities", "relations"], Option(help="What a CSV or TSV holds.")] = "facts",
    force: ForceOption = False,
    graph: GraphOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the graph in the format that the file's extension names."""
    kg.export_graph(graph, file, table=table)
    print_written(file, as_json)
