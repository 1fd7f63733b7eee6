"""Finding the image that a table's cell names, with or without its folder and extension."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath, PureWindowsPath

from ..imagery.images import SUFFIXES


class ImageIndex:
    def __init__(self, images: Iterable[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_folder: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for image in images:
            self._by_stem[_stem_key(image)].append(image)
            self._by_folder[_folded(image.absolute().parent.name), _stem_key(image)].append(image)
        self._folders = {folder for folder, _ in self._by_folder}

    def find(self, name: str) -> list[Path]:
        """The images that fit the name best. More than one means that it is ambiguous."""
        wanted = PureWindowsPath(name)  # takes both kinds of slash
        folder = _folded(wanted.parent.name)
        stem = _stem_key(wanted)
        # An unknown folder may be from another machine. `in_missing_folders` decides that from the whole table.
        found = self._by_folder.get((folder, stem), []) if folder in self._folders else self._by_stem.get(stem, [])
        if len(found) < 2:
            return found
        fits = [_fit(wanted, image) for image in found]
        best = max(fits)
        return [image for image, fit in zip(found, fits, strict=True) if fit == best]


def in_missing_folders(matches: Mapping[str, Path], root: Path) -> set[str]:
    """The names whose folder is missing, so that each matched a different image with the same file name.

    A table from another machine differs from the paths below `root` by one prefix, which is the same in every row."""
    prefixes, agreements = {}, {}
    for name, image in matches.items():
        wanted = PureWindowsPath(name)
        if folders := wanted.parts[:-1]:
            shared = _shared_folders(wanted, image)
            prefixes[name] = tuple(map(_folded, folders[: len(folders) - shared]))
            # 0 if it names all the image's folders below the root, 1 if the root too, and less if it names fewer.
            agreements[name] = min(1, shared - len(image.parent.relative_to(root).parts))
    if len(set(prefixes.values())) < 2:
        return set()
    needed = max(0, *agreements.values())
    return {name for name, prefix in prefixes.items() if prefix and agreements[name] < needed}


def _shared_folders(wanted: PurePath, image: Path) -> int:
    pairs = zip(reversed(wanted.parts[:-1]), reversed(image.absolute().parts[:-1]), strict=False)
    differs = [_folded(a) != _folded(b) for a, b in pairs]
    return differs.index(True) if any(differs) else len(differs)


def _fit(wanted: PurePath, image: Path) -> tuple[int, bool, bool, bool]:
    folders = _shared_folders(wanted, image)
    return folders, wanted.name == image.name, _stem(wanted) == image.stem, _folded(wanted.name) == _folded(image.name)


def _stem(path: PurePath) -> str:
    return path.stem if path.suffix.lower() in SUFFIXES else path.name


def _stem_key(path: PurePath) -> str:
    return re.sub(r"^0+(?=\d+$)", "", _folded(_stem(path)))  # a spreadsheet turns 007 into 7


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
