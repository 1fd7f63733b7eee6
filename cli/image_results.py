"""What the commands that answer image by image share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TypeVar

import typer

from ..core.errors import ImageError, InputError
from ..core.notes import NoteKind
from ..core.outputs import write_output
from .output import print_note

if TYPE_CHECKING:
    from ..classifiers import Classification, Tagging
    from ..imagery import Rendering, Scene
    from ..imagery.heat import Heat

Result = TypeVar("Result", bound="Classification | Tagging")


def find_inputs(paths: Sequence[Path]) -> list[Path]:
    from ..imagery.folders import find_images

    found = find_images(paths)
    if not found.images:
        raise InputError(f"No images in {', '.join(map(str, paths))}.")
    if found.skipped:
        print_note(f"Note: skipped {len(found.skipped)} file(s) with no image extension, such as {found.skipped[0]}")
    return found.images


def as_rendered(images: Sequence[Path], rendering: Rendering, preview: Path | None) -> list[Scene]:
    """The images as the model gets them, with the bands and the stretch that it fills in."""
    from ..imagery.folders import expand_sources

    scenes = list(expand_sources(images, rendering))
    if preview:
        PictureFolder(preview, scenes).write_previews()
    return scenes


def report_outcomes(
    outcomes: Iterable[Result | ImageError],
    show: Callable[[int, Result], None],
    notes: Sequence[str],
    title: str,
    total: int,
) -> NoReturn:
    """Show each result and name each failure, then exit: with 1 if some failed, and with 2 if all did."""
    from tqdm import tqdm

    from ..core.progress import track

    for note in notes:
        print_note(f"Note: {note}")
    failures, told = 0, set(notes)
    for position, outcome in enumerate(track(outcomes, title, "image", show=True, total=total)):
        with tqdm.external_write_mode():
            if isinstance(outcome, ImageError):
                failures += 1
                print_note(f"Error: {outcome}")
            else:
                # An image may have notes of its own, such as on its pixel size.
                for note in outcome.notes:
                    if note.kind != NoteKind.LABEL and note not in told:
                        print_note(f"Note: {note}")
                        told.add(note)
                show(position, outcome)
    raise typer.Exit(0 if not failures else 2 if failures == total else 1)


class PictureFolder:
    """A picture for each image, laid out as the images are, so that equal names don't collide."""

    def __init__(self, folder: Path, images: Sequence[Scene]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._images = folder, images
        self._root = os.path.commonpath([Path(image.name).parent.resolve() for image in images])

    def write_heat_maps(self, position: int, heats: Mapping[str, Heat]) -> None:
        from ..imagery import read_image
        from ..imagery.heat import write_heat_maps

        write_heat_maps(self._path(self._images[position], "heat"), read_image(self._images[position]), heats)

    def write_previews(self) -> None:
        from ..imagery.images import thumbnail

        for scene in self._images:
            with suppress(ImageError):  # reported with the results
                write_output(self._path(scene, "preview"), "preview", thumbnail(scene, 1024, "PNG"))

    def _path(self, scene: Scene, kind: str) -> Path:
        path = Path(scene.name)
        return self._folder / path.parent.resolve().relative_to(self._root) / f"{path.name.replace('*', '')}.{kind}.png"
