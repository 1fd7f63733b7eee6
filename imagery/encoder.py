"""The interface between rskg and whichever model turns images, and maybe words, into vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from PIL import Image

from ..core.arrays import Floats
from ..core.saved_model import EncoderRecord


class Encoder(Protocol):
    @property
    def record(self) -> EncoderRecord:
        """The encoder's identity, as saved models store it."""

    @property
    def precision(self) -> str:
        """The number format it computes in. Cached features are kept apart by it."""

    @property
    def has_text_tower(self) -> bool: ...

    def encode_images(self, images: Sequence[Image.Image]) -> Floats:
        """One unit vector an RGB image."""

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """One unit vector a text, in the images' space."""
