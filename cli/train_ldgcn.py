"""`rskg train ldgcn`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from . import options as o
from .output import print_json, print_line


def ldgcn(
    images: Annotated[Path, Argument(help="A folder of images, searched in depth.")],
    table: o.TablesOption,
    out: o.OutOption,
    more_tables: o.MoreTablesArgument = None,
    preset: Annotated[
        Literal["default", "paper"], Option(help="'paper' fine-tunes ResNet-101 by SGD for 50 epochs.")
    ] = "default",
    finetune: Annotated[bool, Option("--finetune", help="Train the encoder too.")] = False,
    size: Annotated[int | None, Option(metavar="PIXELS", help="The input size.", show_default="the encoder's")] = None,
    epochs: Annotated[int | None, Option(min=1, help="At most.", show_default="8, and more on a small set")] = None,
    batch_size: Annotated[int | None, Option(min=2, help="Images a step.", show_default="32")] = None,
    learning_rate: Annotated[float | None, Option(help="The head's.", show_default="0.002")] = None,
    validation: Annotated[float | None, Option(help="The share held out.", show_default="0.2")] = None,
    layers: Annotated[int | None, Option(min=0, max=8, help="LRGCN's graph convolutions.", show_default="2")] = None,
    without: Annotated[list[str] | None, Option(metavar="PART", help="Drop sem, pooled, kernel or words.")] = None,
    smoothing: Annotated[float | None, Option(help="Added to each pair's count.", show_default="1")] = None,
    threshold: Annotated[float | None, Option(help="Drop weaker co-occurrences.", show_default="0.1")] = None,
    symmetry: Annotated[Literal["none", "mean", "max"], Option(help="Of the two directions of an edge.")] = "none",
    graph_weight: Annotated[float | None, Option(help="TransH's share of an edge.", show_default="0.25")] = None,
    vectors: o.VectorsOption = None,
    bands: o.BandsOption = None,
    stretch: o.StretchOption = None,
    encoder: o.EncoderOption = None,
    graph: o.GraphOption = None,
    device: o.DeviceOption = o.Device.AUTO,
    seed: o.SeedOption = 0,
    force: o.ForceOption = False,
    as_json: o.JsonOption = False,
) -> None:
    """Train an LD-GCN, which tags everything in an image."""
    from ..classifiers import LdGcnSettings, train_ldgcn
    from ..core.launcher import own_place

    base = LdGcnSettings.paper() if preset == "paper" else LdGcnSettings(finetune=finetune)
    edges = o.given(smoothing=smoothing, threshold=threshold, symmetry=symmetry, graph_weight=graph_weight)
    chosen = o.given(
        layers=layers,
        size=size,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        validation=validation,
    )
    settings = replace(base, seed=seed, label_graph=replace(base.label_graph, **edges), **chosen)
    run = train_ldgcn(
        images,
        [*table, *(more_tables or ())],
        graph=graph,
        vectors=vectors,
        encoder=encoder,
        out=out,
        bands=bands,
        stretch=stretch,
        settings=settings.without(*without or ()),
        device=device,
        progress=True,
    )
    if not own_place().is_first:
        return
    manifest = run.head.manifest
    if as_json:
        print_json({"out": str(out), "labels": manifest.labels, **manifest.training_data, **manifest.metrics})
    else:
        print_line(f"Trained on {manifest.training_data['images']} images with {len(manifest.labels)} labels.")
        if (score := manifest.metrics["validation_mAP"]) is not None:
            print_line(f"mAP on {manifest.training_data['validation_images']} held-out images: {score:.1%}.")
        print_line(f"Saved to {out}")
    raise typer.Exit(1 if run.unreadable else 0)
