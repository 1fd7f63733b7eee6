"""`rskg export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import ForceOption, JsonOption
from .output import print_written


def export(
    model: Annotated[Path, Argument(help="A saved model's folder, or 'bundled' for the bundled tagger.")],
    out: Annotated[Path, Option(metavar="FILE", help="The extension picks the format.")],
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a student as .onnx, or a tagger's label graph as .svg, .png, .ttl, .nt, .rdf or .jsonld."""
    from ..classifiers.exporting import export_model

    export_model(model, out)
    print_written(out, as_json)
