"""The options that several commands share."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option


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
DeviceOption = Annotated[Device, Option(help="Where to compute.")]
SeedOption = Annotated[int, Option(min=0, max=2**32 - 1, help="The random seed.")]
VectorsOption = Annotated[Path | None, Option(metavar="DIR", help="Graph vectors from 'rskg embed --out'.")]
ModelOption = Annotated[Path | None, Option(metavar="DIR", help="A DAN from 'rskg train dan'.")]
EncoderOption = Annotated[
    str | None,
    Option(metavar="NAME", help="A Hugging Face name or a folder.", show_default="$RSKG_ENCODER, else SigLIP 2"),
]
