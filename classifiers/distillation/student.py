"""A trained student, and its saved form."""

from __future__ import annotations

import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...core.errors import ModelError
from ...core.saved_model import Manifest, SavedModel, Tensors, load_model, save_model

KIND = "dkd"


def student_pixels(image: Image.Image, size: int) -> NDArray[np.uint8]:
    """Shape (size, size, 3)."""
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))


@dataclass(frozen=True)
class Student:
    """A trained student. `load` reads one from a folder, and `save` writes it."""

    manifest: Manifest
    #: The weights, the same network as ONNX bytes, and the digests of the training images' files.
    tensors: Tensors

    @property
    def size(self) -> int:
        return int(self.manifest.settings["size"])

    @property
    def onnx(self) -> bytes:
        """From `pixels`, as `student_pixels` gives them, to `logits`."""
        return self.tensors["onnx"].tobytes()

    def save(self, folder: str | os.PathLike[str]) -> None:
        save_model(folder, SavedModel(self.manifest, self.tensors))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Student:
        saved = load_model(folder, KIND)
        settings, counts = saved.manifest.settings, saved.manifest.training_data.get("images_a_label", ())
        if not {"size", "architecture"} <= settings.keys() or len(saved.manifest.labels) != len(counts):
            raise ModelError(f"The manifest in {folder} is damaged: its settings or some labels are missing.")
        return cls(saved.manifest, saved.tensors)
