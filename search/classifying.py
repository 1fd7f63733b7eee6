"""Classifying from an index's vectors, with no encoding."""

import math
from collections.abc import Iterator
from typing import Any

from ..classifiers.pipeline import score_encoded
from ..classifiers.results import Classification
from ..classifiers.task import Task
from ..classifiers.zero_shot.predictor import ZeroShotPredictor
from ..core.errors import InputError
from ..core.threads import in_chunks
from ..encoders.interface import Encoded, Features
from ..imagery.chips import Chip
from .index import Index, image_path
from .manifest import check_encoder
from .store import VECTOR

_AT_ONCE = 1_024


def check_task(index: Index, task: Task[Any]) -> None:
    if not isinstance(task.predictor, ZeroShotPredictor):
        raise InputError("A student reads pixels, and an index has only vectors. Give it the images themselves.")
    if task.predictor.explainer:
        raise InputError("Explanations need the pixels, and an index has only vectors. Give the images themselves.")
    check_encoder(index.folder, index.snapshot().manifest, task.predictor.encoder.record)


def classify_index(index: Index, task: Task[Classification], *, collection: bool = False) -> Iterator[Classification]:
    """A result for each image of an index, and for each window of a raster, as `scene.tif[left,top,width,height]`.

    Args:
        index: Its vectors stand in for the images, which need not be there.
        task: What `ZeroShotClassifier.prepare` gives.
        collection: Learn from the images as a whole.

    Example:
        >>> from rskg.classifiers import ZeroShotClassifier
        >>> build_index("tiles/", "my-index")
        >>> results = list(classify_index(Index("my-index"), ZeroShotClassifier().prepare("beach,forest")))
    """
    check_task(index, task)
    snapshot = index.snapshot()
    notes = [*snapshot.notes, *task.notes]

    def encoded() -> Iterator[Encoded]:
        for batch in snapshot.table.batches(["image", "source", "window", "rendering", "pixel_metres", VECTOR]):
            names: dict[str, str] = {}
            for row, vector in zip(batch.drop_columns(VECTOR).to_pylist(), snapshot.vectors_in(batch), strict=True):
                name = names[row["source"]] = names.get(row["source"]) or image_path(snapshot, row)
                window = "[{},{},{},{}]".format(*row["window"]) if any(row["window"]) else ""
                metres = row["pixel_metres"] if math.isfinite(row["pixel_metres"]) else None
                yield Encoded(Chip(name + window, rendering=row["rendering"], pixel_metres=metres), Features(vector))

    groups = [list(encoded())] if collection else in_chunks(encoded(), _AT_ONCE)
    answers = (answer for group in groups for answer in score_encoded(task.predictor, group, collection=collection))
    return (task.predictor.result(answer, notes) for answer in answers)
