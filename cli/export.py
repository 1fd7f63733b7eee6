"""`rskg export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import ForceOption, JsonOption, index_among
from .output import print_written


def export(
    model: Annotated[Path, Argument(help="A saved model's folder, an index, or 'bundled' for the bundled tagger.")],
    out: Annotated[Path, Option(metavar="FILE", help="The extension picks the format.")],
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a student as .onnx, an index as .parquet, or a tagger's label graph as .svg, .png or RDF."""
    if index_among([model]):
        from ..search import Index, export_index

        export_index(Index(model), out)
    else:
        from ..classifiers.exporting import export_model

        export_model(model, out)
    print_written(out, as_json)
