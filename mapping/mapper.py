"""One whole job, from rasters to a map."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely

from ..classifiers import open_classifier
from ..classifiers.candidates import Labels
from ..classifiers.distillation.inference import StudentTask
from ..classifiers.fast import small_viewer_for
from ..classifiers.viewers import large_viewer, student_viewer
from ..core.errors import InputError
from ..core.files import FilePath, file_stamps
from ..core.progress import work_bar
from ..core.saved_model import MANIFEST_FILE
from ..kg import GraphSource, KnowledgeGraph
from ..kg.categories import Categories
from .areas import Tiles, gdal_environment
from .inputs import Layout, Plan, Rasters, make_plan
from .journal import Source, open_journal
from .labelling import Labelling
from .outputs import check_not_inputs, check_outputs, write_outputs
from .pictures import write_preview
from .runners import LocalRunner, Runner
from .summary import ClassArea, class_areas

if TYPE_CHECKING:
    from ..classifiers import Task


@dataclass(frozen=True)
class MapResult:
    #: The tiles or parcels that got a label.
    tiles: int
    seconds: float
    by_large_model: int
    without_data: int
    classes: list[ClassArea]
    files: list[str]
    #: Each raster's bands and scaling.
    renderings: dict[str, str]
    notes: list[str]


@dataclass(frozen=True)
class _Method:
    name: str
    #: Differs between any two that would answer differently.
    identity: bytes
    run: Callable[[Labelling], None]


def make_map(
    rasters: Rasters,
    out: FilePath | Iterable[FilePath],
    task: Task | StudentTask | Callable[[], Task | StudentTask] | Labels = None,
    *,
    categories: Categories = None,
    graph: KnowledgeGraph | GraphSource = None,
    model: FilePath | None = None,
    layout: Layout | None = None,
    exact: bool = False,
    collection: bool = False,
    ray: str | None = None,
    device: str = "auto",
    progress: bool = False,
) -> MapResult:
    """Map files, folders or a COG's URL into each `out`, whose extension picks the format. `task` is a list of
    labels, for `model` on `graph`, or else what a classifier's `prepare` gives.
    `ray` is a cluster's address, or `local`."""
    started, layout = time.perf_counter(), layout or Layout()
    paths = [Path(path) for path in ([out] if isinstance(out, str | os.PathLike) else out)]
    with gdal_environment(), ExitStack() as stack:
        plan = make_plan(rasters, layout)
        check_outputs(paths, plan, layout.polygons)
        stack.enter_context(gdal_environment(plan.areas.sheets))
        task = task() if callable(task) else task  # only now, so that bad input is refused before a model loads
        if isinstance(task, str | os.PathLike) and os.path.isfile(Path(task, MANIFEST_FILE)):  # noqa: PTH113
            raise InputError(f"{task} is a model, where the labels belong. Give it as model=.")
        if task is None or isinstance(task, Iterable):
            task = open_classifier(model, graph=graph, device=device, progress=progress).prepare(task, categories)
        elif categories or graph or model or not hasattr(task, "notes"):
            raise InputError(
                "Give make_map either labels, with any categories, graph and model, or classifier.prepare(...)."
            )
        method = _choose_method(task, len(plan.areas), exact, collection, device)
        runner: Runner = LocalRunner(plan.areas)
        if ray:
            from .on_ray import RayRunner, connected

            stack.enter_context(connected(ray))
            runner = RayRunner(plan.areas, device)
        journal = stack.enter_context(
            open_journal(_identity(plan, task.labels, method), len(plan.areas), len(task.labels))
        )
        with work_bar(
            "Mapping", len(plan.areas), len(plan.areas) - journal.count(Source.PENDING), show=progress
        ) as advance:
            method.run(Labelling(runner, journal, advance))
        classes, empty = class_areas(plan.areas, journal.rows, task.labels), journal.count(Source.NO_DATA)
        files = write_outputs(paths, plan, journal.rows, task.labels, classes, method.name)
        notes = task.notes + ["No pixel has data, so the map is empty."] * (empty == len(plan.areas))
        outside = len(plan.layer.shapes) - len(plan.areas) if plan.layer else 0
        return MapResult(
            tiles=len(plan.areas) - empty,
            seconds=time.perf_counter() - started,
            by_large_model=journal.count(Source.LARGE),
            without_data=empty + outside,
            classes=classes,
            files=list(map(str, files)),
            renderings=plan.renderings,
            notes=notes,
        )


def preview(rasters: Rasters, out: FilePath, layout: Layout | None = None) -> None:
    """Write a PNG of what the model would see."""
    if Path(out).suffix.lower() != ".png":
        raise InputError(f"Can't write the preview to {out}: it must end in .png.")
    with gdal_environment():
        areas = (plan := make_plan(rasters, layout or Layout())).areas
        check_not_inputs([Path(out)], plan.files)
        write_preview(Path(out), areas, areas.grids[0] if isinstance(areas, Tiles) else None)


def _choose_method(task: Task | StudentTask, count: int, exact: bool, collection: bool, device: str) -> _Method:
    if isinstance(task, StudentTask):
        task.check_options(collection=collection)
        student, columns = student_viewer(task.classifier, device), task.columns
        return _Method(
            "student",
            task.classifier.student.onnx,
            lambda job: job.each_alone(student, lambda logits: logits[:, columns], Source.SMALL),
        )
    large, logits_of = large_viewer(task.features, device), task.collection_logits if collection else task.logits
    identity, suffix = task.fingerprint, ", as a collection" * collection
    if not exact and (small := small_viewer_for(count, device)):
        return _Method(f"fast{suffix}", identity, lambda job: job.fast(large, small, logits_of))
    if collection:
        return _Method(f"exact{suffix}", identity, lambda job: job.as_collection(large, logits_of))
    return _Method("exact", identity, lambda job: job.each_alone(large, logits_of, Source.LARGE))


def _identity(plan: Plan, labels: list[str], method: _Method) -> str:
    content, areas = hashlib.sha256(method.identity), plan.areas
    content.update(repr((plan.files, file_stamps(plan.files))).encode())
    for part in (part for sheet in areas.sheets for part in sheet.scene.parts if not isinstance(part, Path)):
        content.update(part.encode() if isinstance(part, str) else np.asarray(part).tobytes())
    content.update(repr(areas.grids).encode() if isinstance(areas, Tiles) else b"".join(shapely.to_wkb(areas.outlines)))
    return f"{content.hexdigest()} {labels} {method.name} {plan.renderings}"
