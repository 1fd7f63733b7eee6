"""What was taught on one scene, saved for the next.

The model holds the labels and the examples' features, and not a fitted classifier. The next scene is then mapped by
its own words too, so ground that is unlike every example is left to the words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter, ValidationError

from ...classifiers.zero_shot.predictor import ZeroShotPredictor
from ...core.errors import ModelError, describe_invalid, first_few
from ...core.files import FilePath
from ...core.notes import Note, NoteKind
from ...core.saved_model import Manifest, SavedModel, load_model, save_model
from ...kg.categories import Category
from ...kg.legends import Legend, LegendClass
from .encoding import EncodedRasters
from .examples import Examples
from .features import COLOUR, Described, FeatureSpace, cells_name, picked

KIND = "pixel-examples"
_TARGETS = "targets"
_NEIGHBOURS = 5
_COMPARED = 4_000
# Past this ratio of pixel sizes, the same ground looks different.
_MOST_RESCALING = 2.0


@dataclass(frozen=True)
class Request:
    """How the classes were described."""

    categories: tuple[Category, ...] = ()
    #: The legend's. Empty if there was none.
    classes: tuple[LegendClass, ...] = ()
    nodata: int | None = None
    #: After shrinking. None if the rasters weren't placed on the Earth.
    pixel_metres: float | None = None

    @classmethod
    def of(cls, categories: Sequence[Category], legend: Legend | None) -> Self:
        return cls(tuple(categories), legend.classes, legend.nodata) if legend else cls(tuple(categories))

    @property
    def legend(self) -> Legend | None:
        # As with a bundled one, the graph that is now in use may lack a category that it names.
        return Legend(self.classes, "the model's legend", self.nodata, is_bundled=True) if self.classes else None


_REQUEST = TypeAdapter(Request)


@dataclass(frozen=True)
class TaughtModel:
    manifest: Manifest
    request: Request
    #: The detail encoder's features are its own, and not one job's components.
    examples: Examples

    @classmethod
    def load(cls, folder: FilePath) -> Self:
        saved = load_model(folder, KIND)
        try:
            request = _REQUEST.validate_python(saved.manifest.settings.get("request"))
        except ValidationError as error:
            raise ModelError(f"The manifest of {folder} is damaged ({describe_invalid(error.errors())}).") from error
        described = {name: array.astype(np.float32) for name, array in saved.tensors.items() if name != _TARGETS}
        targets = saved.tensors[_TARGETS]
        if targets.max() >= len(saved.manifest.labels) + 1:
            raise ModelError(f"The manifest of {folder} is damaged: it has fewer labels than the examples do.")
        return cls(saved.manifest, request, Examples(described, targets))

    def examples_for(self, encoded: EncodedRasters, predictor: ZeroShotPredictor) -> tuple[Examples, list[Note]]:
        """In the terms of another job."""
        if self.manifest.encoder and (why := self.manifest.encoder.mismatch(encoded.detail.record, "model")):
            raise ModelError(f"{why} Name that encoder in RSKG_DETAIL_ENCODER.")
        labels, notes = self.manifest.labels, []
        found = [*map(predictor.find_label, labels), len(predictor.labels)]
        targets = np.array([-1 if position is None else position for position in found])[self.examples.targets]
        if strays := [labels[n] for n in np.unique(self.examples.targets[targets < 0])]:
            notes.append(Note(f"The model's examples of {first_few(strays)} are left out, as no label names them."))
        then, now = self.request.pixel_metres, working_metres(encoded)
        if then and now and max(then / now, now / then) > _MOST_RESCALING:
            text = f"The model was taught on pixels of {then:g} m, and these are {now:g} m. Its examples are left out."
            return Examples(), [Note(text, NoteKind.WARNING)]
        if (targets < 0).all():
            return Examples(), notes
        described = picked(self.examples.described, targets >= 0)
        for size, cells in encoded.describer.cells.items():
            if (name := cells_name(size)) in described:
                described[name] = cells.basis.project(described[name])
        return Examples(_completed(described, encoded.sample.described), targets[targets >= 0]), notes


def save_taught(
    folder: Path, encoded: EncodedRasters, examples: Examples, labels: list[str], request: Request, **settings: Any
) -> None:
    described = dict(examples.described)
    for size, cells in encoded.describer.cells.items():
        described[cells_name(size)] = cells.basis.restore(described[cells_name(size)]).astype(np.float16)
    counts = np.bincount(examples.targets, minlength=len(labels)).tolist()
    manifest = Manifest(
        kind=KIND,
        encoder=encoded.detail.record,
        labels=labels,
        settings=settings | {"request": _REQUEST.dump_python(request, mode="json", exclude_defaults=True)},
        training_data={"example_pixels": dict(zip(labels, counts, strict=False))},
    )
    save_model(folder, SavedModel(manifest, described | {_TARGETS: examples.targets}))


def working_metres(encoded: EncodedRasters) -> float | None:
    survey = encoded.describer.survey
    return survey.pixel_metres[0] and survey.pixel_metres[0] * survey.shrinks[0]


def _completed(described: Described, sample: Described) -> Described:
    """With the job's kinds of feature. One that they lack, such as a band, comes from the pixels most like each."""
    shared = [name for name in sample if name in described]
    if len(shared) == len(sample):
        return {name: described[name] for name in sample}
    sample = picked(sample, slice(None, None, 1 + len(sample[COLOUR]) // _COMPARED))
    known, wanted = ({name: part[name] for name in shared} for part in (sample, described))
    space = FeatureSpace.fit(known)
    theirs = space(known)
    distances = np.square(theirs).sum(axis=1) - 2 * space(wanted) @ theirs.T
    nearest = np.argpartition(distances, min(_NEIGHBOURS, len(theirs)) - 1, axis=1)[:, :_NEIGHBOURS]
    return {name: wanted[name] if name in wanted else values[nearest].mean(axis=1) for name, values in sample.items()}
