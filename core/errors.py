"""The errors that a user can cause. Each message names the cause and, where there is one, the fix."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any


class RskgError(Exception):
    """The base of every error that rskg raises on purpose."""


class InputError(RskgError):
    """A file, option or request can't be used as given."""


class UnknownNameError(InputError):
    """The graph has no entity or relation of this name."""


class ConflictError(InputError):
    """An edit is sound in itself, but the graph as it stands doesn't allow it."""


class ImageError(InputError):
    """One image can't be read."""

    def __init__(self, image: str, reason: str) -> None:
        super().__init__(image, reason)
        self.image = image
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.image}: {self.reason}"


class ModelError(RskgError):
    """A saved model is missing, damaged or doesn't fit the others in use."""


class EncoderUnavailableError(ModelError):
    """The image encoder isn't on this machine and can't be downloaded."""


def first_line(error: BaseException) -> str:
    """A library's error, cut to fit inside one of our messages."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def describe_invalid(problems: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's list of problems as one line."""
    lines = [
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
        + (f" ('{problem['loc'][-1]}' is not a known field)" if problem["type"] == "extra_forbidden" else "")
        for problem in problems
    ]
    return first_few(lines, "; ")


def first_few(items: Sequence[str], separator: str = ", ", most: int = 5) -> str:
    """A list of any length, for a message."""
    return separator.join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
