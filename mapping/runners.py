"""Passing areas through a model in this process. `on_ray` does the same on a cluster."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..classifiers.viewers import Viewer
from ..core.arrays import Floats, Indices
from ..core.threads import map_on_threads
from ..imagery.encoding import in_chunks
from .areas import Areas, View

BATCH = 16


@dataclass(frozen=True)
class Seen:
    numbers: Indices
    #: The share of each area that has data.
    valid: Floats
    #: A row for each area that has some.
    vectors: Floats


class Runner(Protocol):
    def run(self, viewer: Viewer, numbers: Indices) -> Iterator[Seen]:
        """The batches may come in any order."""


@dataclass(frozen=True)
class LocalRunner:
    areas: Areas

    def run(self, viewer: Viewer, numbers: Indices) -> Iterator[Seen]:
        def see(batch: Sequence[tuple[np.int64, View]]) -> Seen:
            images = [view.image for _, view in batch if view.image]
            vectors = viewer(images) if images else np.zeros((0, 0), dtype=np.float32)
            return Seen(
                np.array([n for n, _ in batch]), np.array([view.valid for _, view in batch], np.float32), vectors
            )

        batches = in_chunks(zip(numbers, self.areas.views(numbers), strict=True), BATCH)
        return map_on_threads(see, batches) if viewer.uses_one_thread else map(see, batches)
