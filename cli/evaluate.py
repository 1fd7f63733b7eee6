"""`rskg evaluate`."""

from __future__ import annotations

import shlex
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer
from typer import Argument, Option

from ..core.errors import InputError
from . import options as o
from .output import print_json, print_note, print_table

if TYPE_CHECKING:
    from ..classifiers.records import Evaluation
    from ..classifiers.tagging.evaluation import TagEvaluation


def evaluate(
    context: typer.Context,
    images: Annotated[Path, Argument(help="A folder with one subfolder a class, or any folder with --table.")],
    more_tables: o.MoreTablesArgument = None,
    table: Annotated[list[Path] | None, Option(metavar="FILE...", help="Measure tagging against label tables.")] = None,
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
    from ..classifiers import StudentClassifier, evaluate_student, open_classifier
    from ..imagery.splits import random_splits, read_splits
    from ..kg.categories import read_categories

    if report and report.is_dir():
        raise InputError(f"{report} is a folder. Give --report a file name.")
    if more_tables and not table:
        raise InputError(f"Unexpected argument {more_tables[0]}. Give one folder, and label tables after --table.")
    if table:
        if (
            half
            or splits
            or unseen_count
            or labels
            or categories
            or examples
            or collection
            or vectors
            or method != "fused"
        ):
            raise InputError(
                "With --table, the options are --model, --encoder, --graph, --device, --report and --json."
            )
        from ..classifiers import Tagger, evaluate_tags

        tagger = Tagger(graph, model=model, encoder=encoder, device=device)
        _finish(context, evaluate_tags(tagger, images, [*table, *(more_tables or ())], progress=True), report, as_json)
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
    classifier = open_classifier(model, graph=graph, vectors=vectors, encoder=encoder, device=device, progress=True)
    if isinstance(classifier, StudentClassifier):
        if labels or categories or examples or collection or method != "fused":
            raise InputError("A student is measured on its own labels, with no categories, method or examples.")
        _finish(context, evaluate_student(classifier, images, only_half=half, progress=True), report, as_json)
    from ..classifiers import DanSettings, evaluation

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
    _finish(context, result, report, as_json)


def _finish(context: typer.Context, result: Evaluation | TagEvaluation, report: Path | None, as_json: bool) -> NoReturn:
    from ..classifiers.records import Evaluation

    result.record["command"] = shlex.join(["rskg", *context.obj])
    for line in [f"Note: {note}" for note in result.notes] + [
        f"Error: {e} It was left out." for e in result.unreadable
    ]:
        print_note(line)
    if as_json and isinstance(result, Evaluation):
        print_json(
            {**result.metrics, "classes": result.class_accuracies, "splits": result.splits, "record": result.record}
        )
    elif as_json:
        print_json({**result.metrics, "labels": result.labels, "record": result.record})
    else:
        print_table((name.replace("_", " "), f"{value:.3f}") for name, value in result.metrics.items())
        if not isinstance(result, Evaluation):
            rows = [
                (label, m.images, *(f"{v:.3f}" if m.images else "-" for v in astuple(m)[1:]))
                for label, m in result.labels.items()
            ]
            print()
            print_table([("label", "images", "AP", "precision", "recall", "F1"), *rows])
    if report:
        from ..classifiers.report import write_report

        write_report(result, report)
        print_note(f"Wrote {report}")
    raise typer.Exit(int(bool(result.unreadable)))
