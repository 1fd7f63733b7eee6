"""The commands that read graph vectors: `similar`, `suggest` and `vectors`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from .options import ForceOption, GraphOption, JsonOption, SeedOption, VectorsOption
from .output import print_json, print_note, print_table, print_written

if TYPE_CHECKING:
    from ..embeddings import GraphSpace

app = typer.Typer(no_args_is_help=True, help="Plot and export graph vectors.")

TopOption = Annotated[int, Option(min=1, help="How many to list.")]


def _open(graph: str | None, vectors: Path | None, as_json: bool) -> GraphSpace:
    from ..embeddings import open_space

    space = open_space(graph, vectors)
    if not as_json:
        print_note(f"Vectors: {space.vectors_source}")
    if space.folded:
        print_note(
            f"Note: {len(space.folded):,} new or edited entities were folded in. 'rskg embed' retrains them all."
        )
    if names := ", ".join(space.untrained_relations):
        print_note(f"Note: facts with {names} are ignored until you run 'rskg embed'.")
    return space


def similar(
    name: str,
    top: TopOption = 10,
    kind: Annotated[Literal["scene", "element", "attribute"] | None, Option(help="Only this kind.")] = None,
    vectors: VectorsOption = None,
    graph: GraphOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the entities whose vectors are nearest to the named entity's."""
    from .. import embeddings
    from ..kg import Kind

    space = _open(graph, vectors, as_json)
    found = embeddings.similar(space, name, top=top, kind=Kind(kind) if kind else None)
    if as_json:
        return print_json({"similar": found, "vectors": space.vectors_source})
    print_table((f"{neighbour.score:.3f}", neighbour.name, neighbour.kind) for neighbour in found)


def suggest(
    name: Annotated[str | None, Argument(show_default="all scene categories")] = None,
    top: TopOption = 10,
    relation: Annotated[str | None, Option(metavar="NAME", help="Only facts with this relation.")] = None,
    vectors: VectorsOption = None,
    graph: GraphOption = None,
    as_json: JsonOption = False,
) -> None:
    """List facts that the graph seems to lack, each with its reason."""
    from .. import embeddings

    space = _open(graph, vectors, as_json)
    found = embeddings.suggest(space, name, top=top, relation=relation)
    if as_json:
        return print_json({"suggestions": found, "vectors": space.vectors_source})
    print_table((f"{fact.score:.3f}", fact.head, fact.relation, fact.tail, fact.reason) for fact in found)


@app.command()
def plot(
    out: Annotated[Path, Option(metavar="FILE", help="An .svg or .png file.")] = Path("vectors.svg"),
    vectors: VectorsOption = None,
    graph: GraphOption = None,
    seed: SeedOption = 0,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Plot the vectors in two dimensions, coloured by kind."""
    from ..embeddings import plot_vectors

    plot_vectors(_open(graph, vectors, as_json), out, seed=seed)
    print_written(out, as_json)


@app.command()
def export(
    file: Annotated[Path, Argument(help=".npy, .txt or .vec (word2vec), or .tsv (TensorBoard projector).")],
    vectors: VectorsOption = None,
    graph: GraphOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write the entity vectors in the format that the file's extension names."""
    from ..embeddings import export_vectors

    written, *others = export_vectors(_open(graph, vectors, as_json), file)
    print_written(written, as_json)
    for other in others:
        print_note(f"The rows are named in {other}")
