"""Kernel ridge regression from whole-image features to labels. It recalls what similar training images had,
and errs elsewhere than the network does, so their mean beats both."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ...core.arrays import Indices
from ...imagery.backbone import Maps
from ..training_images import Standardise, TrainingImages, spread

_MOST_LANDMARKS = 2_500
_MOST_COMPONENTS = 256
_RIDGE = 0.1


class KernelTagger(nn.Module):
    """f(x) = prior + k(x, landmarks) a, with k = exp(-|x - z|^2 / 2). The landmarks are the training images
    or, of a large set, some of them, while `a` is still fitted to all."""

    axes: Tensor
    landmarks: Tensor
    weights: Tensor
    prior: Tensor

    def __init__(self, features: int, components: int, landmarks: int, labels: int) -> None:
        super().__init__()
        self.standard = Standardise(features)
        self.register_buffer("axes", torch.zeros(features, components))
        self.register_buffer("landmarks", torch.zeros(landmarks, components))
        self.register_buffer("weights", torch.zeros(landmarks, labels))
        self.register_buffer("prior", torch.zeros(labels))

    def forward(self, maps: Maps) -> Tensor:
        return (self.prior + _likeness(self.place(_whole(maps)), self.landmarks) @ self.weights).clamp(0, 1)

    def place(self, features: Tensor) -> Tensor:
        places: Tensor = self.standard(features) @ self.axes
        return places


@torch.no_grad()
def fit_kernel(images: TrainingImages, rows: Indices, targets: Tensor) -> KernelTagger:
    """`targets` has a row for each of `rows`. It runs on the CPU, which has float64."""
    sample = torch.cat([_whole(maps).cpu() for maps in images.eval().batches(spread(rows, _MOST_LANDMARKS))])
    (count, features), components = sample.shape, min(_MOST_COMPONENTS, *sample.shape)
    kernel = KernelTagger(features, components, count, targets.shape[1])
    kernel.standard.measure(sample)
    axes = torch.pca_lowrank(kernel.standard(sample), components, niter=3)[2] / features**0.5
    # Rounded now as they will be when saved.
    kernel.axes = axes.half().float()
    kernel.landmarks, kernel.prior = kernel.place(sample).half().float(), targets.mean(dim=0)
    system = _RIDGE * _likeness(kernel.landmarks.double(), kernel.landmarks.double()) + 1e-6 * torch.eye(count)
    wanted = torch.zeros(count, targets.shape[1], dtype=torch.float64)
    for start in range(0, len(rows), 512):
        batch = torch.cat([_whole(maps).cpu() for maps in images.batches(rows[start : start + 512])])
        likeness = _likeness(kernel.place(batch).double(), kernel.landmarks.double())
        system.addmm_(likeness.T, likeness)
        wanted.addmm_(likeness.T, (targets[start : start + 512] - kernel.prior).double())
    kernel.weights = torch.linalg.solve(system, wanted).float()
    return kernel


def _whole(maps: Maps) -> Tensor:
    return torch.cat([maps.pooled, maps.grid.mean(dim=(1, 2))], dim=1)


def _likeness(places: Tensor, landmarks: Tensor) -> Tensor:
    return torch.exp(-torch.cdist(places, landmarks).square() / 2)
