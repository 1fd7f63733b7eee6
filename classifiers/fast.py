"""Classifying many images by the fast path."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Floats, Indices
from ..core.errors import EncoderUnavailableError, ImageError
from ..core.progress import track
from ..imagery import ImageSource
from ..imagery.encoding import encode_each, in_chunks, raise_unreadable
from .cascade import BLOCK, FEWEST_IMAGES, Cascade
from .results import Classification, brief, ranked
from .viewers import Viewer, small_viewer

if TYPE_CHECKING:
    from .task import Task


def small_viewer_for(images: int, device: str) -> Viewer | None:
    """None if the fast path isn't worth taking, or can't be taken."""
    if images < FEWEST_IMAGES:
        return None
    try:
        return small_viewer(device)
    except EncoderUnavailableError as error:
        logging.getLogger(__name__).warning("The large model does all the work, which is slower. %s", error)
        return None


def classify_fast(
    task: Task, images: Iterable[ImageSource], small: Viewer, collection: bool
) -> Iterator[Classification | ImageError]:
    cascade = Cascade(task.collection_logits if collection else task.logits, task.none_scores)
    for block in in_chunks(images, BLOCK):
        yield from _classify_block(task, block, small, cascade)


def _classify_block(
    task: Task, block: Sequence[ImageSource], small: Viewer, cascade: Cascade
) -> Iterator[Classification | ImageError]:
    glances = encode_each(block, lambda images: small(images).astype(np.float16))
    outcomes = list(track(glances, "Small model", "image", show=task.features.progress, total=len(block)))
    read = [(source, o.value) for source, o in zip(block, outcomes, strict=True) if not isinstance(o, ImageError)]

    def ask(rows: Indices) -> Floats:
        features = task.features.of_images([read[row][0] for row in rows])
        shown = track(features, "Large model", "image", show=task.features.progress, total=len(rows))
        return np.stack([feature.value for feature in raise_unreadable(shown)])

    answers = cascade.label(np.stack([vector for _, vector in read]), ask) if read else None
    rows = iter(zip(answers.scores, answers.sides.tolist(), answers.is_asked, strict=True) if answers else ())
    for outcome in outcomes:
        if isinstance(outcome, ImageError):
            yield outcome
        else:
            scores, none_score, is_asked = next(rows)
            predictions, method = ranked(task.labels, np.log(scores.clip(min=1e-30))), task.method
            yield Classification(
                outcome.image,
                predictions,
                none_score,
                method if is_asked else "small",
                brief(task.notes),
                rendering=outcome.rendering,
                vectors=task.vectors,
            )
