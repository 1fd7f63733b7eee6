"""Which classes are unseen in each run of a zero-shot experiment."""

from __future__ import annotations

import random
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from ..core import limits
from ..core.errors import InputError, describe_invalid
from ..core.files import read_text
from ..kg.names import name_key
from .folders import find_classes, find_images


class _SplitsFile(BaseModel):
    unseen: list[list[str]] = Field(min_length=1)
    classes: dict[str, list[str]] | None = None


@dataclass(frozen=True)
class Splits:
    #: Each class's images, as one list a folder.
    classes: dict[str, list[list[Path]]]
    unseen: list[list[str]]

    def __post_init__(self) -> None:
        for names in self.unseen:
            if unknown := [name for name in names if name not in self.classes]:
                raise InputError(f"The unseen class '{unknown[0]}' is not one of: {', '.join(self.classes)}.")
            if not 2 <= len(set(names)) <= len(self.classes) - 2:
                raise InputError(f"A split needs at least two unseen and two seen classes, of the {len(self.classes)}.")


def read_splits(path: Path, images: Path) -> Splits:
    """From JSON: `unseen` lists the splits, and `classes`, if present, gives each class's folders below
    `images`. Without it a class is a subfolder."""
    try:
        content = _SplitsFile.model_validate_json(read_text(path, limits.CATEGORIES_BYTES))
    except ValidationError as error:
        raise InputError(f"{path}: {describe_invalid(error.errors())}.") from error
    if content.classes is None:
        classes = {name: [paths] for name, paths in find_classes(images).items()}
    else:
        classes = {
            name: [find_images([images / f]).images for f in folders] for name, folders in content.classes.items()
        }
    spellings = {name_key(name): name for name in classes}
    return Splits(classes, [[spellings.get(name_key(name), name) for name in names] for names in content.unseen])


def random_splits(images: Path, unseen: int, repeats: int, seed: int) -> Splits:
    classes, draw = find_classes(images), random.Random(seed)
    drawn = [sorted(draw.sample(list(classes), min(unseen, len(classes)))) for _ in range(repeats)]
    return Splits({name: [paths] for name, paths in classes.items()}, drawn)


def half(paths: list[Path], which: str | None) -> list[Path]:
    """The `first` or `second` half of a folder's images, or all. Neighbouring files are often neighbouring
    crops, so a random division would test on near copies of the training images."""
    if which not in (None, "first", "second"):
        raise InputError(f"Unknown half '{which}'. Use first or second.")
    return paths if which is None else paths[: len(paths) // 2] if which == "first" else paths[len(paths) // 2 :]
