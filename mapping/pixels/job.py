"""The steps of a pixel map, in order."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ...classifiers.remembered import rendering_settings
from ...classifiers.zero_shot.predictor import ZeroShotPredictor
from ...core.errors import InputError
from ...core.notes import Note, NoteKind
from ..areas import Tiles
from ..grid import TileGrid
from ..labelled_features import LabelledFeatures
from ..outputs.class_raster import windows_of
from ..outputs.formats import write_pixel_map
from ..results import MapJob, MapResult
from ..running import open_runner, plan_identity
from .encoding import EncodedRasters, encode_rasters
from .examples import Drawn, Examples, describe_examples, keep_clicks, place_examples
from .features import band_name
from .painting import Painting
from .storage import Scratch
from .survey import survey_rasters
from .taught import Request, TaughtModel, save_taught, working_metres

# How many windows are encoded before their features are stored. A cluster needs more to keep busy.
_AT_ONCE, _AT_ONCE_ON_RAY = 32, 2_048
_EMPTY_BLOCK = 4_096


@dataclass(frozen=True)
class Teaching:
    """The examples of a pixel map, and where to save them."""

    drawn: LabelledFeatures | None
    model: TaughtModel | None
    save_to: Path | None
    #: Whether that is the model's own folder.
    replaces_model: bool
    request: Request


def map_pixels(job: MapJob, teaching: Teaching) -> MapResult:
    tiles, predictor = job.plan.areas, job.task.predictor
    assert isinstance(tiles, Tiles) and isinstance(predictor, ZeroShotPredictor)
    drawn = place_examples(teaching.drawn, tiles, job.key, predictor.find_label) if teaching.drawn else None
    survey = survey_rasters(tiles)
    job.add_notes([*survey.notes, *(drawn.notes if drawn else ())])
    identity, is_sure = plan_identity(job.plan)
    with ExitStack() as stack:
        encoding = encode_rasters(
            survey,
            predictor.encoder,
            identity if is_sure else None,
            partial(open_runner, ray=job.ray, device=job.device),
            exact=job.exact,
            at_once=_AT_ONCE_ON_RAY if job.ray else _AT_ONCE,
            progress=job.progress,
        )
        scratch = stack.enter_context(closing(Scratch()))
        if encoded := stack.enter_context(encoding):
            own, borrowed = _examples(job, encoded, predictor, drawn, teaching)
            examples = Examples.of_all([own, borrowed])
            if teaching.save_to and not len(examples.targets):
                raise InputError("No example applies to these rasters, so there is nothing to save as a model.")
            paintings = encoded.paint(encoded.learn(predictor, own, borrowed), scratch, job.progress)
            if drawn:
                keep_clicks(drawn, paintings)
        elif drawn or teaching.save_to:
            raise InputError("No pixel of the raster has data, so no example applies to it.")
        else:
            paintings = [Painting(scratch, n, grid.extent, _EMPTY_BLOCK) for n, grid in enumerate(tiles.grids)]
        method = f"pixels, from words{' and examples' if drawn or teaching.model else ''}"
        written = write_pixel_map(job.paths, job.plan, paintings, job.key, method, drawn.shapes if drawn else None)
        if encoded and teaching.save_to:
            request = replace(teaching.request, pixel_metres=working_metres(encoded))
            settings = rendering_settings(job.task.rendering, tiles.scenes)
            save_taught(teaching.save_to, encoded, examples, job.task.labels, request, **settings)
            written.files.append(str(teaching.save_to))
    labelled = sum(item.count for item in written.classes)
    return job.result(
        "pixels",
        written,
        labelled,
        by_large_model=encoded.sight.seen if encoded else 0,
        without_data=sum(map(_pixels_to_map, tiles.grids)) - labelled,
        none_of_these=sum(item.count for item in written.classes if item.label == job.key.unknown.label),
    )


def _pixels_to_map(grid: TileGrid) -> int:
    return sum(int(np.count_nonzero(grid.in_area(window))) for window in windows_of(grid.extent))


def _is_less(kept: Examples, saved: Examples) -> bool:
    bands = {name for name in saved.described if name.startswith(band_name(""))}
    return len(kept.targets) < len(saved.targets) or not bands <= kept.described.keys()


def _examples(
    job: MapJob, encoded: EncodedRasters, predictor: ZeroShotPredictor, drawn: Drawn | None, teaching: Teaching
) -> tuple[Examples, Examples]:
    """Those that were drawn on these rasters, and the model's."""
    own, notes = describe_examples(drawn, encoded.describer) if drawn else (Examples(), [])
    borrowed, more = teaching.model.examples_for(encoded, predictor) if teaching.model else (Examples(), [])
    job.add_notes([*notes, *more])
    if len(borrowed.targets) and encoded.is_familiar(borrowed):
        text = "If the model's examples were drawn on this ground, give 'rskg assess' their file with --examples."
        job.add_notes([Note(text, NoteKind.DATA)])
    if teaching.model and teaching.replaces_model and _is_less(borrowed, teaching.model.examples):
        raise InputError(
            "Some of the model's examples or bands don't apply here, and saving over it would lose them. "
            "Give another folder with --save-model (save_model= in Python)."
        )
    return own, borrowed
