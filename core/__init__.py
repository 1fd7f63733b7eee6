"""What every other part builds on: errors, limits, devices, files and the saved-model format."""

from .errors import EncoderUnavailableError, ImageError, InputError, ModelError, RskgError, UnknownNameError

__all__ = ["EncoderUnavailableError", "ImageError", "InputError", "ModelError", "RskgError", "UnknownNameError"]
