"""The list of commands."""

from typing import Annotated

import typer

from . import (
    assess,
    classify,
    embed,
    evaluate,
    export,
    kg_edit,
    kg_import,
    kg_read,
    search,
    serve,
    tag,
    train_dan,
    train_dkd,
    train_ldgcn,
    vectors,
)
from .map import MapCommand, map_rasters
from .options import OutputCommand

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(classify.classify)
app.command()(tag.tag)
app.command("map")(map_rasters)
app.command()(assess.sample)
app.command()(assess.assess)
app.command()(search.index)
app.command()(search.search)
app.command()(evaluate.evaluate)
app.command()(export.export)
app.command()(serve.serve)
app.command()(embed.embed)
app.command()(vectors.similar)
app.command()(vectors.suggest)
kg = typer.Typer(no_args_is_help=True, help="Edit, check, query and draw the knowledge graph.")
kg.add_typer(kg_edit.app)
kg.add_typer(kg_import.app)
kg.add_typer(kg_read.app)
app.add_typer(kg, name="kg")
app.add_typer(vectors.app, name="vectors")
train = typer.Typer(no_args_is_help=True, help="Train a classifier.")
train.command()(train_dan.dan)
train.command()(train_ldgcn.ldgcn)
train.command()(train_dkd.dkd)
app.add_typer(train, name="train")

for group in (app, kg_read.app, vectors.app, train):
    for command in group.registered_commands:
        command.cls = MapCommand if command.callback in (map_rasters, search.index) else OutputCommand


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
