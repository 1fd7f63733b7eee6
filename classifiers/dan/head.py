"""A trained DAN as it is used and saved: its encoders, what it keeps of its images, and its graph vectors."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Floats, Indices, unit
from ...core.errors import ModelError
from ...core.files import FilePath
from ...core.saved_model import EncoderRecord, Manifest, SavedModel, load_model, save_model
from ...embeddings import GraphVectors
from .projections import Projections

KIND = "dan"
_VECTORS_PREFIX = "vectors."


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
    #: @private
    projections: Projections
    #: Kept with the head, which is meaningless on vectors from another training run.
    vectors: GraphVectors
    #: A few mean features of each seen class, and for each its row in `manifest.entities`.
    prototypes: Floats
    prototype_classes: Indices
    #: @private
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
        tensors: dict[str, Any] = self.projections.tensors()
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
            projections = Projections.from_tensors(own)
            if projections.place_images(prototypes[:1]).shape[1] != settings["latent"]:
                raise ValueError("another latent size")
            return cls(saved.manifest, projections, vectors, prototypes, classes, Fusion(**settings["fusion"]), digests)
        except (KeyError, ValueError, TypeError) as error:
            raise ModelError(
                f"The manifest in {folder} doesn't match its weights. Restore it, or train again."
            ) from error


def class_vectors(source: str, graph: Floats | None, texts: Floats | None, text_mean: Floats) -> Floats:
    """What the semantic encoder reads: `graph` vectors, `text` vectors, or `both` side by side."""
    parts = [graph] if graph is not None and source != "text" else []
    parts += [unit(texts - text_mean)] if texts is not None and source != "graph" else []
    return unit(np.concatenate(parts, axis=-1))
