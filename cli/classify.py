"""`rskg classify`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from ..core.errors import ImageError, InputError
from .options import Device, DeviceOption, EncoderOption, GraphOption, JsonOption, ModelOption, VectorsOption
from .output import print_json, print_line, print_note


def classify(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, or folders to search in depth.")],
    labels: Annotated[list[str] | None, Option(metavar="A,B", help="The candidates, comma-separated.")] = None,
    categories: Annotated[Path | None, Option(metavar="FILE", help="A JSON list of new categories.")] = None,
    method: Annotated[Literal["fused", "dan", "text"], Option(help="Which evidence to use.")] = "fused",
    top: Annotated[int | None, Option(min=1, help="Predictions an image.", show_default="3; all with --json")] = None,
    model: ModelOption = None,
    vectors: VectorsOption = None,
    encoder: EncoderOption = None,
    graph: GraphOption = None,
    device: DeviceOption = Device.AUTO,
    as_json: JsonOption = False,
) -> None:
    """Rank categories for each image. With no labels or categories, rank the graph's scene categories."""
    from dataclasses import replace

    from tqdm import tqdm

    from ..classifiers import ZeroShotClassifier
    from ..core.progress import track
    from ..imagery import find_images
    from ..kg.categories import read_categories

    found = find_images(paths)
    if not found.images:
        raise InputError(f"No images in {', '.join(map(str, paths))}.")
    described = read_categories(categories) if categories else None
    classifier = ZeroShotClassifier(graph, model=model, vectors=vectors, encoder=encoder, device=device, progress=True)
    task = classifier.prepare(",".join(labels or ()), described, method)
    for note in task.notes:
        print_note(f"Note: {note}")
    if found.skipped:
        print_note(f"Note: skipped {len(found.skipped)} file(s) with no image extension, such as {found.skipped[0]}")

    failures = 0
    for outcome in track(task.classify(found.images), "Classifying", "image", show=True, total=len(found.images)):
        with tqdm.external_write_mode():
            if isinstance(outcome, ImageError):
                failures += 1
                print_note(f"Error: {outcome}")
            elif as_json:
                print_json(replace(outcome, predictions=outcome.predictions[:top]))
            else:
                ranked = (f"{p.label} {p.score:.2f}" for p in outcome.predictions[: top or 3])
                print_line("\t".join([outcome.image, *ranked]))
    raise typer.Exit(0 if not failures else 2 if failures == len(found.images) else 1)
