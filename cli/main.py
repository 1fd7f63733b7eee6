"""The entry point: the list of commands, and how errors end one."""

from __future__ import annotations

import atexit
import gc
import io
import logging
import sys
from typing import Annotated

import typer

from ..core.errors import RskgError
from . import (
    classify,
    embed,
    evaluate,
    export,
    kg_edit,
    kg_read,
    serve,
    tag,
    train_dan,
    train_dkd,
    train_ldgcn,
    vectors,
)
from .map import MapCommand, map_rasters
from .output import print_note

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(classify.classify)
app.command()(tag.tag)
app.command("map", cls=MapCommand)(map_rasters)
app.command()(evaluate.evaluate)
app.command()(export.export)
app.command()(serve.serve)
app.command()(embed.embed)
app.command()(vectors.similar)
app.command()(vectors.suggest)
kg = typer.Typer(no_args_is_help=True, help="Edit, check, query and draw the knowledge graph.")
kg.add_typer(kg_edit.app)
kg.add_typer(kg_read.app)
app.add_typer(kg, name="kg")
app.add_typer(vectors.app, name="vectors")
train = typer.Typer(no_args_is_help=True, help="Train a classifier.")
train.command()(train_dan.dan)
train.command()(train_ldgcn.ldgcn)
train.command()(train_dkd.dkd)
app.add_typer(train, name="train")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"rskg {version('rskg')}")
        raise typer.Exit


@app.callback()
def rskg(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Classify aerial and satellite scenes into categories described in a knowledge graph."""


def main(arguments: list[str] | None = None) -> None:
    # Imports and large graphs make millions of objects that live on; the default would rescan them often.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # and would walk them all once more on the way out
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("rskg")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="rskg", obj=sys.argv[1:] if arguments is None else arguments)
    except RskgError as error:
        print_note(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        print_note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}.")
        sys.exit(2)
