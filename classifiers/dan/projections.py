"""A DAN's two encoders at work, in NumPy: from image features, class vectors and texts to the latent space."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

import numpy as np

from ...core.arrays import Floats, unit
from ...core.saved_model import Tensors

Array = TypeVar("Array", bound=Any)

_LATENT_SAMPLES = 64
_PERCEPTRONS = ("visual", "semantic")
_STORED_WEIGHTS = ("layers.0.weight", "layers.0.bias", "layers.2.weight", "layers.2.bias")


def perceptron(values: Array, weights: Iterable[Array]) -> Array:
    """Two linear layers around a ReLU. It takes tensors while training, and NumPy arrays afterwards."""
    first, first_bias, second, second_bias = weights
    outputs: Array = (values @ first.T + first_bias).clip(min=0) @ second.T + second_bias
    return outputs


def standard_class_vectors(vectors: Array) -> Array:
    """Unit vectors, scaled so that their elements are of size 1, like the standardised features."""
    scaled: Array = vectors * float(vectors.shape[-1] ** 0.5)
    return scaled


@dataclass(frozen=True)
class Projections:
    #: The weights of two perceptrons. Each gives the mean of a Gaussian, followed by the log of its variance.
    visual: Sequence[Floats]
    semantic: Sequence[Floats]
    feature_mean: Floats
    feature_scale: Floats
    text_mean: Floats
    #: How far an image feature moves for each unit that its class's text vector moves. 0 without words.
    text_gain: Floats

    def place_images(self, features: Floats) -> Floats:
        """Each image's direction in the latent space."""
        return unit(self._visual_codes(features)[0])

    def place_texts(self, texts: Floats) -> Floats:
        """The directions of the images that text vectors lead one to expect."""
        return self.place_images(self.feature_mean + self.text_gain * (texts - self.text_mean))

    def place_classes(self, class_vectors: Floats) -> Floats:
        """The classifier's weights for unseen classes, from latent samples of their class vectors."""
        return unit(_sample_directions(*self.semantic_codes(class_vectors)))

    def place_seen_class(self, features: Floats) -> Floats:
        """The classifier's weights for a seen class, from latent samples of its images."""
        return unit(_sample_directions(*self._visual_codes(features)).mean(axis=0))

    def semantic_codes(self, class_vectors: Floats) -> list[Floats]:
        return np.hsplit(perceptron(standard_class_vectors(class_vectors), self.semantic), 2)

    def _visual_codes(self, features: Floats) -> list[Floats]:
        return np.hsplit(perceptron((features - self.feature_mean) / self.feature_scale, self.visual), 2)

    def tensors(self) -> dict[str, Floats]:
        own = dict(vars(self))
        for part in _PERCEPTRONS:
            own |= zip((f"{part}.{name}" for name in _STORED_WEIGHTS), own.pop(part), strict=True)
        return own

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        visual, semantic = ([tensors[f"{part}.{name}"] for name in _STORED_WEIGHTS] for part in _PERCEPTRONS)
        return cls(visual, semantic, *(tensors[field.name] for field in fields(cls)[2:]))


def _sample_directions(mean: Floats, log_variance: Floats) -> Floats:
    """The mean direction of each Gaussian's samples. Scaled to unit length, these are the weights of the
    softmax classifier that fits classes of equal spread on the sphere, so adding a class refits no other."""
    noise = np.random.default_rng(0).standard_normal((_LATENT_SAMPLES // 2, 1, mean.shape[1]), dtype=np.float32)
    samples = mean + np.exp(log_variance / 2) * np.concatenate([noise, -noise])
    return np.asarray(unit(samples).mean(axis=0))
