"""Images in, feature vectors out. torch is imported only when an encoder is."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.lazy import lazy_names
from .encoder import Encoder
from .encoder_files import DEFAULT_ENCODER
from .features import Features
from .folders import find_classes, find_images
from .images import read_image
from .scenes import ImageBytes, ImageSource, Rendering, Scene, gather_scenes

if TYPE_CHECKING:
    from .pretrained import PretrainedEncoder


__all__ = [
    "DEFAULT_ENCODER",
    "Encoder",
    "Features",
    "ImageBytes",
    "ImageSource",
    "PretrainedEncoder",
    "Rendering",
    "Scene",
    "find_classes",
    "find_images",
    "gather_scenes",
    "read_image",
]

__getattr__ = lazy_names(__name__, {"pretrained": ["PretrainedEncoder"]})
