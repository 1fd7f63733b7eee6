"""`rskg evaluate`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from ..core.errors import InputError
from . import options as o
from .output import print_json, print_note, print_table


def evaluate(
    context: typer.Context,
    images: Annotated[Path, Argument(help="A folder with one subfolder a class.")],
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a report with the worst mistakes.")] = None,
    half: Annotated[Literal["first", "second"] | None, Option(help="Use only this half of each class.")] = None,
    splits: Annotated[Path | None, Option(metavar="FILE.json", help="Run ZSL and GZSL on these splits.")] = None,
    unseen_count: Annotated[int | None, Option(min=2, help="Run them on random splits with this many unseen.")] = None,
    repeats: Annotated[int, Option(min=1, help="How many random splits.")] = 5,
    labels: o.LabelsOption = None,
    categories: o.CategoriesOption = None,
    method: o.MethodOption = "fused",
    examples: o.ExamplesOption = None,
    collection: o.CollectionOption = False,
    class_vectors: o.ClassVectorsOption = "graph",
    words: o.WordsOption = True,
    model: o.ModelOption = None,
    vectors: o.VectorsOption = None,
    encoder: o.EncoderOption = None,
    graph: o.GraphOption = None,
    device: o.DeviceOption = o.Device.AUTO,
    seed: o.SeedOption = 0,
    as_json: o.JsonOption = False,
) -> None:
    """Measure accuracy on labelled images. With splits, a DAN is trained anew for each."""
    from ..classifiers import DanSettings, ZeroShotClassifier, evaluation
    from ..imagery.splits import random_splits, read_splits
    from ..kg.categories import read_categories

    plan = (
        read_splits(splits, images)
        if splits
        else random_splits(images, unseen_count, repeats, seed)
        if unseen_count
        else None
    )
    if plan and (model or examples or labels or categories or half or (splits and unseen_count)):
        raise InputError("Splits take no --model, --examples, --labels, --categories or --half, and only one source.")
    if not plan and (class_vectors != "graph" or not words):
        raise InputError("--class-vectors and --no-words train a DAN, so they need --splits or --unseen-count.")
    if report and report.is_dir():
        raise InputError(f"{report} is a folder. Give --report a file name.")
    classifier = ZeroShotClassifier(graph, model=model, vectors=vectors, encoder=encoder, device=device, progress=True)
    if plan:
        settings = DanSettings(class_vectors=class_vectors, use_words=words, seed=seed)
        result = evaluation.evaluate_splits(
            classifier, plan, method=method, collection=collection, settings=settings, device=device
        )
    else:
        described = read_categories(categories) if categories else None
        result = evaluation.evaluate(
            classifier,
            images,
            labels=",".join(labels or ()),
            categories=described,
            method=method,
            examples=examples,
            collection=collection,
            only_half=half,
        )
    result.record["command"] = shlex.join(["rskg", *context.obj])
    for line in [f"Note: {note}" for note in result.notes] + [
        f"Error: {e} It was left out." for e in result.unreadable
    ]:
        print_note(line)
    if as_json:
        print_json(
            {**result.metrics, "classes": result.class_accuracies, "splits": result.splits, "record": result.record}
        )
    else:
        print_table((name.replace("_", " "), f"{value:.3f}") for name, value in result.metrics.items())
    if report:
        from ..classifiers.report import write_report

        write_report(result, report)
        print_note(f"Wrote {report}")
    raise typer.Exit(int(bool(result.unreadable)))
