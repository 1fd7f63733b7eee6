"""The images that a head trains on, kept on disk: as a frozen encoder's features, or as pixels for fine-tuning."""

import hashlib
import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..core.arrays import Indices
from ..core.errors import ImageError
from ..core.launcher import own_place
from ..core.progress import track
from ..core.threads import map_on_threads
from ..encoders.interface import Features, ImageFeatures, dense, encode_chips, read_and_preprocess
from ..encoders.pretrained import PretrainedEncoder
from ..imagery.chips import Chip, read_whole
from ..imagery.scenes import Scene
from .datasets import spread
from .disk_arrays import DiskArrays

_MEASURED = 512
_BATCH = 32


class EncodedImages(nn.Module):
    """Its rows are the scenes that could be read. With `finetune`, it holds the encoder's tower and runs it."""

    def __init__(self, encoder: PretrainedEncoder, scenes: Sequence[Scene], *, finetune: bool, progress: bool) -> None:
        super().__init__()
        self.device = torch.device(encoder.device)
        self.tower = encoder.image_tower().to(self.device) if finetune else None
        #: Each row's position among the scenes given.
        self.positions: list[int] = []
        self.unreadable: list[ImageError] = []
        # Two encoders can take the same pixels, and a checkpoint of one must not resume under the other.
        self._content = hashlib.sha256(encoder.record.fingerprint.encode())
        rows = self._pixels(encoder, scenes) if finetune else self._features(encoder, scenes)
        rows = track(rows, "Encoding", "image", show=progress and own_place().is_first, total=len(scenes))
        self._store = DiskArrays(self._readable(rows))

    @property
    def digest(self) -> str:
        return self._content.hexdigest()

    def forward(self, rows: Indices) -> Features[Tensor]:
        """While training, each batch is mirrored and turned at random: seen from above, no way is up."""
        *pooled, spatial = (torch.from_numpy(array).to(self.device) for array in self._store[rows])
        spatial = _turned(spatial) if self.training else spatial
        features: Features[Tensor] = self.tower(spatial) if self.tower else Features(pooled[0], spatial.float())
        return features

    def batches(self, rows: Indices) -> Iterator[Features[Tensor]]:
        for start in range(0, len(rows), _BATCH):
            yield self(rows[start : start + _BATCH])

    def arrays(self, rows: Indices) -> Iterator[ImageFeatures]:
        """The batches as they are after training, in NumPy."""
        with torch.no_grad():
            for features in self.eval().batches(rows):
                yield Features(features.pooled.cpu().numpy(), dense(features).cpu().numpy())

    def sample(self, rows: Indices) -> tuple[Tensor, Tensor]:
        """The pooled features of evenly spread rows, and a few cells of each, to measure on."""
        pooled, cells = [], []
        with torch.no_grad():
            for features in self.eval().batches(spread(rows, _MEASURED)):
                grid = dense(features)
                pooled.append(features.pooled)
                cells.append(grid.flatten(1, 2)[:, :: max(1, grid.shape[1] - 1)].clone())
        return torch.cat(pooled), torch.cat(cells)

    @staticmethod
    def _pixels(encoder: PretrainedEncoder, scenes: Sequence[Scene]) -> Iterable[tuple[Chip, Sequence[Any]]]:
        for ((chip, pixels),) in map_on_threads(lambda s: read_and_preprocess(encoder, [s], read_whole), scenes):
            yield chip, [pixels]

    @staticmethod
    def _features(encoder: PretrainedEncoder, scenes: Sequence[Scene]) -> Iterable[tuple[Chip, Sequence[Any]]]:
        if (place := own_place()).local_processes > 1:  # each fills its share of this machine's cache
            deque(encode_chips(encoder.keeping(), scenes[place.local_rank :: place.local_processes]), maxlen=0)
        for encoded in encode_chips(encoder.keeping(), scenes):
            yield encoded.chip, (encoded.features or ())[:2]

    def _readable(self, rows: Iterable[tuple[Chip, Sequence[Any]]]) -> Iterator[Sequence[Any]]:
        for position, (chip, arrays) in enumerate(rows):
            if chip.error:
                self.unreadable.append(chip.error)
                if own_place().is_first:
                    logging.getLogger(__name__).error("Error: %s It is left out.", chip.error)
            else:
                self.positions.append(position)
                self._content.update(arrays[0].tobytes())
                yield arrays


def _turned(batch: Tensor) -> Tensor:
    """One of the eight symmetries of a square, on (images, height, width, channels)."""
    symmetry = int(torch.randint(8, ()))
    batch = batch.rot90(symmetry % 4, (1, 2))
    return (batch.flip(1) if symmetry >= 4 else batch).contiguous()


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
