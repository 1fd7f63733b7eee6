"""The teacher: an encoder under a dual-attention head, trained with cross-entropy and triplets."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from ...core.arrays import Indices
from ...core.devices import seeded
from ...encoders.interface import Features, dense
from ...training.disk_arrays import DiskArrays
from ...training.encoded_images import EncodedImages, Standardise
from ...training.loop import Objective, Schedule, enough_epochs, fit
from .dkd import DualAttention, Outputs, triplet_loss
from .settings import DkdSettings

_EMBEDDING = 128
# As in logistic regression with C = 0.03, whose scores for the wrong classes taught best.
_PENALTY = 1 / 0.03
_HINT_CHANNELS = 256
_BATCH_SIZE = 64
_EPOCHS = 6
_FEWEST_STEPS = 200
_TUNING_EPOCHS = 20


class TeacherHead(nn.Module):
    def __init__(self, features: int, channels: int, classes: int) -> None:
        super().__init__()
        self.standard_pooled, self.standard_grid = Standardise(features), Standardise(channels)
        self.attention = DualAttention(channels)
        self.standard_summary = nn.BatchNorm1d(channels, affine=False)
        self.classifier = nn.Linear(features + channels, classes)
        nn.init.zeros_(self.classifier.weight)  # or its random start would stay in the wrong classes' scores

    def forward(self, features: Features[Tensor]) -> Outputs:
        """Its embedding is the attended features. They keep more of an image than the classes need, which is
        what a student has to gain."""
        attended = self.attention(self.standard_grid(dense(features)).permute(0, 3, 1, 2))
        summary = self.standard_summary(attended.features.mean(dim=(2, 3)).float())
        embedding = torch.cat([self.standard_pooled(features.pooled), summary], dim=1)
        return Outputs(self.classifier(embedding).float(), embedding, attended.channel, attended.spatial)


class TeacherOutputs:
    """For every image, computed once and kept on disk."""

    def __init__(self, head: TeacherHead, images: EncodedImages) -> None:
        rows = np.arange(len(images.positions))

        def outputs() -> Iterator[Sequence[NDArray[Any]]]:
            for features in images.batches(rows):
                hints = (head.standard_grid(dense(features)).cpu() @ axes).permute(0, 3, 1, 2).half()
                yield from zip(*(batch.cpu().numpy() for batch in (*head(features), hints)), strict=True)

        with torch.no_grad(), seeded(0):
            cells = head.standard_grid(images.sample(rows)[1]).flatten(0, 1).cpu()
            axes = torch.pca_lowrank(cells, min(_HINT_CHANNELS, *cells.shape))[2]
            axes /= (cells @ axes).std().clamp(min=1e-6)
            self._store = DiskArrays(outputs())
        self.hint_channels = axes.shape[1]

    def get(self, rows: Indices, device: torch.device | None = None) -> tuple[Outputs, Tensor]:
        """The outputs, and the hints: the principal components of the grid, as (images, channels, height, width)."""
        *outputs, hints = (torch.from_numpy(array).to(device) for array in self._store[rows])
        return Outputs(*outputs), hints


def train_teacher(
    images: EncodedImages, rows: Indices, targets: Indices, classes: int, settings: DkdSettings, progress: bool
) -> TeacherHead:
    """On some `rows` of the images. `targets` has every image's class."""
    epochs = enough_epochs(_EPOCHS, _FEWEST_STEPS, len(rows), _BATCH_SIZE)
    if settings.finetune_teacher:
        epochs = min(_TUNING_EPOCHS, settings.epochs or _TUNING_EPOCHS)
    batch_size = settings.batch_size if settings.finetune_teacher else _BATCH_SIZE
    schedule = Schedule(len(rows), epochs, batch_size, settings.seed, max_gradient_norm=10.0)
    identity = f"{settings} {images.digest} {hashlib.sha256(targets.tobytes()).hexdigest()}"
    with seeded(settings.seed):
        objective = _Teaching(images, rows, targets, classes)
        fit(objective, schedule, str(images.device), name="the teacher", identity=identity, progress=progress)
    return objective.head


class _Teaching(Objective):
    def __init__(self, images: EncodedImages, rows: Indices, targets: Indices, classes: int) -> None:
        super().__init__()
        self.images, self.rows, self.targets = images, rows, targets
        pooled, cells = images.sample(rows)
        self.head = TeacherHead(pooled.shape[-1], cells.shape[-1], classes)
        self.embed = nn.Linear(self.head.classifier.in_features, _EMBEDDING)
        self.head.standard_pooled.measure(pooled)
        self.head.standard_grid.measure(cells)

    def optimizer(self) -> torch.optim.Optimizer:
        groups: list[dict[str, Any]] = [
            {"params": [*self.embed.parameters(), *self.head.classifier.parameters()], "lr": 1e-3},
            {"params": list(self.head.attention.parameters()), "lr": 2e-3},
            {"params": list(self.images.parameters()), "lr": 1e-4},
        ]
        return torch.optim.AdamW(groups, weight_decay=0.05)

    def forward(self, rows: Indices, done: float) -> Tensor:
        outputs = self.head(self.images(self.rows[rows]))
        classes = torch.from_numpy(self.targets[self.rows[rows]]).to(outputs.logits.device)
        penalty = _PENALTY / max(len(self.rows), 300) * self.head.classifier.weight.square().sum() / 2
        return F.cross_entropy(outputs.logits, classes) + penalty + triplet_loss(self.embed(outputs.embedding), classes)
