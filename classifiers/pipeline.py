"""From images, tiles or parcels to answers: each alone, as a collection, or by the fast path."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np

from ..core.arrays import Floats, Indices
from ..core.errors import EncoderUnavailableError, InputError
from ..core.threads import in_chunks
from ..encoders.interface import Encoded, Encoder, Features, ImageFeatures, encode_chips, readable_features, stack
from ..encoders.pretrained import PretrainedEncoder
from .cascade import BLOCK, FEWEST_IMAGES, Cascade
from .predictor import Answer, Predictor, Scores

SMALL_ENCODER = "timm/mobilenetv3_large_100.ra_in1k"
# For the progress bar: the small model's share of the time, and the share of images that it usually hands back.
_SMALL_SHARE = 0.1
_USUALLY_ASKED = 0.25

#: Gives the features of some items, in order. `encode_chips` does that in this process.
Runner = Callable[[Encoder, Iterable[Any]], Iterator[Encoded]]


def small_encoder(count: int, device: str) -> Encoder | None:
    """The fast path's cheap features. None if the path isn't worth taking for so few images, or can't be taken."""
    if count < FEWEST_IMAGES:
        return None
    try:
        return PretrainedEncoder(os.environ.get("RSKG_SMALL_ENCODER") or SMALL_ENCODER, device).dense("summary")
    except EncoderUnavailableError as error:
        logging.getLogger(__name__).warning("The large model does all the work, which is slower. %s", error)
        return None


class Pipeline:
    """One job. With a `small` encoder it takes the fast path, and keeps what it learns from one call to the next."""

    def __init__(
        self,
        predictor: Predictor[Any],
        run: Runner = encode_chips,
        *,
        collection: bool = False,
        small: Encoder | None = None,
    ) -> None:
        if collection and not predictor.learns_from_sets:
            raise InputError("This model can't learn from a collection. Leave --collection out, or the model.")
        self._predictor = predictor
        self.encoder = predictor.image_encoder(collection=collection)
        self._run = run
        self._collection = collection
        self._small = small
        self.cascade = Cascade(self._scores_and_none)

    @property
    def is_streaming(self) -> bool:
        """Whether each answer comes as soon as it is ready, and not once all are."""
        return not (self._collection or self._small)

    @property
    def name(self) -> str:
        path = "fast" if self._small else "exact" if self._predictor.learns_from_sets else self._predictor.method
        return f"{path}, as a collection" if self._collection else path

    def answers(self, items: Iterable[Any], advance: Callable[[float], object] = lambda _: None) -> Iterator[Answer]:
        """An answer for each item, in order. `advance` is told how many more items' worth of work is done."""
        if self._small:
            for block in in_chunks(items, BLOCK):
                yield from self._fast_answers(self._small, block, advance)
            return
        encoded = self._encoded(self.encoder, items, advance)
        for group in [list(encoded)] if self._collection else in_chunks(encoded, 1):
            yield from score_encoded(self._predictor, group, collection=self._collection)

    def _fast_answers(self, small: Encoder, block: Sequence[Any], advance: Callable[[float], object]) -> list[Answer]:
        answers, positions, cheap = list[Answer](), [], []
        for encoded in self._encoded(small, block, advance, _SMALL_SHARE):
            if encoded.features:
                positions.append(len(answers))
                cheap.append(encoded.features.pooled.astype(np.float16))
            answers.append(Answer(encoded.chip))
        work_left = (1 - _SMALL_SHARE) * len(block)
        asked: dict[int, ImageFeatures] = {}

        def ask(rows: Indices) -> Floats:
            nonlocal work_left
            pace = min((1 - _SMALL_SHARE) / _USUALLY_ASKED, work_left / 2 / len(rows))
            work_left -= pace * len(rows)
            in_order = sorted(rows.tolist())  # rasters are read fastest so
            found = self._encoded(self.encoder, (block[positions[row]] for row in in_order), advance, pace)
            asked.update(zip(in_order, readable_features(found), strict=True))
            return stack([asked[row] for row in rows]).pooled

        if cheap:
            for row, scores in enumerate(self.cascade.label(np.stack(cheap), ask)):
                chip = answers[positions[row]].chip
                answers[positions[row]] = Answer(chip, Scores(scores[:-1], scores[-1]), asked.get(row))
        advance(work_left)
        return answers

    def _encoded(
        self, encoder: Encoder, items: Iterable[Any], advance: Callable[[float], object], pace: float = 1
    ) -> Iterator[Encoded]:
        for encoded in self._run(encoder, items):
            advance(pace)
            yield encoded

    def _scores_and_none(self, pooled: Floats) -> Floats:
        scores = self._predictor.score(Features(pooled), collection=self._collection)
        return np.column_stack([scores.by_label, scores.none])


def score_encoded(predictor: Predictor[Any], encoded: Sequence[Encoded], *, collection: bool = False) -> list[Answer]:
    features = [one.features for one in encoded if one.features]
    if collection:  # it reads no dense features, and a copy of a whole set's would be large
        features = [Features(image.pooled) for image in features]
    scores = predictor.score(stack(features), collection=collection) if features else None
    rows = count()
    return [
        Answer(one.chip, scores.row(next(rows)), one.features) if scores and one.features else Answer(one.chip)
        for one in encoded
    ]
