"""The options that several commands share."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option
from typer.core import TyperCommand

from ..core.errors import InputError
from ..core.outputs import protecting

_OUTPUTS = ("save_model", "out", "file", "report", "preview", "heat_maps")


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"
    MPS = "mps"


GraphOption = Annotated[
    str | None,
    Option(metavar="FILE", help="A Turtle file, 'published' or 'default'.", show_default="$RSKG_GRAPH, else default"),
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
# `OutputCommand` reads it, so a command only declares it.
ForceOption = Annotated[bool, Option("--force", help="Replace a file that is not rskg's own output of this kind.")]
DeviceOption = Annotated[Device, Option(help="Where to compute.")]
SeedOption = Annotated[int, Option(min=0, max=2**32 - 1, help="The random seed.")]
VectorsOption = Annotated[Path | None, Option(metavar="DIR", help="Graph vectors from 'rskg embed --out'.")]
ModelOption = Annotated[Path | None, Option(metavar="DIR", help="A DAN or a student from 'rskg train'.")]
EncoderOption = Annotated[
    str | None,
    Option(metavar="NAME", help="A Hugging Face name or a folder.", show_default="$RSKG_ENCODER, else SigLIP 2"),
]
LabelsOption = Annotated[list[str] | None, Option(metavar="A,B", help="Candidates, comma-separated.")]
CategoriesOption = Annotated[Path | None, Option(metavar="FILE", help="A JSON list of new categories.")]
MethodOption = Annotated[Literal["fused", "dan", "text"], Option(help="Which evidence to use.")]
ExamplesOption = Annotated[Path | None, Option(metavar="DIR", help="A few images, in a subfolder a candidate.")]
CollectionOption = Annotated[bool, Option("--collection", help="Learn from the unlabelled images as a whole.")]
ClassVectorsOption = Annotated[Literal["graph", "text", "both"], Option(help="What describes a class to the DAN.")]
WordsOption = Annotated[bool, Option(help="Let the DAN also learn categories that have no images, from their words.")]
PathsArgument = Annotated[list[Path], Argument(metavar="PATH...", help="Images, or folders to search in depth.")]
BandsOption = Annotated[str | None, Option(metavar="R,G,B", help="The bands to show the model, by number or name.")]
StretchOption = Annotated[str | None, Option(metavar="LOW,HIGH", help="The pixel values for black and for white.")]
PreviewOption = Annotated[Path | None, Option(metavar="DIR", help="Save each image as the model gets it.")]
CollectionsOption = Annotated[
    str | None, Option(metavar="A,B", help="The STAC collections to search, such as sentinel-2-l2a.")
]
DatesOption = Annotated[
    str | None, Option(metavar="FROM/TO", help="The STAC items' dates, such as 2023-06-01/2023-08-31.")
]
CloudCoverOption = Annotated[float | None, Option(metavar="PERCENT", help="The most cloud that a STAC item may have.")]
CrsOption = Annotated[str | None, Option(metavar="EPSG:CODE", help="The coordinate system, if the raster doesn't say.")]
NodataOption = Annotated[float | None, Option(help="A value that marks gaps, if the raster doesn't say.")]
RayOption = Annotated[str | None, Option(metavar="[ADDRESS]", help="Run on a Ray cluster, or on a local Ray.")]
OutOption = Annotated[Path, Option(metavar="DIR", help="Where to save.")]
TablesOption = Annotated[list[Path], Option(metavar="FILE...", help="Label tables: CSV, TSV or xlsx.")]
# An option takes one value, so the rest of '--table A B C' arrive as arguments.
MoreTablesArgument = Annotated[list[Path] | None, Argument(hidden=True, metavar="")]


class OutputCommand(TyperCommand):
    """A command whose outputs never replace a file that another of its arguments names."""

    def invoke(self, ctx: Any) -> Any:
        values = [value for name, value in ctx.params.items() if name not in _OUTPUTS]
        inputs = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
        with protecting(*inputs, force=ctx.params.get("force", False)):
            return super().invoke(ctx)


def index_among(paths: Sequence[str | Path], **for_images: object) -> Path | None:
    """The index that a command was given in place of images. `for_images` are the options that need pixels."""
    from ..search.manifest import is_index

    if not any(map(is_index, paths)):
        return None
    if len(paths) > 1:
        raise InputError("Give an index alone, with no other paths.")
    if name := next(filter(for_images.get, for_images), None):
        raise InputError(f"An index has only vectors, so --{name.replace('_', '-')} can't apply. Give the images.")
    return Path(paths[0])


def given(**options: object) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}
