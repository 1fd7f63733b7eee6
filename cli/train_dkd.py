"""`rskg train dkd`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from . import options as o
from .output import print_json, print_line, print_note, print_table


def dkd(
    images: Annotated[
        Path, Argument(help="A folder with one subfolder a class or, with --labels, any images or a raster.")
    ],
    out: o.OutOption,
    labels: Annotated[list[str] | None, Option(metavar="A,B", help="Let the zero-shot classifier label them.")] = None,
    categories: o.CategoriesOption = None,
    tile: Annotated[
        str | None,
        Option(
            metavar="SIZE",
            help="Cut rasters into tiles, as 'rskg map' does.",
            show_default="by the resolution, for one file or whole scenes",
        ),
    ] = None,
    unlabelled: Annotated[Path | None, Option(metavar="DIR", help="More images, for the teacher to label.")] = None,
    examples: o.ExamplesOption = None,
    collection: Annotated[bool, Option(help="Let the zero-shot teacher learn from the images as a whole.")] = True,
    student: Annotated[
        str | None, Option(metavar="NAME", help="'paper', or a timm name or folder.", show_default="MobileNetV3")
    ] = None,
    preset: Annotated[
        Literal["default", "paper"], Option(help="'paper' is its student, under a fine-tuned ResNet-101.")
    ] = "default",
    size: Annotated[int | None, Option(metavar="PIXELS", help="The student's input size.", show_default="160")] = None,
    epochs: Annotated[int | None, Option(min=1, help="At most.", show_default="about 20")] = None,
    batch_size: Annotated[int | None, Option(min=2, help="Images a step.", show_default="32")] = None,
    learning_rate: Annotated[float | None, Option(help="The student's.", show_default="0.0025")] = None,
    validation: Annotated[float, Option(help="The share held out, to measure on and to stop early.")] = 0.0,
    without: Annotated[list[str] | None, Option(metavar="LOSS", help="Drop da, ss, soft or hint.")] = None,
    bands: o.BandsOption = None,
    stretch: o.StretchOption = None,
    encoder: o.EncoderOption = None,
    graph: o.GraphOption = None,
    device: o.DeviceOption = o.Device.AUTO,
    seed: o.SeedOption = 0,
    force: o.ForceOption = False,
    as_json: o.JsonOption = False,
) -> None:
    """Distil a small, fast student from the large encoder."""
    from ..classifiers import DkdSettings, train_dkd
    from ..core.launcher import own_place
    from ..kg.categories import as_categories
    from ..mapping.distilling import holds_whole_scenes

    chosen = o.given(student=student, size=size, epochs=epochs, batch_size=batch_size, learning_rate=learning_rate)
    settings = replace(
        DkdSettings.paper() if preset == "paper" else DkdSettings(), validation=validation, seed=seed, **chosen
    )
    shared = o.given(
        labels=",".join(labels or ()),
        categories=as_categories(categories),
        out=out,
        unlabelled=unlabelled,
        examples=examples,
        collection=collection,
        graph=graph,
        encoder=encoder,
        settings=settings.without(*without or ()),
        device=device,
        progress=True,
    )
    is_tiled = bool(tile) or images.is_file()
    if not is_tiled and (labels or categories) and holds_whole_scenes(images):
        print_note(f"Note: {images} holds whole scenes, so they are cut into tiles. --tile sets their size.")
        is_tiled = True
    if is_tiled:
        from ..mapping import Layout, train_on_tiles

        run = train_on_tiles(images, layout=Layout(**o.given(tile=tile, bands=bands, stretch=stretch)), **shared)
    else:
        run = train_dkd(images, bands=bands, stretch=stretch, **shared)
    if not own_place().is_first:
        return
    manifest, data = run.student.manifest, run.student.manifest.training_data
    if as_json:
        print_json({"out": str(out), "labels": manifest.labels, **data, **manifest.metrics})
    else:
        print_line(
            f"Trained {data['parameters'] / 1e6:.1f} M parameters on {data['images']} images, "
            f"labelled by {data['labelled_by']}."
        )
        print_table(zip(manifest.labels, data["images_a_label"], strict=True))
        if (accuracy := manifest.metrics["validation_accuracy"]) is not None:
            print_line(f"It agrees with those labels on {accuracy:.1%} of the held-out images.")
        print_line(f"Saved to {out}")
    raise typer.Exit(1 if run.unreadable else 0)
