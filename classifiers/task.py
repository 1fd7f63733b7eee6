"""A prepared job: a predictor, with all that is needed to run it on a user's images."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Generic, TypeVar

from ..core.errors import ImageError
from ..core.notes import Note
from ..core.progress import work_bar
from ..imagery.folders import expand_sources
from ..imagery.rendering import Rendering
from ..imagery.scenes import Images, Scene
from .cascade import FEWEST_IMAGES
from .pipeline import Pipeline, small_encoder
from .predictor import Predictor

_MOST_NOTES = 30
Result = TypeVar("Result")


@dataclass(frozen=True)
class Task(Generic[Result]):
    """What the `prepare` method of a classifier or a tagger gives. It takes any number of images."""

    #: @private
    predictor: Predictor[Result]
    #: How the request was understood.
    notes: list[Note]
    #: The bands and stretch that were given or, failing that, that the model was trained with.
    rendering: Rendering
    #: The size of the tiles that the model was trained on, such as 256 or '128m', if it was trained on a raster's.
    tile: int | str | None = None
    #: Where the fast path's small model runs.
    device: str = "auto"
    progress: bool = False

    @property
    def labels(self) -> list[str]:
        return self.predictor.labels

    def classify(
        self, images: Images, *, collection: bool = False, fast: bool = False
    ) -> Iterator[Result | ImageError]:
        """Each image's result, or why it has none, in order.

        Args:
            images: Files, folders, PIL images or arrays: one, or many.
            collection: Learn from the images as a whole. The results then come once all are ready.
            fast: Let a small model take the easy images of a large set.

        Example:
            >>> results = list(ZeroShotClassifier().prepare("beach,forest").classify("tiles/"))
        """
        scenes, small = expand_sources(images, self.rendering), None
        if fast and self.predictor.learns_from_sets:
            first = list(islice(scenes, FEWEST_IMAGES))
            scenes, small = chain(first, scenes), small_encoder(len(first), self.device)
        pipeline = Pipeline(self.predictor, collection=collection, small=small)
        return self._results(pipeline, scenes, len(images) if isinstance(images, list) else 0)

    def _results(self, pipeline: Pipeline, scenes: Iterable[Scene], total: int) -> Iterator[Result | ImageError]:
        notes = self.notes[:_MOST_NOTES]  # every result repeats them
        if left_out := len(self.notes) - len(notes):
            notes.append(Note(f"And {left_out:,} more notes."))
        is_shown = self.progress and total > 0 and not pipeline.is_streaming
        with work_bar("Encoding", total, 0, show=is_shown) as advance:
            for answer in pipeline.answers(scenes, advance):
                yield answer.chip.error or self.predictor.result(answer, notes)


def raise_unreadable(outcomes: Iterable[Result | ImageError]) -> list[Result]:
    results = []
    for outcome in outcomes:
        if isinstance(outcome, ImageError):
            raise outcome
        results.append(outcome)
    return results
