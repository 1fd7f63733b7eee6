"""What a map job is given once its input has passed, and what it gives back."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..classifiers.task import Task
from ..core.notes import Note, NoteKind
from .inputs import Plan
from .outputs.formats import Written
from .outputs.key import MapKey
from .outputs.summary import ClassArea


@dataclass(frozen=True)
class MapResult:
    """What `make_map` found and wrote."""

    #: What was labelled: `pixels`, `tiles` or `parcels`.
    unit: str
    #: How many of them got a label.
    tiles: int
    seconds: float
    #: The tiles or parcels that the large model saw. For pixels, the windows.
    by_large_model: int
    without_data: int
    #: Those of `tiles` that probably show none of the labels. Pixels are then `unknown`.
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


@dataclass(frozen=True)
class MapJob:
    plan: Plan
    task: Task[Any]
    key: MapKey
    paths: list[Path]
    exact: bool
    ray: str | None
    device: str
    progress: bool
    #: By `time.perf_counter`.
    started: float
    notes: list[Note]

    def add_notes(self, notes: Iterable[Note]) -> None:
        for note in notes:
            logging.getLogger(__name__).info("Note: %s", note)
            self.notes.append(note)

    def result(self, unit: str, written: Written, labelled: int, **counts: int) -> MapResult:
        if not labelled:
            self.notes.append(Note("No pixel has data, so the map is empty.", NoteKind.DATA))
        return MapResult(
            unit=unit,
            tiles=labelled,
            seconds=time.perf_counter() - self.started,
            classes=written.classes,
            parents=written.parents,
            files=written.files,
            renderings=self.plan.renderings,
            notes=self.notes,
            vectors=self.task.predictor.vectors,
            **counts,
        )
