"""A trained DAN as it is used and saved: its encoders, what it keeps of its images, and its graph vectors."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from ...core.arrays import Floats, Indices, unit
from ...core.errors import ModelError
from ...core.files import FilePath
from ...core.saved_model import EncoderRecord, Manifest, SavedModel, load_model, save_model
from ...embeddings import GraphVectors
from .network import Gaussian, GaussianEncoder

KIND = "dan"
_VECTORS_PREFIX = "vectors."
_LATENT_SAMPLES = 64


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

    @torch.inference_mode()
    def place_images(self, features: Floats) -> Floats:
        """Each image's direction in the latent space."""
        return unit(self.visual(self.standard_features(torch.tensor(features))).mean)

    def place_texts(self, texts: Floats) -> Floats:
        """The directions of the images that text vectors lead one to expect."""
        return self.place_images((self.feature_mean + self.text_gain * (torch.tensor(texts) - self.text_mean)).numpy())

    @torch.inference_mode()
    def place_classes(self, class_vectors: Floats) -> Floats:
        """The classifier's weights for unseen classes, from latent samples of their class vectors."""
        return unit(_sample_directions(self.semantic(standard_class_vectors(torch.tensor(class_vectors)))))

    @torch.inference_mode()
    def place_seen_class(self, features: Floats) -> Floats:
        """The classifier's weights for a seen class, from latent samples of its images."""
        return unit(_sample_directions(self.visual(self.standard_features(torch.tensor(features)))).mean(axis=0))


def _sample_directions(codes: Gaussian) -> Floats:
    """The mean direction of each Gaussian's samples. Scaled to unit length, these are the weights of the
    softmax classifier that fits classes of equal spread on the sphere, so adding a class refits no other."""
    noise = np.random.default_rng(0).standard_normal((_LATENT_SAMPLES // 2, 1, codes.mean.shape[1]), dtype=np.float32)
    samples = codes.mean.numpy() + codes.deviation.numpy() * np.concatenate([noise, -noise])
    return np.asarray(unit(samples).mean(axis=0))


def standard_class_vectors(vectors: torch.Tensor) -> torch.Tensor:
    """Unit vectors, scaled so that their elements are of size 1, like the standardised features."""
    return vectors * float(vectors.shape[-1] ** 0.5)


@dataclass(frozen=True)
class Fusion:
    """How a DAN's scores are scaled and mixed with the text evidence. `fusion.fit_fusion` finds these."""

    #: What a latent cosine is multiplied by, on its own and beside the text evidence.
    scale: float = 12.0
    weight: float = 1.0
    #: Taken off a seen class's cosine, so that it can't crowd out unseen ones.
    seen_penalty: float = 0.1
    #: The cosines with the nearest prototype between which an image goes from strange to familiar.
    strange: float = 1.0
    familiar: float = 1.1

    @property
    def fused_penalty(self) -> float:
        """Beside the text evidence a seen class is placed by its description, which favours it about half as much."""
        return self.seen_penalty / 2


@dataclass(frozen=True)
class DanHead:
    """`manifest.labels` are the classes trained with images, and `manifest.entities` all that it knows."""

    manifest: Manifest
    projections: Projections
    #: Kept with the head, which is meaningless on vectors from another training run.
    vectors: GraphVectors
    #: A few mean features of each seen class, and for each its row in `manifest.entities`.
    prototypes: Floats
    prototype_classes: Indices
    fusion: Fusion
    #: Of the files that it was trained on, so that no evaluation counts them.
    image_digests: Indices

    @property
    def encoder(self) -> EncoderRecord:
        if self.manifest.encoder is None:
            raise ModelError("The DAN's manifest names no encoder. Restore it, or train the DAN again.")
        return self.manifest.encoder

    @property
    def reads_words(self) -> bool:
        return bool(self.projections.text_gain > 0)

    @property
    def class_source(self) -> str:
        return str(self.manifest.settings["class_vectors"])

    @property
    def seen(self) -> list[str]:
        """The IRIs of the classes that it has seen images of."""
        return [self.manifest.entities[row] for row in np.unique(self.prototype_classes)]

    def save(self, folder: FilePath) -> None:
        vectors = self.vectors.to_saved()
        tensors = {name: tensor.numpy() for name, tensor in self.projections.state_dict().items()}
        tensors |= {_VECTORS_PREFIX + name: tensor for name, tensor in vectors.tensors.items()}
        tensors |= {
            "prototypes": self.prototypes,
            "prototype_classes": self.prototype_classes,
            "image_digests": self.image_digests,
        }
        record = {
            "settings": self.manifest.settings | {"fusion": asdict(self.fusion)},
            "training_data": self.manifest.training_data | {"vectors": vectors.manifest.model_dump(mode="json")},
        }
        save_model(folder, SavedModel(self.manifest.model_copy(update=record), tensors))

    @classmethod
    def load(cls, folder: FilePath) -> DanHead:
        saved = load_model(folder, KIND)
        own = {name: array for name, array in saved.tensors.items() if not name.startswith(_VECTORS_PREFIX)}
        theirs = {name.removeprefix(_VECTORS_PREFIX): t for name, t in saved.tensors.items() if name not in own}
        try:
            manifest = Manifest.model_validate(saved.manifest.training_data["vectors"])
            vectors = GraphVectors.from_saved(SavedModel(manifest, theirs), Path(folder))
            prototypes, classes, settings = own.pop("prototypes"), own.pop("prototype_classes"), saved.manifest.settings
            digests = own.pop("image_digests")
            sizes = len(own["feature_mean"]), own["semantic.layers.0.weight"].shape[1]
            with torch.random.fork_rng(devices=[]):
                projections = Projections(*sizes, settings["hidden"], settings["latent"])
            projections.load_state_dict({name: torch.tensor(array) for name, array in own.items()})
            return cls(saved.manifest, projections, vectors, prototypes, classes, Fusion(**settings["fusion"]), digests)
        except (KeyError, ValueError, TypeError, RuntimeError) as error:
            raise ModelError(
                f"The manifest in {folder} doesn't match its weights. Restore it, or train again."
            ) from error


def class_vectors(source: str, graph: Floats | None, texts: Floats | None, text_mean: Floats) -> Floats:
    """What the semantic encoder reads: `graph` vectors, `text` vectors, or `both` side by side."""
    parts = [graph] if graph is not None and source != "text" else []
    parts += [unit(texts - text_mean)] if texts is not None and source != "graph" else []
    return unit(np.concatenate(parts, axis=-1))
