"""What can be told of a scene without reading its pixels."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from rasterio.errors import RasterioError

from ..core.errors import InputError
from .images import as_bands_last
from .rasters import open_dataset
from .scenes import Scene

#: An image with a side this long is far larger than the chips that models classify.
LARGE_SIDE = 1_000


@dataclass(frozen=True)
class Header:
    longest_side: int
    is_georeferenced: bool
    #: Whether it is in 8-bit RGB.
    is_picture: bool


def read_header(scene: Scene) -> Header | None:
    """None if the scene can't be opened. Reading its pixels will name the fault."""
    part = scene.parts[0]
    try:
        if isinstance(part, np.ndarray | Image.Image):
            part = as_bands_last(part, scene.name)
        with open_dataset(part, scene.any_format) as file:
            is_bytes = set(file.dtypes) == {"uint8"}
            if len(scene.parts) > 1:
                is_picture = is_bytes and len(scene.parts) == 3
            else:
                is_picture = is_bytes and (file.count == 3 or (file.count <= 4 and not file.crs))
            return Header(max(file.shape), bool(file.crs), is_picture)
    except (RasterioError, ValueError, InputError):
        return None
