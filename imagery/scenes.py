"""What an image can be given as, and which files together are one scene."""

from __future__ import annotations

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from ..core.errors import InputError

_BAND_FILE = re.compile(
    r"(?P<scene>.*?)(?:^|[_.\- ]|(?<=[/\\]))(?P<band>b(?:and)?_?\d{1,2}a?|red|green|blue|nir\d*|swir\d*)"
    r"(?P<rest>(?:[_.\-]\d+m)?\.(?:tiff?|jp2))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ImageBytes:
    """An image file held in memory, such as an upload."""

    name: str
    content: bytes


@dataclass(frozen=True)
class Rendering:
    """How bands become the colours that a model sees. What is left out is worked out from the scene."""

    #: Red, green and blue, or one band for grey, each by its number from 1 or by its name.
    bands: tuple[str, ...] = ()
    #: The pixel values that become black and white.
    stretch: tuple[float, float] | None = None
    #: A value that marks gaps, besides any that the file names.
    nodata: float | None = None
    #: Whether it was chosen for other images, so that an 8-bit RGB picture is taken as it is.
    is_borrowed: bool = False
    #: What the user asked for, if the rest was filled in with what a model was trained with.
    given: Rendering | None = None

    @property
    def for_pictures(self) -> Rendering:
        """The part that applies to an 8-bit RGB picture."""
        return (self.given or Rendering()) if self.is_borrowed else self

    @property
    def leaves_pictures(self) -> bool:
        return self.for_pictures == Rendering()

    def borrowed(self) -> Rendering:
        """For other images than those that it was chosen for, such as examples."""
        return replace(self, is_borrowed=True, given=None)

    @classmethod
    def parse(cls, bands: Bands, stretch: Stretch = None) -> Rendering:
        names = tuple(str(band).strip() for band in _parts(bands))
        if len(names) not in (0, 1, 3) or not all(names):
            raise InputError("Give three bands, for red, green and blue, or one for grey. For example: 4,3,2.")
        try:
            ends = [float(value) for value in _parts(stretch)]
        except ValueError:
            ends = [math.nan]
        if ends and not (len(ends) == 2 and -math.inf < ends[0] < ends[1] < math.inf):
            raise InputError("A stretch is the value for black and a higher one for white. For example: 0,3000.")
        return cls(names, (ends[0], ends[1]) if ends else None)


def _parts(value: str | Sequence[Any] | None) -> Sequence[Any]:
    return () if not value else value.split(",") if isinstance(value, str) else value


Pixels = str | os.PathLike[str] | ImageBytes | Image.Image | NDArray[Any]


@dataclass(frozen=True)
class Scene:
    """One image, or the files that hold its bands, with the way to render it."""

    name: str
    parts: tuple[Pixels, ...]
    rendering: Rendering = Rendering()


ImageSource = Pixels | Scene
#: Files, folders, PIL images or arrays: one, or many.
Images = ImageSource | Iterable[ImageSource]
Bands = str | Sequence[str | int] | None
Stretch = str | Sequence[float] | None


def image_name(source: ImageSource, position: int = 0) -> str:
    """What results and messages call an image."""
    if isinstance(source, ImageBytes | Scene):
        return source.name
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"image {position}"


def as_scene(source: ImageSource, rendering: Rendering | None = None, position: int = 0) -> Scene:
    if not isinstance(source, Scene):
        return Scene(image_name(source, position), (source,), rendering or Rendering())
    # A scene that was made before the model was known still lacks what the model fills in.
    if rendering and source.rendering == rendering.given:
        return replace(source, rendering=rendering)
    return source


def band_in_name(name: str) -> str | None:
    """'B4' for 'LC08_SR_B4.TIF'."""
    match = _BAND_FILE.fullmatch(name.partition("?")[0])
    return match["band"] if match else None


def gather_scenes(sources: Iterable[ImageSource], rendering: Rendering | None = None, start: int = 0) -> list[Scene]:
    """A scene for each source, but one for the single-band files whose names differ only in the band."""
    rendering = rendering or Rendering()
    scenes: dict[int, Scene] = {}
    families: dict[tuple[str, str], list[int]] = defaultdict(list)
    for position, source in enumerate(sources, start):
        scenes[position] = scene = as_scene(source, rendering, position)
        if not isinstance(source, Scene) and (match := _BAND_FILE.fullmatch(scene.name.partition("?")[0])):
            families[match["scene"], match["rest"].lower()].append(position)
    for (stem, rest), positions in families.items():
        from .rasters import are_bands_of_one_scene

        parts = tuple(scenes[position].parts[0] for position in positions)
        if len(parts) >= 3 and are_bands_of_one_scene(parts):
            for position in positions[1:]:
                del scenes[position]
            scenes[positions[0]] = Scene(f"{stem}*{rest}", parts, rendering)
    return list(scenes.values())
