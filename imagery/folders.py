"""Finding the scenes among files and folders."""

import io
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.errors import InputError
from ..kg.names import name_key
from .containers import is_archive, is_hidden
from .images import SUFFIXES
from .products import gather_scenes, with_one_scaling
from .rendering import Rendering
from .scenes import ImageBytes, Images, ImageSource, Scene
from .sensors import product_identifier
from .stac import is_stac, stac_scenes

#: A folder with one subfolder a class, or each class's images.
LabelledImages = str | os.PathLike[str] | Mapping[str, Images]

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
            is_product = is_archive(file.name) and product_identifier(file.name)
            (found.images if file.suffix.lower() in SUFFIXES or is_product else found.skipped).append(file)
    return found


def expand_sources(sources: Images, rendering: Rendering | None = None) -> Iterator[Scene]:
    """One source or many, with each folder replaced by its images. A 4-D array is a batch."""
    if isinstance(sources, str | os.PathLike) and not Path(sources).exists():
        raise InputError(f"No such file or folder: {sources}")
    if isinstance(sources, np.ndarray):
        sources = list(sources) if sources.ndim == 4 else [sources]
    elif isinstance(sources, str | bytes | io.IOBase) or not isinstance(sources, Iterable):
        sources = [sources]
    position = 0
    # A generator may hold more images than fit in memory, so its items are not gathered with each other.
    for group in [sources] if isinstance(sources, Sequence) else ([source] for source in sources):
        found = [image for source in group for image in _images_of(source, rendering)]
        yield from with_one_scaling(gather_scenes(found, rendering, position))
        position += len(found)


def _images_of(source: ImageSource, rendering: Rendering | None) -> Sequence[ImageSource]:
    if is_stac(source):
        return stac_scenes(source, rendering or Rendering())
    if not isinstance(source, str | os.PathLike | ImageBytes | Image.Image | np.ndarray | Scene):
        raise InputError(
            f"An image is a path, a PIL image, a numpy array or ImageBytes(name, content), not {type(source).__name__}."
        )
    if not (isinstance(source, str | os.PathLike) and Path(source).is_dir()):
        return [source]
    if not (images := find_images([source]).images):
        raise InputError(f"No images in {source}.")
    return images


def gather_classes(images: LabelledImages, rendering: Rendering | None = None) -> dict[str, list[Scene]]:
    if isinstance(images, str | os.PathLike):
        images = find_classes(images)
    if not isinstance(images, Mapping):
        raise InputError("Give a folder with one subfolder a class, or a dict from each class to its images.")
    classes = {name: list(expand_sources(own, rendering)) for name, own in images.items()}
    if empty := [name for name, scenes in classes.items() if not scenes]:
        raise InputError(f"The class '{empty[0]}' has no images.")
    # Scaled class by class, a forest would be as bright as a desert.
    scenes = iter(with_one_scaling([replace(scene, shared=None) for own in classes.values() for scene in own]))
    return {name: [next(scenes) for _ in own] for name, own in classes.items()}


def find_classes(folder: str | os.PathLike[str]) -> dict[str, list[Path]]:
    """Each class's image files.

    Args:
        folder: It has one subfolder a class.

    Example:
        >>> names = list(find_classes("labelled/"))
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"No such folder: {folder}")
    classes = {child.name: find_images([child]).images for child in _children(folder) if child.is_dir()}
    if (empty := [name for name, images in classes.items() if not images]) and len(empty) < len(classes):
        logging.getLogger(__name__).warning("Ignoring subfolders with no images: %s", ", ".join(empty))
    # 'bare_land' and 'Bare Land' are one class.
    names: dict[str, str] = {}
    merged: dict[str, list[Path]] = defaultdict(list)
    for name in (name for name, images in classes.items() if images):
        merged[names.setdefault(name_key(name), name)] += classes[name]
    if not (classes := dict(merged)):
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
    visible = (child for child in folder.iterdir() if not is_hidden(child.name))
    return sorted(visible, key=_natural_order)


def _natural_order(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name.casefold()), path.name
