"""What can be told of a scene without reading its pixels. GDAL is loaded only once that is asked."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.errors import InputError, first_line
from .containers import Member
from .images import as_bands_last
from .scenes import Scene, is_url

#: An image with a side this long is far larger than the chips that models classify.
LARGE_SIDE = 1_000


@dataclass(frozen=True, order=True)
class Header:
    """Of a scene's first file."""

    longest_side: int
    is_georeferenced: bool
    #: Whether the scene is in 8-bit RGB.
    is_picture: bool
    bands: int
    bits: int
    bounds: tuple[float, ...]
    pixel_size: float = field(compare=False)

    def covers(self, other: "Header") -> bool:
        """Whether the two have the same ground, to within a pixel."""
        return bool(np.abs(np.subtract(self.bounds, other.bounds)).max() <= max(self.pixel_size, other.pixel_size))


def read_header(scene: Scene) -> Header | None:
    """None if the scene can't be opened. Reading its pixels will name the fault."""
    from rasterio.errors import RasterioError

    from .datasets import open_dataset

    part = scene.parts[0]
    try:
        if isinstance(part, np.ndarray | Image.Image):
            part = as_bands_last(part, scene.name)
        with open_dataset(part, scene.any_format or is_url(part)) as file:
            is_bytes = set(file.dtypes) == {"uint8"}
            if len(scene.parts) > 1:
                is_picture = is_bytes and len(scene.parts) == 3
            else:
                is_picture = is_bytes and (file.count == 3 or (file.count <= 4 and not file.crs))
            bits = 8 * np.dtype(file.dtypes[0]).itemsize
            return Header(max(file.shape), bool(file.crs), is_picture, file.count, bits, file.bounds, max(file.res))
    except (RasterioError, ValueError, TypeError, IndexError, InputError):
        return None


def netcdf_variables(path: Path) -> list[str]:
    """Those that are on its largest grid. Each is a band, unless there is only one."""
    import rasterio

    from .datasets import open_dataset

    shapes = {}
    try:
        with open_dataset(Member(path, ""), False) as file:
            names = [name.rpartition(":")[2] for name in file.subdatasets] or [file.tags(1)["NETCDF_VARNAME"]]
        for name in names:
            with open_dataset(Member(path, name), False) as variable:
                shapes[name] = (variable.width * variable.height, variable.count)
    except (rasterio.errors.RasterioError, IndexError, KeyError) as error:
        raise InputError(f"{path} can't be read as a NetCDF raster ({first_line(error)}).") from error
    pixels, layers = max(shapes.values())
    names = [name for name in names if shapes[name] == (pixels, layers)]
    if layers > 1 and len(names) > 1:
        raise InputError(f"Each variable of {path} has {layers} layers, such as dates. Save one of them as a file.")
    return names
