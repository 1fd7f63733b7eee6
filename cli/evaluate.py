"""`rskg evaluate`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from ..core.errors import InputError
from ..core.outputs import check_output
from . import options as o
from .output import print_json, print_note, print_table

if TYPE_CHECKING:
    from ..classifiers.evaluation.records import Evaluation

_EVIDENCE = ("labels", "categories", "method", "examples", "collection")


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
    bands: o.BandsOption = None,
    stretch: o.StretchOption = None,
    model: o.ModelOption = None,
    vectors: o.VectorsOption = None,
    encoder: o.EncoderOption = None,
    graph: o.GraphOption = None,
    device: o.DeviceOption = o.Device.AUTO,
    seed: o.SeedOption = 0,
    force: o.ForceOption = False,
    as_json: o.JsonOption = False,
) -> None:
    """Measure accuracy on labelled images. With splits, a DAN is trained anew for each."""
    from .. import classifiers as c
    from ..kg.categories import as_categories

    if report:
        check_output(report, "report")
    if more_tables and not table:
        raise InputError(f"Unexpected argument {more_tables[0]}. Give one folder, and label tables after --table.")
    rendering = o.given(bands=bands, stretch=stretch)
    training = ("class_vectors", "words", "repeats")
    if table:
        _refuse(context, "--table", "half", "splits", "unseen_count", "vectors", *_EVIDENCE, *training)
        tagger = c.Tagger(graph, model=model, encoder=encoder, device=device)
        result = c.evaluate_tags(tagger, images, [*table, *(more_tables or ())], progress=True, **rendering)
    elif splits or unseen_count:
        _refuse(context, "Splits", "model", "examples", "labels", "categories", "half")
        if splits:
            _refuse(context, "--splits", "unseen_count", "repeats")
            plan = c.read_splits(splits, images, **rendering)
        else:
            plan = c.random_splits(images, unseen_count or 0, repeats, seed, **rendering)
        lender = c.ZeroShotClassifier(graph, vectors=vectors, encoder=encoder, device=device, progress=True)
        settings = c.DanSettings(class_vectors=class_vectors, use_words=words, seed=seed)
        result = c.evaluate_splits(lender, plan, method=method, collection=collection, settings=settings)
    else:
        _refuse(context, "A run without --splits or --unseen-count", *training)
        classifier = c.open_classifier(
            model, graph=graph, vectors=vectors, encoder=encoder, device=device, progress=True
        )
        if classifier.labels:
            _refuse(context, "A student", *_EVIDENCE)
        result = c.evaluate(
            classifier,
            images,
            ",".join(labels or ()),
            as_categories(categories),
            method,
            examples=examples,
            collection=collection,
            only_half=half,
            progress=True,
            **rendering,
        )
    _show(context, result, report, as_json)
    raise typer.Exit(1 if result.unreadable else 0)


def _refuse(context: typer.Context, mode: str, *names: str) -> None:
    """An option that would have no effect is a mistake."""
    for option in context.command.params:
        if option.name in names and context.params[option.name] not in (option.default, ()):
            flag = (option.secondary_opts or option.opts)[0]
            raise InputError(f"{mode} can't take {flag}. Leave it out.")


def _show(context: typer.Context, result: Evaluation, report: Path | None, as_json: bool) -> None:
    result.record["command"] = shlex.join(["rskg", *context.obj])
    for note in result.notes:
        print_note(f"Note: {note}")
    for error in result.unreadable:
        print_note(f"Error: {error} It was left out.")
    if as_json and result.is_multilabel:
        print_json({**result.metrics, "labels": result.label_metrics, "record": result.record})
    elif as_json:
        print_json(
            {**result.metrics, "classes": result.class_accuracies, "splits": result.splits, "record": result.record}
        )
    else:
        if vectors := result.record["vectors"]:
            print_note(f"Vectors: {vectors}")
        print_table((name.replace("_", " "), f"{value:.3f}") for name, value in result.metrics.items())
        print()
        print_table(_label_rows(result) if result.is_multilabel else _class_rows(result))
    if report:
        from ..classifiers.evaluation.report import write_report

        write_report(result, report)
        print_note(f"Wrote {report}")


def _label_rows(result: Evaluation) -> Iterator[Sequence[object]]:
    yield "label", "images", "AP", "precision", "recall", "F1"
    for label, metrics in result.label_metrics.items():
        count, *values = metrics.values()
        yield label, count, *(f"{value:.3f}" if count else "-" for value in values)


def _class_rows(result: Evaluation) -> Iterator[Sequence[object]]:
    yield "class", "images", "accuracy", "most often taken for"
    for label, accuracy in result.class_accuracies.items():
        yield label, result.label_metrics[label]["images"], f"{accuracy:.3f}", result.mistaken_for.get(label, "-")
