"""Kernel ridge regression from whole-image features to labels. It recalls what similar training images had,
and errs elsewhere than the network does, so their mean beats both."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats
from ...core.saved_model import Tensors
from ...encoders.interface import ImageFeatures
from ...training.datasets import spread
from ..kernel_ridge import KernelRidge, gaussian_kernel

_MOST_LANDMARKS = 2_500
_MOST_COMPONENTS = 256
_GAMMA = 0.5
_RIDGE = 0.1
_NEAREST = 3


@dataclass(frozen=True)
class KernelTagger:
    """It works on the principal components of the standardised features, and adds each label's prior."""

    mean: Floats
    scale: Floats
    axes: Floats
    landmarks: Floats
    weights: Floats
    prior: Floats

    def __call__(self, features: ImageFeatures) -> Floats:
        ridge = KernelRidge(self.landmarks, self.weights, _GAMMA, _RIDGE)
        return (self.prior + ridge.predict(self._components(features))).clip(0, 1)

    def likeness(self, features: ImageFeatures) -> Floats:
        """For each image, from 0 to 1: the kernel's mean value at the nearest training images."""
        values = gaussian_kernel(self._components(features), self.landmarks, _GAMMA)
        return np.asarray(np.sort(values, axis=1)[:, -_NEAREST:].mean(axis=1))

    def _components(self, features: ImageFeatures) -> Floats:
        return (_whole(features) - self.mean) * self.scale @ self.axes

    def tensors(self) -> dict[str, NDArray[Any]]:
        halved = {"axes": self.axes.astype(np.float16), "landmarks": self.landmarks.astype(np.float16)}
        return {_stored_name(name): array for name, array in (vars(self) | halved).items()}

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        return cls(*(tensors[_stored_name(field.name)].astype(np.float32) for field in fields(cls)))


def fit_kernel(batches: Iterable[ImageFeatures], targets: Floats) -> KernelTagger:
    """The landmarks are the training images or, of a large set, some of them."""
    import torch  # explanations use a fitted kernel, and start without it

    from ...training.encoded_images import Standardise

    whole = np.concatenate([_whole(features) for features in batches])
    rows = spread(np.arange(len(whole)), _MOST_LANDMARKS)
    standard, sample = Standardise(whole.shape[1]), torch.from_numpy(whole[rows])
    standard.measure(sample)
    axes = torch.pca_lowrank(standard(sample), min(_MOST_COMPONENTS, *sample.shape), niter=3)[2] / whole.shape[1] ** 0.5
    # The axes and the landmarks are rounded now as they will be when saved.
    axes = axes.half().float()
    components, prior = (standard(torch.from_numpy(whole)) @ axes).numpy(), targets.mean(axis=0)
    landmarks = components[rows].astype(np.float16).astype(np.float32)
    ridge = KernelRidge.fit(components, targets - prior, _GAMMA, _RIDGE, landmarks)
    return KernelTagger(standard.mean.numpy(), standard.scale.numpy(), axes.numpy(), landmarks, ridge.weights, prior)


def _whole(features: ImageFeatures) -> Floats:
    assert features.grid is not None
    return np.concatenate([features.pooled, features.grid.mean(axis=(1, 2))], axis=1)


def _stored_name(field: str) -> str:
    return f"kernel.standard.{field}" if field in ("mean", "scale") else f"kernel.{field}"
