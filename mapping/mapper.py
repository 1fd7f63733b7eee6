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
from ..core.outputs import check_output, protecting
from ..core.progress import work_bar
from ..core.saved_model import MANIFEST_FILE
from ..kg import GraphSource, KnowledgeGraph
from ..kg.categories import Categories
from .areas import Tiles, gdal_environment
from .inputs import Layout, Plan, Rasters, make_plan
from .journal import Source, open_journal
from .labelling import Labelling
from .legend import PREVIEW
from .outputs import check_outputs, write_outputs
from .pictures import write_preview
from .remote import remote_stamps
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
    #: The graph vectors that were used: `bundled`, or the folder that holds them. None if the model reads none.
    vectors: str | None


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
    force: bool = False,
) -> MapResult:
    """Map files, folders or a COG's URL into each `out`, whose extension picks the format. `task` is a list of
    labels, for `model` on `graph`, or else what a classifier's `prepare` gives. Its bands, scaling and tile size
    apply where `layout` has none. A function that gives a task is called after the rasters are planned, so it has no
    say in those.
    `ray` is a cluster's address, or `local`. `force` lets an output replace a file that is not an earlier map."""
    started, layout = time.perf_counter(), layout or Layout()
    paths = [Path(path) for path in ([out] if isinstance(out, str | os.PathLike) else out)]

    def prepare() -> Task | StudentTask:
        if callable(task):
            return task()
        if isinstance(task, str | os.PathLike) and os.path.isfile(Path(task, MANIFEST_FILE)):  # noqa: PTH113
            raise InputError(f"{task} is a model, where the labels belong. Give it as model=.")
        if task is None or isinstance(task, Iterable):
            classifier = open_classifier(model, graph=graph, device=device, progress=progress)
            return classifier.prepare(task, categories, bands=layout.bands, stretch=layout.stretch)
        if categories or graph or model or not hasattr(task, "notes"):
            raise InputError(
                "Give make_map either labels, with any categories, graph and model, or classifier.prepare(...)."
            )
        return task

    with gdal_environment(), protecting(layout.polygons, categories, graph, model, force=force), ExitStack() as stack:
        # A user's model may know how to read the rasters. The bundled one loads only once the input has passed.
        prepared = prepare() if model or hasattr(task, "notes") else None
        plan = make_plan(rasters, layout, prepared)
        stack.enter_context(protecting(*plan.files))
        check_outputs(paths, plan)
        task = prepared or prepare()
        stack.enter_context(gdal_environment(plan.areas.sheets))
        method = _choose_method(task, len(plan.areas), exact, collection, device)
        runner: Runner = LocalRunner(plan.areas)
        if ray:
            from .on_ray import RayRunner, connected

            stack.enter_context(connected(ray))
            runner = RayRunner(plan.areas, device)
        stamps = remote_stamps([sheet.scene for sheet in plan.areas.sheets])
        identity = f"{_identity(plan, task.labels, method)} {stamps}"
        journal = stack.enter_context(open_journal(identity, len(plan.areas), len(task.labels), resume=all(stamps)))
        with work_bar(
            "Mapping", len(plan.areas), len(plan.areas) - journal.count(Source.PENDING), show=progress
        ) as advance:
            method.run(Labelling(runner, journal, advance))
        classes = class_areas(plan.areas, plan.overlaps, journal.rows, task.labels)
        empty = journal.count(Source.NO_DATA)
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
            vectors=task.vectors,
        )


def preview(
    rasters: Rasters,
    out: FilePath,
    layout: Layout | None = None,
    *,
    task: Task | StudentTask | None = None,
    force: bool = False,
) -> None:
    """Write a PNG of what the model would see, with any bands, scaling and tile size that `task` has."""
    if Path(out).suffix.lower() != ".png":
        raise InputError(f"Can't write the preview to {out}: it must end in .png.")
    layout = layout or Layout()
    with gdal_environment():
        plan = make_plan(rasters, layout, task)
        with protecting(*plan.files, layout.polygons, force=force):
            check_output(Path(out), PREVIEW)
            write_preview(Path(out), plan.areas, plan.areas.grids[0] if isinstance(plan.areas, Tiles) else None)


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
