"""Encoding the rasters of a pixel map, after which any labels and examples can be mapped in seconds."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from ...classifiers.pipeline import Runner
from ...classifiers.zero_shot.predictor import ZeroShotPredictor
from ...core.arrays import Floats
from ...core.progress import work_bar
from ...encoders.pretrained import PretrainedEncoder
from ..areas import AreaReader, Areas
from .cells import Cells, detail_encoder
from .examples import Examples
from .features import SWIR, Describer, FeatureSpace
from .learning import BORROWED, OWN, PixelModel, Trust, is_familiar, learn
from .painting import Painter, Painting
from .regions import Sight, look_at
from .sample import Sample, draw_sample
from .spectral_facts import adapted
from .storage import KeptFeatures, Scratch
from .survey import Survey
from .views import lay_views, numbers_in
from .words import soft_labels

# Up to so many pixels, a job also gets cells of 8 pixels, which take four times as long as those of 16.
_FINE_CELLS_UP_TO = 12_000_000
# In a satellite's pixels a road is one wide, so a small job of them gets cells of 4 too.
_FINEST_CELLS_UP_TO = 2_000_000
# Up to each of so many pixels, the model labels every pixel, and then every second one. Past that, every fourth.
_STRIDES_UP_TO = (3_000_000, 12_000_000)
# The sides of the large encoder's windows. From so many metres a pixel, the smallest would hold several places.
_WINDOW_SIDES = (256, 512, 1_024)
_COARSE_METRES, _COARSE_WINDOW_SIDES = 4, (128, 256, 512)
_SAMPLED_WINDOWS = 128
_EXACT_WINDOWS = 1_024
# How much of the soft labels a second opinion replaces: the scene's own spectra, and another scene's examples.
_ADAPTED_SHARE, _BORROWED_SHARE = 0.7, 0.6


@dataclass(frozen=True)
class EncodedRasters:
    """All that a pixel map needs of its rasters. It depends on no label or example."""

    describer: Describer
    detail: PretrainedEncoder
    sample: Sample
    space: FeatureSpace
    #: The sampled pixels' features.
    vectors: Floats
    sight: Sight
    stride: int

    def learn(self, predictor: ZeroShotPredictor, examples: Examples, borrowed: Examples) -> PixelModel:
        """`borrowed` are the examples of a saved model."""
        labels = soft_labels(predictor, self.sight, self.sample.described, self.describer.survey.has_units)
        if len(borrowed.targets) and self.is_familiar(borrowed):
            examples = Examples.of_all([examples, borrowed])
        elif len(borrowed.targets):
            corrected = self._answers(self._fit(labels, borrowed, BORROWED), labels)
            labels = _BORROWED_SHARE * corrected + (1 - _BORROWED_SHARE) * labels
        model = self._fit(labels, examples)
        if not len(examples.targets) or SWIR not in self.sample.described:
            return model
        # The examples show where each class lies among the scene's spectra, and the scene shows how far it reaches.
        shares = self._answers(model, labels)
        shares[:, :-1] = adapted(shares[:, :-1], self.sample.described)
        return self._fit(_ADAPTED_SHARE * shares + (1 - _ADAPTED_SHARE) * labels, examples)

    def is_familiar(self, examples: Examples) -> bool:
        return is_familiar(self.space(examples.described), self.vectors)

    def _fit(self, labels: Floats, examples: Examples, trust: Trust = OWN) -> PixelModel:
        taught = self.space(examples.described) if len(examples.targets) else self.vectors[:0]
        return learn(self.vectors, labels, taught, examples.targets, trust)

    def _answers(self, model: PixelModel, like: Floats) -> Floats:
        """For the sample, as soft labels."""
        shares = np.zeros_like(like)
        shares[:, model.classes] = model.probabilities(self.vectors)
        return shares

    def paint(self, model: PixelModel, scratch: Scratch, progress: bool = False) -> list[Painting]:
        # Each thread has a block of its own, so the matrix products need no threads of theirs.
        with work_bar("Mapping", self.describer.survey.pixels, 0, show=progress) as advance, threadpool_limits(1):
            return Painter(self.describer, self.space, model, self.stride).paint(scratch, advance)


def window_sides(survey: Survey) -> tuple[int, ...]:
    return _COARSE_WINDOW_SIDES if _is_coarse(survey) else _WINDOW_SIDES


def _is_coarse(survey: Survey) -> bool:
    return (survey.pixel_metres[0] or 0) >= _COARSE_METRES


@contextmanager
def encode_rasters(
    survey: Survey,
    encoder: PretrainedEncoder,
    identity: str | None,
    runner: Callable[[Areas], AbstractContextManager[Runner]],
    *,
    exact: bool = False,
    at_once: int = 32,
    progress: bool = False,
) -> Iterator[EncodedRasters | None]:
    """None if no pixel has data. `identity` and `at_once` are as for `KeptFeatures`."""
    sizes: tuple[int, ...] = (16, 8) if exact or survey.pixels <= _FINE_CELLS_UP_TO else (16,)
    if survey.pixels <= _FINEST_CELLS_UP_TO and _is_coarse(survey):
        sizes += (4,)
    stride = 1 if exact else 1 << int(np.searchsorted(_STRIDES_UP_TO, survey.pixels))
    most_windows = _EXACT_WINDOWS if exact else _SAMPLED_WINDOWS
    views, detail = lay_views(survey, sizes, window_sides(survey)), detail_encoder(encoder)
    work = sum(len(numbers_in(levels)) for levels in views.for_detail.values())
    work += sum(min(len(numbers_in(levels)), most_windows) for levels in views.for_words.values())
    with ExitStack() as stack:
        scratch, reader = stack.enter_context(closing(Scratch())), stack.enter_context(closing(AreaReader(views)))
        encoded = None
        with runner(views) as run, work_bar("Encoding", work, 0, show=progress) as advance, threadpool_limits(1):
            kept = KeptFeatures(identity and f"{identity} {survey.tone.tobytes().hex()}", run, at_once, advance)
            cells = {size: Cells(views, size, detail, kept, scratch) for size in sizes}
            describer = Describer(survey, reader, cells)
            if all(own.has_data for own in cells.values()) and (sample := draw_sample(views, describer, most_windows)):
                space = FeatureSpace.fit(sample.described)
                vectors = space(sample.described)
                sight = look_at(sample, vectors, views, survey.pixel_metres, encoder, kept)
                encoded = EncodedRasters(describer, detail, sample, space, vectors, sight, stride)
        yield encoded
