"""Finding images in folders."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.errors import InputError
from .images import SUFFIXES
from .scenes import ImageBytes, ImageSource, Rendering, Scene, gather_scenes

#: What --heat-maps and --preview write, which may lie among the images.
OWN_PICTURES = (".heat.png", ".preview.png")


@dataclass(frozen=True)
class FoundImages:
    images: list[Path]
    #: Files inside the folders whose extension is not an image's, such as sidecars.
    skipped: list[Path]


def find_images(paths: Iterable[str | os.PathLike[str]]) -> FoundImages:
    """Each named file, and the images at any depth of each named folder, in natural order."""
    found = FoundImages([], [])
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"No such file or folder: {path}")
        if not path.is_dir():
            found.images.append(path)
            continue
        for file in _files_below(path, frozenset()):
            if file.name.endswith(OWN_PICTURES):
                continue
            (found.images if file.suffix.lower() in SUFFIXES else found.skipped).append(file)
    return found


def expand_sources(sources: ImageSource | Iterable[ImageSource], rendering: Rendering | None = None) -> Iterator[Scene]:
    """One source or many, with each folder replaced by its images. A 4-D array is a batch."""
    if isinstance(sources, np.ndarray):
        sources = list(sources) if sources.ndim == 4 else [sources]
    elif isinstance(sources, str | os.PathLike | ImageBytes | Image.Image | Scene):
        sources = [sources]
    position = 0
    # A generator may hold more images than fit in memory, so its items are not gathered with each other.
    for group in [sources] if isinstance(sources, Sequence) else ([source] for source in sources):
        found = [each for s in group for each in (find_images([s]).images if isinstance(s, str | os.PathLike) else [s])]
        yield from gather_scenes(found, rendering, position)
        position += len(found)


def find_classes(folder: str | os.PathLike[str]) -> dict[str, list[Path]]:
    """The images of a folder that has one subfolder a class."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"No such folder: {folder}")
    classes = {child.name: find_images([child]).images for child in _children(folder) if child.is_dir()}
    if (empty := [name for name, images in classes.items() if not images]) and len(empty) < len(classes):
        logging.getLogger(__name__).warning("Ignoring subfolders with no images: %s", ", ".join(empty))
    classes = {name: images for name, images in classes.items() if images}
    if not classes:
        raise InputError(f"{folder} has no subfolders of images. Put each class in a folder named after it.")
    return classes


def _files_below(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    # Links to folders are followed, since data sets are often put together from them, but not in a loop.
    real = folder.resolve()
    if real in ancestors:
        return
    for child in _children(folder):
        if child.is_dir():
            yield from _files_below(child, ancestors | {real})
        else:
            yield child


def _children(folder: Path) -> list[Path]:
    visible = (child for child in folder.iterdir() if not child.name.startswith((".", "__MACOSX")))
    return sorted(visible, key=_natural_order)


def _natural_order(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name.casefold()), path.name
