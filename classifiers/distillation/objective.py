"""What the student is trained to do: the paper's hybrid loss."""

from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core.arrays import Floats, Indices
from ...training.datasets import spread
from ...training.disk_arrays import DiskArrays
from ...training.loop import Objective
from .augmentation import in_view, jitter_colours, random_views
from .dkd import attention_loss, structure_loss
from .network import StudentNetwork
from .settings import DkdSettings
from .teacher import TeacherOutputs

_TEMPERATURE = 2.0
# Teachers differ in how sure they are, so each is softened until its best logit leads its mean by this.
_TEACHER_LEAD = 4.0
_LABEL_SMOOTHING = 0.1


class Distillation(Objective):
    """L = cross-entropy + da L_DA + ss L_SS + soft T^2 KL(softened teacher, student / T) + hint MSE(maps)."""

    def __init__(
        self,
        network: StudentNetwork,
        pixels: DiskArrays,
        targets: Indices,
        teacher: TeacherOutputs,
        zero_shot_logits: Floats | None,
        is_held: np.ndarray,
        settings: DkdSettings,
    ) -> None:
        super().__init__()
        self.network, self.pixels, self.targets, self.teacher = network, pixels, targets, teacher
        self.zero_shot_logits, self.settings = zero_shot_logits, settings
        self.rows, self.held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        sample = spread(self.rows, 1_000)
        logits = teacher.get(sample)[0].logits.numpy() if zero_shot_logits is None else zero_shot_logits[sample]
        self._teacher_scale = _TEACHER_LEAD / max(float(np.mean(logits.max(axis=1) - logits.mean(axis=1))), 1e-3)
        self.hint_reader = nn.Linear(network.body.num_features, teacher.hint_channels)
        nn.init.zeros_(self.hint_reader.weight)
        self._frozen = network.early_layers() if network.is_pretrained else []
        for layer in self._frozen:
            layer.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self._frozen:
            layer.eval()
        return self

    def optimizer(self) -> torch.optim.Optimizer:
        weights = [weights for weights in self.parameters() if weights.requires_grad]
        return torch.optim.AdamW(weights, self.settings.learning_rate, weight_decay=0.05, fused=True)

    def forward(self, rows: Indices, done: float) -> Tensor:
        rows, settings, views = self.rows[rows], self.settings, random_views(len(rows))
        pixels = self._pixels(rows)
        teacher, hints = self.teacher.get(rows, pixels.device)
        with torch.autocast(pixels.device.type, enabled=False):  # bfloat16 can't tell pixel positions apart
            pixels = jitter_colours(in_view(pixels, views))
            teacher = teacher._replace(spatial=in_view(teacher.spatial, views))
        if self.zero_shot_logits is not None:
            teacher = teacher._replace(logits=torch.from_numpy(self.zero_shot_logits[rows]).to(pixels.device))
        student, features = self.network.with_map(pixels)
        classes = torch.from_numpy(self.targets[rows]).to(pixels.device)
        loss = F.cross_entropy(student.logits, classes, label_smoothing=_LABEL_SMOOTHING)
        if settings.da_weight:
            loss = loss + settings.da_weight * attention_loss(student, teacher)
        if settings.ss_weight:
            loss = loss + settings.ss_weight * structure_loss(student.embedding, teacher.embedding)
        if settings.soft_weight:
            softened = F.cross_entropy(
                student.logits / _TEMPERATURE, (teacher.logits * self._teacher_scale).softmax(dim=1)
            )
            loss = loss + settings.soft_weight * _TEMPERATURE**2 * softened
        if settings.hint_weight:
            with torch.autocast(pixels.device.type, enabled=False):
                hints = in_view(hints, views, features.shape[-1])
            loss = loss + settings.hint_weight * F.mse_loss(
                self.hint_reader(features.permute(0, 2, 3, 1)).float(), hints.permute(0, 2, 3, 1)
            )
        return loss

    def validate(self) -> float | None:
        if not len(self.held):
            return None
        batches = np.array_split(self.held, -(-len(self.held) // self.settings.batch_size))
        predicted = torch.cat([self.network(self._pixels(rows)).logits.argmax(dim=1).cpu() for rows in batches])
        return float(np.mean(predicted.numpy() == self.targets[self.held]))

    def _pixels(self, rows: Indices) -> Tensor:
        return torch.from_numpy(self.pixels[rows][0]).to(self.network.get_buffer("mean").device).permute(0, 3, 1, 2)
