"""The features of labelled images."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Indices
from ..core.errors import ImageError, InputError
from ..core.progress import track
from .features import Features
from .scenes import ImageBytes, ImageSource, Pixels, Scene, as_scene


@dataclass(frozen=True)
class LabelledFeatures:
    labels: list[str]
    images: list[Scene]
    features: Floats
    #: For each image, its label's position in `labels`.
    targets: Indices
    unreadable: list[ImageError]

    @cached_property
    def digests(self) -> Indices:
        return content_digests(self.images)

    def only(self, labels: Sequence[str]) -> LabelledFeatures:
        """The images of some classes, which are numbered anew."""
        numbers = np.array([labels.index(label) if label in labels else -1 for label in self.labels])[self.targets]
        return replace(self, labels=list(labels), targets=numbers).rows(numbers >= 0)

    def rows(self, is_kept: NDArray[np.bool_]) -> LabelledFeatures:
        images = list(compress(self.images, is_kept))
        return replace(self, images=images, features=self.features[is_kept], targets=self.targets[is_kept])


def encode_classes(features: Features, classes: Mapping[str, Sequence[ImageSource]]) -> LabelledFeatures:
    if empty := [name for name, images in classes.items() if not images]:
        raise InputError(f"The class '{empty[0]}' has too few images.")
    scenes = [as_scene(image) for images in classes.values() for image in images]
    targets = [number for number, images in enumerate(classes.values()) for _ in images]
    outcomes = list(track(features.of_images(scenes), "Encoding", "image", show=features.progress, total=len(scenes)))
    read = [(o, target) for o, target in zip(outcomes, targets, strict=True) if not isinstance(o, ImageError)]
    present = {target for _, target in read}
    for target, outcome in zip(targets, outcomes, strict=True):
        if target not in present:
            raise InputError(f"No image of the class '{list(classes)[target]}' can be read. {outcome}")
    return LabelledFeatures(
        labels=list(classes),
        images=[scene for scene, o in zip(scenes, outcomes, strict=True) if not isinstance(o, ImageError)],
        features=np.stack([feature.value for feature, _ in read]),
        targets=np.array([target for _, target in read], dtype=np.int64),
        unreadable=[outcome for outcome in outcomes if isinstance(outcome, ImageError)],
    )


def content_digests(scenes: Iterable[Scene]) -> Indices:
    """A number for each image, which its copies share."""
    digests = (hashlib.sha256(b"".join(map(_content, scene.parts))).digest()[:8] for scene in scenes)
    return np.frombuffer(b"".join(digests), dtype="<i8")


def _content(part: Pixels) -> bytes:
    if (opened_from := getattr(part, "filename", None)) and Path(opened_from).is_file():
        part = opened_from
    if isinstance(part, str | os.PathLike):
        return Path(part).read_bytes()
    return part.content if isinstance(part, ImageBytes) else np.asarray(part).tobytes()
