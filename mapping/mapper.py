"""One whole job, from rasters to a map."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..classifiers.task import Task
from ..classifiers.words.labels import Labels
from ..classifiers.zero_shot.predictor import ZeroShotPredictor
from ..core.errors import InputError
from ..core.files import FilePath
from ..core.outputs import check_output, protecting
from ..core.saved_model import MANIFEST_FILE, check_destination
from ..embeddings import VectorsSource
from ..encoders.pretrained import EncoderSource
from ..imagery.folders import LabelledImages
from ..kg import GraphSource, KnowledgeGraph
from ..kg.categories import Categories
from ..kg.legends import LegendSource
from .areas import Tiles, gdal_environment
from .classes import MapClasses
from .inputs import Layout, layout_files, make_plan
from .outputs.formats import check_outputs
from .outputs.marks import PREVIEW
from .outputs.pictures import write_preview
from .pixels import taught
from .pixels.encoding import window_sides
from .pixels.job import Teaching, map_pixels
from .pixels.survey import survey_rasters
from .pixels.views import lay_views
from .results import MapJob, MapResult
from .sources import Rasters
from .tile_map import map_tiles


def make_map(
    rasters: Rasters,
    out: FilePath | Iterable[FilePath],
    labels: Labels | Task[Any] = None,
    categories: Categories = None,
    *,
    legend: LegendSource | None = None,
    examples: LabelledImages | None = None,
    label_field: str | None = None,
    save_model: FilePath | None = None,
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
    runner: Callable[..., Any] | None = None,
    **options: Any,
) -> MapResult:
    """Label every pixel of some rasters, or the tiles or parcels that the layout asks for, and write the map.

    Args:
        rasters: Files, folders, URLs of COGs, PIL images or arrays.
        out: One or more files. The extension picks the format.
        labels, categories, options: As for `ZeroShotClassifier.prepare`, whose result may replace them all.
        legend: A file, or a bundled legend's name. It gives the labels with their codes, colours and parents.
            Labels then pick some of its classes.
        examples: A file of labelled points or polygons, or example images as for `ZeroShotClassifier.prepare`.
        label_field: The file's field that holds each class's name or code, if it isn't `label`.
        save_model: A folder to save that file's examples in, with the labels. Give it as `model` for the next scene.
        graph, model, vectors, encoder, device, progress: As for `open_classifier`.
        layout: How the rasters are read and cut up. What it leaves out is taken from the model.
        exact: Take no short cut on a large job.
        collection: Learn from the tiles as a whole. A map of pixels always does.
        ray: A cluster's address, or `local`.
        force: Let an output replace a file that is not an earlier map.
        runner: For `map_index`. From the plan and the task, it makes what gives the tiles' features.

    Example:
        >>> largest = make_map("scene.tif", "map.gpkg", "beach,forest").classes[0]
    """
    started, layout = time.perf_counter(), layout or Layout()
    paths = [Path(path) for path in ([out] if isinstance(out, str | os.PathLike) else out)]
    if isinstance(labels, str | os.PathLike) and os.path.isfile(Path(labels, MANIFEST_FILE)):  # noqa: PTH113
        raise InputError(f"{labels} is a model, where the labels belong. Give it as model=.")
    models = {"graph": graph, "model": model, "vectors": vectors, "encoder": encoder}
    classes = MapClasses(labels, categories, legend, examples, label_field, models, options, device, progress)
    with gdal_environment(), ExitStack() as stack:
        # A user's model may know how to read the rasters. The bundled one is fetched only once the input has passed.
        first = classes.prepare(layout) if model or isinstance(labels, Task) else None
        is_pixels = _labels_pixels(layout, first)
        if not is_pixels and (classes.drawn or classes.taught or save_model):
            raise InputError(
                "Drawn examples, and the models saved from them, are for maps of pixels. "
                "Leave out --tile, --stride, --polygons and any student, or give a folder of example images."
            )
        if save_model and not (classes.drawn or classes.taught):
            raise InputError("A model is saved from drawn examples. Give their file with --examples (examples=).")
        plan = make_plan(rasters, layout, first, for_pixels=is_pixels)
        inputs = (*plan.files, *layout_files(layout), categories, legend, examples, graph)
        is_extended = bool(model and save_model and Path(model).resolve() == Path(save_model).resolve())
        stack.enter_context(protecting(*inputs, None if is_extended else model, force=force))
        check_outputs(paths, plan)
        if save_model:
            check_destination(save_model, taught.KIND)
        task = classes.prepare(layout, plan.pixel_metres)
        job = MapJob(plan, task, classes.key(task), paths, exact, ray, device, progress, started, [])
        job.add_notes([*task.notes, *plan.notes])
        stack.enter_context(gdal_environment(plan.areas.scenes))
        if not is_pixels:
            return map_tiles(job, collection, runner(plan, task) if runner else None)
        request = taught.Request.of(classes.categories, classes.legend)
        folder = Path(save_model) if save_model else None
        return map_pixels(job, Teaching(classes.drawn, classes.taught, folder, is_extended, request))


def preview(
    rasters: Rasters,
    out: FilePath,
    task: Task[Any] | None = None,
    *,
    graph: KnowledgeGraph | GraphSource = None,
    model: FilePath | None = None,
    encoder: EncoderSource = None,
    layout: Layout | None = None,
    force: bool = False,
) -> None:
    """Write a PNG of what a model would see.

    Args:
        rasters, graph, model, encoder, layout, force: As for `make_map`.
        out: The PNG file.
        task: What `prepare` gives, in place of `model`. Its bands, scaling and tile size then apply.

    Example:
        >>> preview("scene.tif", "preview.png", layout=Layout(tile="128m"))
    """
    if Path(out).suffix.lower() != ".png":
        raise InputError(f"Can't write the preview to {out}: it must end in .png.")
    layout = layout or Layout()
    if model and not task:
        models = {"graph": graph, "model": model, "encoder": encoder}
        task = MapClasses(None, None, None, None, None, models, {}, "cpu", False).prepare(layout)
    is_pixels = _labels_pixels(layout, task)
    with gdal_environment():
        plan = make_plan(rasters, layout, task, for_pixels=is_pixels)
        with protecting(*plan.files, *layout_files(layout), force=force):
            check_output(Path(out), PREVIEW)
            if is_pixels and isinstance(plan.areas, Tiles):
                survey = survey_rasters(plan.areas)
                plan.notes.extend(survey.notes)
                views = lay_views(survey, (), window_sides(survey)[:1])
                write_preview(Path(out), plan.areas, plan.renderings, views, survey.tone.tolist())
            else:
                write_preview(Path(out), plan.areas, plan.renderings)
            plan.log_notes()


def _labels_pixels(layout: Layout, task: Task[Any] | None) -> bool:
    asks_for_areas = any(value is not None for value in (layout.tile, layout.stride, layout.polygons))
    return not asks_for_areas and (task is None or isinstance(task.predictor, ZeroShotPredictor))
