"""Models that turn images into vectors, in a form that can be sent to another process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from PIL import Image

from ..core.arrays import Floats
from ..core.errors import ModelError
from ..core.saved_model import EncoderRecord
from ..imagery import Features

if TYPE_CHECKING:
    from .distillation.inference import StudentClassifier
    from .distillation.student import Student

Look = Callable[[Sequence[Image.Image]], Floats]


@dataclass
class Viewer:
    load: Callable[[], Look]
    #: Whether several threads should call it at once.
    uses_one_thread: bool = False
    #: The loaded model, which stays in its own process.
    look: Look | None = None

    def __call__(self, images: Sequence[Image.Image]) -> Floats:
        self.look = self.look or self.load()
        return self.look(images)

    def __reduce__(self) -> tuple[Any, ...]:
        return Viewer, (self.load, self.uses_one_thread)


def large_viewer(features: Features, device: str) -> Viewer:
    return Viewer(partial(_load_large, features.encoder.record, device), look=features.of_decoded)


def small_viewer(device: str) -> Viewer:
    from ..imagery.small_encoder import SmallEncoder, small_encoder_name

    load = partial(SmallEncoder, small_encoder_name(), device)
    return Viewer(load, look=load())


def student_viewer(classifier: StudentClassifier, device: str) -> Viewer:
    return Viewer(partial(_load_student, classifier.student, device), True, classifier.logits)


def _load_large(record: EncoderRecord, device: str) -> Look:
    from ..imagery.pretrained import PretrainedEncoder

    encoder = PretrainedEncoder(record.name, device)
    if encoder.record.fingerprint != record.fingerprint:
        raise ModelError(f"A worker has another version of the encoder '{record.name}'. Download it there again.")
    return Features(encoder).of_decoded


def _load_student(student: Student, device: str) -> Look:
    from .distillation.inference import StudentClassifier

    return StudentClassifier(student, device=device).logits
