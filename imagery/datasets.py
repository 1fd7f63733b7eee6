"""Opening a file, an upload, a URL or an array in GDAL."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from PIL import Image
from rasterio.io import MemoryFile

from ..core.threads import without_warnings
from .containers import Member, is_netcdf
from .scenes import ImageBytes, Pixels, is_url

# GDAL picks a driver by content, and some of its formats are lists of other files or addresses to read.
_IMAGE_DRIVERS = ["GTiff", "PNG", "JPEG", "JP2OpenJPEG", "WEBP", "BMP", "GIF"]
_HTTP_SETTINGS = {"GDAL_HTTP_MAX_RETRY": 3, "GDAL_HTTP_TIMEOUT": 120}
# The block cache would otherwise grow to a twentieth of the machine's memory.
GDAL_SETTINGS = {"GDAL_CACHEMAX": 96 * 2**20, **_HTTP_SETTINGS}

# Every fault that GDAL logs also raises, or does no harm.
logging.getLogger("rasterio").addHandler(logging.NullHandler())


@contextmanager
def open_dataset(part: Pixels, any_format: bool) -> Iterator[Any]:
    with ExitStack() as stack:
        with without_warnings():
            if isinstance(part, np.ndarray | Image.Image):
                file = _from_array(stack.enter_context(MemoryFile()), np.atleast_3d(np.asarray(part)))
            elif isinstance(part, ImageBytes):
                memory = stack.enter_context(MemoryFile(part.content))
                with rasterio.Env():
                    file = rasterio.io.DatasetReader(memory.name, driver=_IMAGE_DRIVERS)
            elif isinstance(part, Member):
                drivers = ["netCDF"] if is_netcdf(part.container.name) else _IMAGE_DRIVERS
                with rasterio.Env(CPL_VSIL_GZIP_WRITE_PROPERTIES="NO"):  # or GDAL leaves a file beside a .tar.gz
                    file = rasterio.io.DatasetReader(part.gdal_path, driver=drivers)
            elif any_format and is_url(part):
                # Or GDAL would ask the server for a listing, and for a dozen sidecars.
                with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR", **_HTTP_SETTINGS):
                    file = rasterio.open(part, driver="GTiff")
            else:
                with rasterio.Env():
                    path = os.fspath(Path(part).absolute())
                    file = rasterio.io.DatasetReader(path, driver=None if any_format else _IMAGE_DRIVERS)
        stack.callback(file.close)  # its own `with` would tie it to this thread
        if (isinstance(part, ImageBytes | Member) or is_url(part)) and file.tags(ns="OVERVIEWS"):
            raise ValueError("it points to another file for its overviews")
        yield file


def _from_array(memory: MemoryFile, array: NDArray[Any]) -> Any:
    height, width, count = array.shape
    array = array.astype(np.float32) if array.dtype == np.float16 else array.astype(array.dtype.newbyteorder("="))
    with memory.open(driver="GTiff", width=width, height=height, count=count, dtype=array.dtype) as file:
        file.write(array.transpose(2, 0, 1))
    return memory.open()


def projection_file(part: Pixels) -> Path | None:
    """The .prj that comes with a world file. GDAL reads only the world file."""
    if not isinstance(part, str | os.PathLike) or is_url(part):
        return None
    return next((path for path in map(Path(part).with_suffix, (".prj", ".PRJ")) if path.is_file()), None)
