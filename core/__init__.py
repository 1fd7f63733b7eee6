"""What every other part builds on: errors, limits, devices, files and the saved-model format."""

from .errors import EncoderUnavailableError, ImageError, InputError, ModelError, RskgError, UnknownNameError
from .notes import Note, NoteKind

__all__ = [
    "EncoderUnavailableError",
    "ImageError",
    "InputError",
    "ModelError",
    "Note",
    "NoteKind",
    "RskgError",
    "UnknownNameError",
]
