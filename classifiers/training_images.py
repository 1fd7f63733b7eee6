"""The images that a head trains on, kept on disk: as a frozen encoder's maps, or as pixels for fine-tuning."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..core.arrays import Indices
from ..core.disk_array import DiskArray
from ..core.errors import ImageError
from ..core.launcher import own_place
from ..core.progress import track
from ..imagery import Scene
from ..imagery.backbone import Backbone, Maps
from ..imagery.encoding import Encoded, encode_each
from ..imagery.feature_maps import FeatureMaps
from ..imagery.pretrained import PretrainedEncoder

Value = TypeVar("Value")

_MEASURED = 512


class TrainingImages(nn.Module):
    """Its rows are the images that could be read."""

    def __init__(self, encoder: PretrainedEncoder) -> None:
        super().__init__()
        self.device = encoder.device
        #: Each row's position among the scenes given.
        self.positions: list[int] = []
        self.unreadable: list[ImageError] = []
        # Two encoders can take the same pixels, and a checkpoint of one must not resume under the other.
        self._content = hashlib.sha256(encoder.record.fingerprint.encode())

    def forward(self, rows: Indices) -> Maps:
        """While training, mirrored and turned at random: seen from above, no way is up."""
        raise NotImplementedError

    @property
    def digest(self) -> str:
        return self._content.hexdigest()

    def batches(self, rows: Indices) -> Iterator[Maps]:
        for start in range(0, len(rows), 32):
            yield self(rows[start : start + 32])

    def _readable(self, outcomes: Iterable[Encoded[Value] | ImageError], total: int, show: bool) -> Iterator[Value]:
        is_first = own_place().is_first
        for position, outcome in enumerate(track(outcomes, "Encoding", "image", show=show and is_first, total=total)):
            if isinstance(outcome, ImageError):
                self.unreadable.append(outcome)
                logging.getLogger(__name__).log(logging.ERROR * is_first, "Error: %s It is left out.", outcome)
            else:
                self.positions.append(position)
                yield outcome.value


class FrozenImages(TrainingImages):
    def __init__(self, maps: FeatureMaps, scenes: Sequence[Scene], progress: bool) -> None:
        super().__init__(maps.encoder)
        place = own_place()
        if place.local_processes > 1:  # each fills its share of this machine's cache
            for _ in maps.of_images(scenes[place.local_rank :: place.local_processes], keep=True):
                pass
        self._pooled, self._grids = DiskArray(), DiskArray()
        for image in self._readable(maps.of_images(scenes, keep=True), len(scenes), progress):
            self._pooled.append(image.pooled)
            self._grids.append(image.grid)
            self._content.update(image.pooled.tobytes())

    def forward(self, rows: Indices) -> Maps:
        pooled, grid = (torch.from_numpy(store[rows]).to(self.device) for store in (self._pooled, self._grids))
        return Maps(pooled.float(), (turned(grid, (1, 2)) if self.training else grid).float())


class TunedImages(TrainingImages):
    def __init__(self, encoder: PretrainedEncoder, backbone: Backbone, scenes: Sequence[Scene], progress: bool) -> None:
        super().__init__(encoder)
        self.backbone = backbone.to(self.device)
        self._pixels = DiskArray()
        for pixels in self._readable(encode_each(scenes, backbone.pixels), len(scenes), progress):
            self._pixels.append(pixels)
            self._content.update(pixels.tobytes())

    def forward(self, rows: Indices) -> Maps:
        pixels = torch.from_numpy(self._pixels[rows]).to(self.device)
        maps: Maps = self.backbone(turned(pixels, (2, 3)) if self.training else pixels)
        return maps


def training_images(
    encoder: PretrainedEncoder, scenes: Sequence[Scene], size: int | None, *, finetune: bool, progress: bool
) -> TrainingImages:
    if finetune:
        return TunedImages(encoder, encoder.trainable_backbone(size), scenes, progress)
    return FrozenImages(FeatureMaps(encoder, size), scenes, progress)


class Standardise(nn.Module):
    """Gives each feature the mean 0 and the deviation 1 that it has over some training images."""

    mean: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))

    def measure(self, sample: Tensor) -> None:
        deviations, self.mean = torch.std_mean(sample.flatten(0, -2).float(), dim=0, correction=0)
        # A feature that never varied must not explode when it does.
        self.scale = 1 / deviations.clamp(min=0.05 * float(deviations.mean()) + 1e-6)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) * self.scale


def sample_maps(images: TrainingImages, rows: Indices) -> Maps:
    """Evenly spread rows, and only a few cells of each, to measure on."""
    pooled, cells = [], []
    with torch.no_grad():
        for maps in images.eval().batches(spread(rows, _MEASURED)):
            pooled.append(maps.pooled)
            cells.append(maps.grid.flatten(1, 2)[:, :: max(1, maps.grid.shape[1] - 1), None].clone())
    return Maps(torch.cat(pooled), torch.cat(cells))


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


def turned(batch: Tensor, axes: tuple[int, int]) -> Tensor:
    """One of the eight symmetries of a square."""
    symmetry = int(torch.randint(8, ()))
    batch = batch.rot90(symmetry % 4, axes)
    return (batch.flip(axes[0]) if symmetry >= 4 else batch).contiguous()
