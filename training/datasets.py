"""Labelled images: their features, their digests, and dividing them into parts."""

from __future__ import annotations

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Indices
from ..core.errors import ImageError, InputError
from ..core.progress import track
from ..encoders.interface import Encoder, encode_chips
from ..imagery.containers import Member
from ..imagery.scenes import ImageBytes, Pixels, Scene

Item = TypeVar("Item")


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


def encode_classes(
    encoder: Encoder, classes: Mapping[str, Sequence[Scene]], progress: bool = False
) -> LabelledFeatures:
    """The pooled features. Every class needs an image that can be read."""
    scenes = [(scene, target) for target, own in enumerate(classes.values()) for scene in own]
    found = track(encode_chips(encoder, (s for s, _ in scenes)), "Encoding", "image", show=progress, total=len(scenes))
    images, features, targets, errors = [], [], [], defaultdict(list)
    for (scene, target), encoded in zip(scenes, found, strict=True):
        if encoded.features:
            images.append(scene)
            features.append(encoded.features.pooled)
            targets.append(target)
        elif encoded.chip.error:
            errors[target].append(encoded.chip.error)
    for target in sorted(set(range(len(classes))) - set(targets)):
        reason = errors[target][0] if errors[target] else "It has too few."
        raise InputError(f"No image of the class '{list(classes)[target]}' can be read. {reason}")
    unreadable = [error for own in errors.values() for error in own]
    return LabelledFeatures(list(classes), images, np.stack(features), np.array(targets, dtype=np.int64), unreadable)


def content_digests(scenes: Iterable[Scene]) -> Indices:
    """A number for each image, which its copies share."""
    digests = (hashlib.sha256(b"".join(map(_content, scene.parts))).digest()[:8] for scene in scenes)
    return np.frombuffer(b"".join(digests), dtype="<i8")


def _content(part: Pixels) -> bytes:
    if (opened_from := getattr(part, "filename", None)) and Path(opened_from).is_file():
        part = opened_from
    if isinstance(part, str | os.PathLike):
        return Path(part).read_bytes()
    if isinstance(part, Member):
        return part.read_bytes()
    return part.content if isinstance(part, ImageBytes) else np.asarray(part).tobytes()


def half(paths: list[Item], which: str | None) -> list[Item]:
    """The `first` or `second` half of a folder's images, or all. Neighbouring files are often neighbouring
    crops, so a random division would test on near copies of the training images."""
    if which not in (None, "first", "second"):
        raise InputError(f"Unknown half '{which}'. Use first or second.")
    return paths if which is None else paths[: len(paths) // 2] if which == "first" else paths[len(paths) // 2 :]


def hold_out(targets: NDArray[np.bool_], share: float, seed: int) -> NDArray[np.bool_]:
    """That share of the images of each rarest label, so that a rare label is on both sides where it can be."""
    counts = targets.sum(axis=0)
    rarest = np.where(targets.any(axis=1), np.where(targets, counts, np.inf).argmin(axis=1), -1)
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    order = shuffled[np.argsort(rarest[shuffled], kind="stable")]
    is_held = np.zeros(len(targets), dtype=bool)
    is_held[order[np.linspace(len(order) - 1, 0, max(1, round(share * len(order))), endpoint=False).astype(int)]] = True
    for column in targets.T:
        if column.any() and is_held[column].all():
            is_held[np.flatnonzero(column)[0]] = False
    if not is_held.any():
        is_held[order[0]] = True
    return is_held


def spread(rows: Indices, most: int) -> Indices:
    return rows.take(np.linspace(0, len(rows) - 1, min(most, len(rows)), dtype=np.int64))
