"""One whole job, from rasters to a map."""

import hashlib
import logging
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..classifiers.cascade import BLOCK
from ..classifiers.models import open_classifier
from ..classifiers.pipeline import Pipeline, Runner, small_encoder
from ..classifiers.predictor import Predictor
from ..classifiers.results import NONE_THRESHOLD
from ..classifiers.task import Task
from ..classifiers.words.labels import Labels
from ..classifiers.zero_shot.classifier import ZeroShotClassifier
from ..classifiers.zero_shot.predictor import ZeroShotPredictor
from ..core.errors import InputError
from ..core.files import FilePath, file_stamps
from ..core.notes import Note, NoteKind
from ..core.outputs import check_output, protecting
from ..core.progress import work_bar
from ..core.saved_model import MANIFEST_FILE
from ..embeddings import VectorsSource
from ..encoders.interface import encode_chips
from ..encoders.pretrained import EncoderSource
from ..imagery.containers import Member
from ..kg import GraphSource, KnowledgeGraph, load_graph
from ..kg.categories import Categories
from ..kg.legends import Legend, LegendSource, load_legend
from .areas import AreaReader, Areas, Tiles, gdal_environment
from .inputs import Layout, Plan, layout_files, make_plan
from .journal import Journal, Source, open_journal
from .legend_labels import describe_labels, pick_labels
from .outputs.formats import check_outputs, write_tile_map
from .outputs.key import MapKey, make_key
from .outputs.marks import PREVIEW
from .outputs.pictures import write_preview
from .outputs.summary import ClassArea
from .remote import remote_stamps
from .sources import Rasters

_MOST_AT_A_TIME = 1_000_000


@dataclass(frozen=True)
class MapResult:
    """What `make_map` found and wrote."""

    #: The tiles or parcels that got a label.
    tiles: int
    seconds: float
    by_large_model: int
    without_data: int
    #: Those of `tiles` that probably show none of the labels.
    none_of_these: int
    #: Largest first.
    classes: list[ClassArea]
    #: The legend's broader classes, each with the sum of the classes under it.
    parents: list[ClassArea]
    files: list[str]
    #: Each raster's bands and scaling.
    renderings: dict[str, str]
    notes: list[Note]
    #: The graph vectors that were used: `bundled`, or their folder. None if the model reads none.
    vectors: str | None


def make_map(
    rasters: Rasters,
    out: FilePath | Iterable[FilePath],
    labels: Labels | Task[Any] = None,
    categories: Categories = None,
    *,
    legend: LegendSource | None = None,
    graph: KnowledgeGraph | GraphSource = None,
    model: FilePath | None = None,
    vectors: VectorsSource = None,
    encoder: EncoderSource = None,
    layout: Layout | None = None,
    exact: bool = False,
    collection: bool = False,
    ray: str | None = None,
    device: str = "auto",
    progress: bool = False,
    force: bool = False,
    **options: Any,
) -> MapResult:
    """Give every tile or parcel of some rasters a label, and write the map.

    Args:
        rasters: Files, folders, URLs of COGs, PIL images or arrays.
        out: One or more files. The extension picks the format.
        labels, categories, options: As for `ZeroShotClassifier.prepare`, whose result may replace them all.
        legend: A file, or a bundled legend's name. It gives the labels with their codes, colours and parents.
            Labels then pick some of its classes.
        graph, model, vectors, encoder, device, progress: As for `open_classifier`.
        layout: How the rasters are read and cut up. What it leaves out is taken from the model.
        exact: Run the large model on every tile, and not the fast path.
        collection: Learn from the tiles as a whole.
        ray: A cluster's address, or `local`.
        force: Let an output replace a file that is not an earlier map.

    Example:
        >>> largest = make_map("scene.tif", "map.gpkg", "beach,forest", layout=Layout(tile="128m")).classes[0]
    """
    started, layout = time.perf_counter(), layout or Layout()
    paths = [Path(path) for path in ([out] if isinstance(out, str | os.PathLike) else out)]
    if isinstance(labels, str | os.PathLike) and os.path.isfile(Path(labels, MANIFEST_FILE)):  # noqa: PTH113
        raise InputError(f"{labels} is a model, where the labels belong. Give it as model=.")
    is_prepared = not (labels is None or isinstance(labels, Iterable))
    if is_prepared and (not isinstance(labels, Task) or categories or graph or model or vectors or encoder or options):
        raise InputError("Give make_map either labels, with any categories and models, or classifier.prepare(...).")
    loaded = None if legend is None else load_legend(legend)
    picked = pick_labels(loaded, labels) if loaded and not isinstance(labels, Task) else []

    def prepare() -> Task[Any]:
        if isinstance(labels, Task):
            return labels
        classifier = open_classifier(
            model, graph=graph, vectors=vectors, encoder=encoder, device=device, progress=progress
        )
        described = categories
        if loaded and isinstance(classifier, ZeroShotClassifier):
            described = describe_labels(loaded, picked, categories, classifier.graph)
        task = classifier.prepare(picked or labels, described, bands=layout.bands, stretch=layout.stretch, **options)
        task = replace(task, notes=[*loaded.notes, *task.notes]) if loaded else task
        for note in task.notes:
            logging.getLogger(__name__).info("Note: %s", note)
        return task

    with gdal_environment(), ExitStack() as stack:
        # A user's model may know how to read the rasters. The bundled one is fetched only once the input has passed.
        task = prepare() if is_prepared or model else None
        plan = make_plan(rasters, layout, task)
        inputs = (*plan.files, *layout_files(layout), categories, legend, graph, model)
        stack.enter_context(protecting(*inputs, force=force))
        check_outputs(paths, plan)
        task = task or prepare()
        key = _key(task, graph, loaded)
        plan.log_notes()
        areas, predictor = plan.areas, task.predictor
        stack.enter_context(gdal_environment(areas.scenes))
        outside = areas.outside_area() if isinstance(areas, Tiles) else np.zeros(0, dtype=np.int64)
        small = small_encoder(len(areas) - len(outside), device) if predictor.learns_from_sets and not exact else None
        pipeline = Pipeline(
            predictor, stack.enter_context(_runner(areas, ray, device)), collection=collection, small=small
        )
        stamps = remote_stamps(areas.scenes)
        identity = f"{_digest(plan, predictor)} {task.labels} {pipeline.name} {plan.renderings} {stamps}"
        journal = stack.enter_context(open_journal(identity, len(areas), len(task.labels), resume=all(stamps)))
        journal.leave_out(outside)
        _answer_pending(pipeline, journal, Source.LARGE if predictor.learns_from_sets else Source.SMALL, progress)
        written = write_tile_map(paths, plan, journal.rows, key, pipeline.name)
        empty, unfit = journal.count(Source.NO_DATA), int(np.count_nonzero(journal.rows["none"] > NONE_THRESHOLD))
        notes = [*task.notes, *plan.notes]
        if empty == len(areas):
            notes.append(Note("No pixel has data, so the map is empty.", NoteKind.DATA))
        return MapResult(
            tiles=len(areas) - empty,
            seconds=time.perf_counter() - started,
            by_large_model=journal.count(Source.LARGE),
            without_data=empty - len(outside) + (len(plan.layer.shapes) - len(areas) if plan.layer else 0),
            none_of_these=unfit,
            classes=written.classes,
            parents=written.parents,
            files=written.files,
            renderings=plan.renderings,
            notes=notes,
            vectors=predictor.vectors,
        )


def preview(
    rasters: Rasters, out: FilePath, task: Task[Any] | None = None, *, layout: Layout | None = None, force: bool = False
) -> None:
    """Write a PNG of what a model would see.

    Args:
        rasters, layout, force: As for `make_map`.
        out: The PNG file.
        task: What `prepare` gives, if the model's own bands, scaling and tile size should apply.

    Example:
        >>> preview("scene.tif", "preview.png", layout=Layout(tile="128m"))
    """
    if Path(out).suffix.lower() != ".png":
        raise InputError(f"Can't write the preview to {out}: it must end in .png.")
    layout = layout or Layout()
    with gdal_environment():
        plan = make_plan(rasters, layout, task)
        with protecting(*plan.files, *layout_files(layout), force=force):
            check_output(Path(out), PREVIEW)
            plan.log_notes()
            write_preview(Path(out), plan.areas, plan.renderings)


def _key(task: Task[Any], graph: KnowledgeGraph | GraphSource, legend: Legend | None) -> MapKey:
    if isinstance(predictor := task.predictor, ZeroShotPredictor):
        return make_key(task.labels, predictor.space.graph, predictor.candidates, legend)
    return make_key(task.labels, load_graph(graph), legend=legend)


@contextmanager
def _runner(areas: Areas, ray: str | None, device: str) -> Iterator[Runner]:
    if ray:
        from .on_ray import RayRunner, connected

        with connected(ray), closing(RayRunner(areas, device)) as runner:
            yield runner
    else:
        with closing(AreaReader(areas)) as read:
            yield partial(encode_chips, read=read)


def _answer_pending(pipeline: Pipeline, journal: Journal, source: Source, progress: bool) -> None:
    """A stopped job starts its last block again, and finds the large model's features in the cache."""
    count, memory = len(journal.rows), journal.folder / "memory.safetensors"
    pipeline.cascade.load(memory)
    with work_bar("Mapping", count, count - journal.count(Source.PENDING), show=progress) as advance:
        for numbers in journal.pending(_MOST_AT_A_TIME if pipeline.is_streaming else BLOCK):
            for number, answer in zip(numbers, pipeline.answers(numbers, advance), strict=True):
                journal.record(number, answer, source if answer.features else Source.SMALL)
            pipeline.cascade.save(memory)


def _digest(plan: Plan, predictor: Predictor[Any]) -> str:
    content, areas = hashlib.sha256(predictor.fingerprint()), plan.areas
    content.update(repr((plan.files, file_stamps(plan.files))).encode())
    for part in (part for scene in areas.scenes for part in scene.parts if not isinstance(part, Path | Member)):
        content.update(part.encode() if isinstance(part, str) else np.asarray(part).tobytes())
    content.update(repr([scene.product.crs for scene in areas.scenes]).encode())
    if isinstance(areas, Tiles):
        content.update(repr(areas.grids).encode())
        shapes = [grid.area for grid in areas.grids if grid.area is not None]
    else:
        shapes = list(areas.outlines)
    content.update(b"".join(shapely.to_wkb(shapes)))
    return content.hexdigest()
