"""`rskg train dan`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from . import options as o
from .output import print_json, print_line, print_note


def dan(
    images: Annotated[Path, Argument(help="A folder with one subfolder a class.")],
    out: o.OutOption,
    unseen: Annotated[list[str] | None, Option(metavar="A,B", help="Classes to measure on, and not train on.")] = None,
    class_vectors: o.ClassVectorsOption = "graph",
    words: o.WordsOption = True,
    without: Annotated[
        list[str] | None, Option(metavar="LOSS", help="Drop vae, cmfr, vsdm or mcdd. Repeatable.")
    ] = None,
    steps: Annotated[int, Option(min=1, help="Training steps.")] = 800,
    bands: o.BandsOption = None,
    stretch: o.StretchOption = None,
    vectors: o.VectorsOption = None,
    encoder: o.EncoderOption = None,
    graph: o.GraphOption = None,
    device: o.DeviceOption = o.Device.AUTO,
    seed: o.SeedOption = 0,
    force: o.ForceOption = False,
    as_json: o.JsonOption = False,
) -> None:
    """Train a Deep Alignment Network, which ties image features to graph vectors."""
    from ..classifiers import DanSettings, train_dan
    from ..core.launcher import own_place

    settings = DanSettings(steps=steps, class_vectors=class_vectors, use_words=words, seed=seed).without(*without or ())
    run = train_dan(
        images,
        unseen=",".join(unseen or ()),
        out=out,
        bands=bands,
        stretch=stretch,
        graph=graph,
        vectors=vectors,
        encoder=encoder,
        settings=settings,
        device=device,
        progress=True,
    )
    if not own_place().is_first:
        return
    for error in run.unreadable:
        print_note(f"Error: {error} It was left out.")
    manifest = run.head.manifest
    if as_json:
        print_json(
            {
                "out": str(out),
                "seen": manifest.labels,
                **{key: manifest.training_data[key] for key in ("images", "unseen")},
                **manifest.metrics,
            }
        )
    else:
        print_line(f"Trained on {manifest.training_data['images']} images of {len(manifest.labels)} classes.")
        if (accuracy := manifest.metrics.get("unseen_accuracy")) is not None:
            print_line(f"Mean class accuracy among the unseen classes: {accuracy:.1%}.")
        elif unseen:
            print_line("Measuring zero-shot accuracy needs images of at least two unseen classes.")
        print_line(f"Saved to {out}")
    raise typer.Exit(1 if run.unreadable else 0)
