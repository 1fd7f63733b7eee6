"""Which classes are unseen in each run of a zero-shot experiment."""

from __future__ import annotations

import random
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from ..core import limits
from ..core.errors import InputError, describe_invalid
from ..core.files import FilePath, read_text
from ..kg.names import name_key
from .folders import LabelledImages, find_images, gather_classes
from .scenes import Bands, Rendering, Scene, Stretch, gather_scenes

Item = TypeVar("Item")


class _SplitsFile(BaseModel):
    unseen: list[list[str]] = Field(min_length=1)
    classes: dict[str, list[str]] | None = None


@dataclass(frozen=True)
class Splits:
    #: Each class's images, as one list a folder.
    classes: dict[str, list[list[Scene]]]
    unseen: list[list[str]]

    def __post_init__(self) -> None:
        for names in self.unseen:
            if unknown := [name for name in names if name not in self.classes]:
                raise InputError(f"The unseen class '{unknown[0]}' is not one of: {', '.join(self.classes)}.")
            if not 2 <= len(set(names)) <= len(self.classes) - 2:
                raise InputError(f"A split needs at least two unseen and two seen classes, of the {len(self.classes)}.")

    def half(self, which: str) -> dict[str, list[Scene]]:
        return {name: [s for scenes in folders for s in half(scenes, which)] for name, folders in self.classes.items()}


def read_splits(path: FilePath, images: FilePath, *, bands: Bands = None, stretch: Stretch = None) -> Splits:
    """From JSON: `unseen` lists the splits, and `classes`, if present, gives each class's folders below
    `images`. Without it a class is a subfolder."""
    path, rendering = Path(path), Rendering.parse(bands, stretch)
    try:
        content = _SplitsFile.model_validate_json(read_text(path, limits.CATEGORIES_BYTES))
    except ValidationError as error:
        raise InputError(f"{path}: {describe_invalid(error.errors())}.") from error
    if content.classes is None:
        classes = {name: [paths] for name, paths in gather_classes(images, rendering).items()}
    else:
        classes = {
            name: [gather_scenes(find_images([Path(images, f)]).images, rendering) for f in folders]
            for name, folders in content.classes.items()
        }
    owners: dict[str, str] = {}
    for name, scene in ((name, s) for name, folders in classes.items() for scenes in folders for s in scenes):
        if (owner := owners.setdefault(scene.name, name)) != name:
            raise InputError(f"{path}: {scene.name} is in two classes, '{owner}' and '{name}'.")
    spellings = {name_key(name): name for name in classes}
    return Splits(classes, [[spellings.get(name_key(name), name) for name in names] for names in content.unseen])


def random_splits(
    images: LabelledImages,
    unseen: int,
    repeats: int = 5,
    seed: int = 0,
    *,
    bands: Bands = None,
    stretch: Stretch = None,
) -> Splits:
    classes, draw = gather_classes(images, Rendering.parse(bands, stretch)), random.Random(seed)
    drawn = [sorted(draw.sample(list(classes), min(unseen, len(classes)))) for _ in range(repeats)]
    return Splits({name: [paths] for name, paths in classes.items()}, drawn)


def half(paths: list[Item], which: str | None) -> list[Item]:
    """The `first` or `second` half of a folder's images, or all. Neighbouring files are often neighbouring
    crops, so a random division would test on near copies of the training images."""
    if which not in (None, "first", "second"):
        raise InputError(f"Unknown half '{which}'. Use first or second.")
    return paths if which is None else paths[: len(paths) // 2] if which == "first" else paths[len(paths) // 2 :]
