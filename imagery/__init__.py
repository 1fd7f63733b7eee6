"""Images in, feature vectors out."""

from .checkpoint import DEFAULT_ENCODER
from .encoder import Encoder
from .features import Features, ImageFeature
from .folders import find_classes, find_images
from .images import ImageBytes, ImageSource, read_image
from .pretrained import PretrainedEncoder

__all__ = [
    "DEFAULT_ENCODER",
    "Encoder",
    "Features",
    "ImageBytes",
    "ImageFeature",
    "ImageSource",
    "PretrainedEncoder",
    "find_classes",
    "find_images",
    "read_image",
]
