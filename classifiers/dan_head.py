"""A trained DAN as it is used and saved: its two encoders, and the graph vectors that it belongs to."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ..core.arrays import Floats, unit
from ..core.errors import ModelError
from ..core.saved_model import EncoderRecord, Manifest, SavedModel, load_model, save_model
from ..embeddings import GraphVectors
from .dan import GaussianEncoder

KIND = "dan"
_VECTORS_PREFIX = "vectors."


class Projections(torch.nn.Module):
    """Image features, class vectors and text vectors, each to the latent space."""

    feature_mean: torch.Tensor
    feature_scale: torch.Tensor
    text_mean: torch.Tensor
    #: How far an image feature moves for each unit that its class's text vector moves. 0 without words.
    text_gain: torch.Tensor

    def __init__(self, feature_size: int, class_size: int, hidden: int, latent: int) -> None:
        super().__init__()
        self.visual = GaussianEncoder(feature_size, hidden, latent)
        self.semantic = GaussianEncoder(class_size, hidden, latent)
        self.register_buffer("feature_mean", torch.zeros(feature_size))
        self.register_buffer("feature_scale", torch.ones(()))
        self.register_buffer("text_mean", torch.zeros(feature_size))
        self.register_buffer("text_gain", torch.zeros(()))

    def standard_features(self, features: torch.Tensor) -> torch.Tensor:
        return (features - self.feature_mean) / self.feature_scale

    def imagined_features(self, texts: torch.Tensor) -> torch.Tensor:
        """The feature expected of an image of what each text vector describes."""
        return self.feature_mean + self.text_gain * (texts - self.text_mean)


def standard_class_vectors(vectors: torch.Tensor) -> torch.Tensor:
    """Unit vectors, scaled so that their elements are of size 1, like the standardised features."""
    return vectors * float(vectors.shape[-1] ** 0.5)


@dataclass(frozen=True)
class DanHead:
    """`manifest.labels` are the classes trained with images, and `manifest.entities` all that it knows."""

    manifest: Manifest
    projections: Projections
    #: Kept with the head, which is meaningless on vectors from another training run.
    vectors: GraphVectors

    @property
    def encoder(self) -> EncoderRecord:
        if self.manifest.encoder is None:
            raise ModelError("The DAN's manifest names no encoder. Restore it, or train the DAN again.")
        return self.manifest.encoder

    @property
    def reads_words(self) -> bool:
        return bool(self.projections.text_gain > 0)

    @torch.inference_mode()
    def place_images(self, features: Floats) -> Floats:
        """Unit directions in the latent space, as from `place_classes` and `place_texts`."""
        return unit(self.projections.visual(self.projections.standard_features(torch.tensor(features))).mean)

    @torch.inference_mode()
    def place_classes(self, class_vectors: Floats) -> Floats:
        return unit(self.projections.semantic(standard_class_vectors(torch.tensor(class_vectors))).mean)

    def place_texts(self, texts: Floats) -> Floats:
        return self.place_images(self.projections.imagined_features(torch.tensor(texts)).numpy())

    def save(self, folder: str | Path) -> None:
        vectors = self.vectors.to_saved()
        tensors = {name: tensor.numpy() for name, tensor in self.projections.state_dict().items()}
        tensors |= {_VECTORS_PREFIX + name: tensor for name, tensor in vectors.tensors.items()}
        training_data = self.manifest.training_data | {"vectors": vectors.manifest.model_dump(mode="json")}
        save_model(folder, SavedModel(self.manifest.model_copy(update={"training_data": training_data}), tensors))

    @classmethod
    def load(cls, folder: str | Path) -> DanHead:
        saved = load_model(folder, KIND)
        own = {n: torch.from_numpy(np.array(t)) for n, t in saved.tensors.items() if not n.startswith(_VECTORS_PREFIX)}
        theirs = {n.removeprefix(_VECTORS_PREFIX): t for n, t in saved.tensors.items() if n not in own}
        try:
            manifest = Manifest.model_validate(saved.manifest.training_data["vectors"])
            vectors = GraphVectors.from_saved(SavedModel(manifest, theirs), Path(folder))
            sizes = saved.manifest.settings
            with torch.device("meta"):  # no random weights to draw and throw away
                projections = Projections(
                    len(own["feature_mean"]), vectors.dimensions, sizes["hidden"], sizes["latent"]
                )
            projections.load_state_dict(own, assign=True)
        except (KeyError, ValueError, TypeError, RuntimeError) as error:
            raise ModelError(
                f"The manifest in {folder} doesn't match its weights. Restore it, or train again."
            ) from error
        return cls(saved.manifest, projections, vectors)
