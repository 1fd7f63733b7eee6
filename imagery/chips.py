"""Chips: the rendered windows that models see. A chip is a whole image, a tile or a parcel."""

from collections.abc import Iterable
from dataclasses import dataclass

from PIL import Image

from ..core.errors import ImageError
from .images import PIXEL_METRES, RENDERING, read_image
from .scenes import Scene


@dataclass(frozen=True)
class Chip:
    """A whole image, a tile or a parcel, as a model gets it."""

    #: Of its scene.
    name: str
    #: In 8-bit RGB. None if there is no data, or once the image has been encoded.
    image: Image.Image | None = None
    #: The share of its area that has data.
    valid: float = 1.0
    #: The bands and the scaling that made its colours, unless they were simply read.
    rendering: str | None = None
    #: Why the scene can't be read.
    error: ImageError | None = None
    #: The size of a pixel on the ground, for a whole image that is georeferenced.
    pixel_metres: float | None = None


def read_whole(scenes: Iterable[Scene], least_side: int | None = None) -> Iterable[Chip]:
    """Each scene as one chip. A JPEG is decoded faster if `least_side` says how few pixels will do."""
    for scene in scenes:
        try:
            image = read_image(scene, least_side=least_side)
        except ImageError as error:
            yield Chip(scene.name, valid=0, error=error)
        else:
            yield Chip(
                scene.name, image, rendering=image.info.get(RENDERING), pixel_metres=image.info.get(PIXEL_METRES)
            )
