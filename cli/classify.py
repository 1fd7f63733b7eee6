"""`rskg classify`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ..core.errors import ImageError, InputError
from . import options as o
from .output import print_json, print_line, print_note

if TYPE_CHECKING:
    from ..classifiers import Classification


def classify(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, or folders to search in depth.")],
    labels: o.LabelsOption = None,
    categories: o.CategoriesOption = None,
    method: o.MethodOption = "fused",
    examples: o.ExamplesOption = None,
    collection: o.CollectionOption = False,
    explain: Annotated[
        bool, Option("--explain", help="Show which of the best category's facts the image supports.")
    ] = False,
    top: Annotated[int | None, Option(min=1, help="Predictions an image.", show_default="3; all with --json")] = None,
    model: o.ModelOption = None,
    vectors: o.VectorsOption = None,
    encoder: o.EncoderOption = None,
    graph: o.GraphOption = None,
    device: o.DeviceOption = o.Device.AUTO,
    as_json: o.JsonOption = False,
) -> None:
    """Rank categories for each image. With no labels or categories, rank the graph's scene categories."""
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
    task = classifier.prepare(",".join(labels or ()), described, method, examples=examples, explain=explain)
    for note in task.notes:
        print_note(f"Note: {note}")
    if found.skipped:
        print_note(f"Note: skipped {len(found.skipped)} file(s) with no image extension, such as {found.skipped[0]}")

    failures = 0
    outcomes = task.classify(found.images, collection=collection)
    for outcome in track(outcomes, "Classifying", "image", show=not collection, total=len(found.images)):
        with tqdm.external_write_mode():
            if isinstance(outcome, ImageError):
                failures += 1
                print_note(f"Error: {outcome}")
            elif as_json:
                print_json(replace(outcome, predictions=outcome.predictions[:top]))
            else:
                _print_result(outcome, top or 3)
    raise typer.Exit(0 if not failures else 2 if failures == len(found.images) else 1)


def _print_result(result: Classification, top: int) -> None:
    ranked = [f"{prediction.label} {prediction.score:.2f}" for prediction in result.predictions[:top]]
    print_line("\t".join([result.image, *ranked, *["(probably none of these)"] * result.none_of_these]))
    for item in result.explanation or ():
        print_line(f"  {'seen    ' if item.supported else 'not seen'} {item.evidence:+.1f}  {' '.join(item.fact)}")
