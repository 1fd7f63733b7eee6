"""Reading one image into the 8-bit RGB that encoders expect."""

from __future__ import annotations

import io
import os
import struct
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from ..core import limits
from ..core.errors import ImageError, first_line

# Named, because some of Pillow's other readers start programs (EPS runs Ghostscript).
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "JPEG2000")
SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".jp2"})

# Far above any encoder's input size. Shrinking at once keeps a batch of large photos small in memory.
_LONGEST_SIDE = 2048
_TO_8_BIT = "Save an 8-bit copy, for example with gdal_translate -ot Byte -scale and a -b for each of its RGB bands"


@dataclass(frozen=True)
class ImageBytes:
    """An image file held in memory, such as an upload."""

    name: str
    content: bytes


ImageSource = str | os.PathLike[str] | ImageBytes | Image.Image | NDArray[Any]


def image_name(source: ImageSource, position: int) -> str:
    """What results and messages call an image."""
    if isinstance(source, ImageBytes):
        return source.name
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"image {position}"


def read_image(source: ImageSource, name: str = "image", *, enough: int | None = None) -> Image.Image:
    """Decode an image, upright and in RGB, or raise `ImageError`. A JPEG is decoded faster if `enough` says
    how few pixels a side will do."""
    try:
        if isinstance(source, np.ndarray):
            return _to_rgb(_from_array(source, name), name)
        if isinstance(source, Image.Image):
            return _to_rgb(source, name)
        file = io.BytesIO(source.content) if isinstance(source, ImageBytes) else Path(source)
        # Pillow warns of large images and odd tags; the checks here decide.
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=FORMATS) as image:
            if enough and image.width * image.height <= limits.IMAGE_PIXELS:
                image.draft(None, (enough, enough))
            return _to_rgb(image, name)
    except ImageError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(name) from error
    except Exception as error:  # on a damaged file, Pillow's readers raise errors of many kinds
        raise ImageError(name, _reason(error, name)) from error


def _reason(error: Exception, name: str) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    if name.lower().endswith((".tif", ".tiff")):
        return f"damaged, or a TIFF whose bands, pixel type or compression rskg doesn't read. {_TO_8_BIT}."
    if isinstance(error, UnidentifiedImageError):
        return "not an image that rskg reads (8-bit JPEG, PNG, TIFF, WebP, BMP, GIF or JPEG 2000)."
    return f"the image is damaged or cut off ({first_line(error)})."


def _from_array(array: NDArray[Any], name: str) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    has_image_shape = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
    if array.dtype != np.uint8 or not has_image_shape or not array.size:
        raise ImageError(name, f"expected a uint8 array of shape (height, width, 3), got {array.dtype} {array.shape}.")
    return Image.fromarray(array)


def _to_rgb(image: Image.Image, name: str) -> Image.Image:
    if image.width * image.height > limits.IMAGE_PIXELS:
        raise _too_large(name)
    _check_bands(image, name)
    # A fourth band is dropped, not blended: aerial files often tag near-infrared as alpha.
    rgb = image.convert("RGB")
    with suppress(TypeError, struct.error):  # from writing mistyped EXIF tags back, once the pixels are turned
        ImageOps.exif_transpose(rgb, in_place=True)
    rgb.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return rgb


def _check_bands(image: Image.Image, name: str) -> None:
    """Refuse what Pillow would silently clip, darken or take the wrong bands from."""
    tags: Any = getattr(image, "tag_v2", {})
    bands = tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1)
    if bands > 4 or bands > max(len(image.getbands()), 1) + (image.mode == "RGB"):
        raise ImageError(name, f"has {bands} bands, and rskg can't tell which are RGB. {_TO_8_BIT}.")
    tiff_bits = max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (8,)))
    is_deep_png = image.format == "PNG" and any(";16" in str(tile.args) for tile in getattr(image, "tile", []))
    if tiff_bits > 8 or is_deep_png or image.mode.startswith(("I", "F")):
        raise ImageError(name, f"has 16-bit or floating-point pixels, which need scaling. {_TO_8_BIT}.")


def _too_large(name: str) -> ImageError:
    return ImageError(name, f"has more than {limits.IMAGE_PIXELS:,} pixels. Cut it into tiles.")
