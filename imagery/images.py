"""Reading one image into the 8-bit RGB that encoders expect. Pillow takes plain pictures, and GDAL the rest."""

import io
import logging
import struct
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from ..core import limits
from ..core.errors import ImageError, first_line
from ..core.threads import without_warnings
from .containers import Member
from .rendering import Rendering
from .scaling import fill_gaps, is_mask
from .scenes import ImageBytes, ImageSource, Pixels, Scene

# Named, because some of Pillow's other readers start programs (EPS runs Ghostscript).
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "JPEG2000")
SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".jp2"})

#: The key in an image's `info` that says how its colours were made, if they weren't simply read.
RENDERING = "rskg rendering"
#: The key for the size of a pixel of its file on the ground, if that is known.
PIXEL_METRES = "rskg pixel metres"

# Far above any encoder's input size. Shrinking at once keeps a batch of large photos small in memory.
_LONGEST_SIDE = 2048
_LARGE = 25_000_000
_large_decodes = threading.BoundedSemaphore(2)  # each may take a gigabyte
_MOST_BANDS_FIRST = 16
_GEO_TAGS = {33550, 33922, 34264, 34735, 42112, 42113}
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# It logs an error for each TIFF of many bands, which GDAL then reads.
logging.getLogger("PIL.TiffImagePlugin").addHandler(logging.NullHandler())


def read_image(source: ImageSource, name: str = "image", *, least_side: int | None = None) -> Image.Image:
    """Decode an image, upright and in RGB, or raise `ImageError`.

    Args:
        source: A file, `ImageBytes`, a PIL image, an array or a `Scene`.
        name: What errors call it.
        least_side: How few pixels a side will do. A JPEG is then decoded faster.

    Example:
        >>> width, height = read_image("tiles/a.jpg").size
    """
    scene = source if isinstance(source, Scene) else Scene(name, (source,))
    try:
        with ExitStack() as stack:
            if isinstance(scene.parts[0], np.ndarray):
                scene = replace(scene, parts=(as_bands_last(scene.parts[0], scene.name),))
            picture = _open_picture(scene.parts[0], stack) if len(scene.parts) == 1 else None
            if picture and picture.width * picture.height > limits.IMAGE_PIXELS:
                raise _too_large(scene.name)
            if not picture or picture.width * picture.height > _LARGE:
                stack.enter_context(_large_decodes)
            if picture and replace(scene.rendering.for_pictures, fitted=None) == Rendering() and _is_plain(picture):
                if least_side and picture is not scene.parts[0]:
                    picture.draft(None, (least_side, least_side))
                return _from_picture(picture)
            return _from_raster(scene, picture)
    except ImageError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(scene.name) from error
    except Exception as error:  # on a damaged file, Pillow's readers raise errors of many kinds
        raise ImageError(scene.name, _reason(error)) from error


def thumbnail(source: ImageSource, side: int, file_format: Literal["JPEG", "PNG"]) -> bytes:
    """A small picture of what the models see."""
    image, content = read_image(source, least_side=side), io.BytesIO()
    image.thumbnail((side, side))
    image.save(content, file_format, quality=90)
    return content.getvalue()


def count_pixels(file: ImageBytes) -> int:
    """From its header alone. 0 if that can't be read."""
    with suppress(Exception), ExitStack() as stack:  # reading the image will name the fault
        if picture := _open_picture(file, stack):
            return picture.width * picture.height
        from .datasets import open_dataset

        dataset = stack.enter_context(open_dataset(file, False))
        return int(dataset.width * dataset.height)
    return 0


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    if isinstance(error, UnidentifiedImageError):
        return "not an image that rskg reads (JPEG, PNG, TIFF, GeoTIFF, WebP, BMP, GIF or JPEG 2000)."
    return f"the image is damaged or cut off ({first_line(error)})."


def as_bands_last(image: NDArray[Any] | Image.Image, name: str) -> NDArray[Any]:
    if (
        isinstance(image, Image.Image)
        and image.mode not in ("L", "RGB", "RGBA", "F")
        and not image.mode.startswith("I")
    ):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    array = np.asarray(image)
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "uif":
        raise ImageError(name, f"expected numbers of shape (height, width, bands), got {array.dtype} {array.shape}.")
    is_bands_first = array.ndim == 3 and array.shape[0] <= _MOST_BANDS_FIRST < array.shape[2]
    return np.atleast_3d(array.transpose(1, 2, 0) if is_bands_first else array)


def _open_picture(part: Pixels, stack: ExitStack) -> Image.Image | None:
    """None for what GDAL must read, such as a TIFF that Pillow has no mode for."""
    if isinstance(part, Image.Image):
        return part
    if isinstance(part, Member):
        return None
    if isinstance(part, np.ndarray):
        return Image.fromarray(part) if part.dtype == np.uint8 and part.shape[2] in (3, 4) else None
    file: BinaryIO = io.BytesIO(part.content) if isinstance(part, ImageBytes) else Path(part).open("rb")  # noqa: SIM115
    stack.enter_context(file)
    is_tiff = file.read(4) in _TIFF_STARTS
    try:
        with without_warnings():
            return Image.open(file, formats=FORMATS)
    except (OSError, ValueError, SyntaxError):
        if is_tiff:
            return None
        raise


def _is_plain(picture: Image.Image) -> bool:
    """Not what Pillow would clip, darken, take the wrong bands from or miss the nodata of."""
    tags: Any = getattr(picture, "tag_v2", {})
    bands = tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1)
    is_deep = max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (8,))) > 8 or picture.mode.startswith(("I", "F"))
    is_deep_png = picture.format == "PNG" and any(";16" in str(tile.args) for tile in getattr(picture, "tile", []))
    has_more_bands = bands > min(4, len(picture.getbands()) + (picture.mode == "RGB"))
    return not (is_deep or is_deep_png or has_more_bands or picture.format == "JPEG2000" or _GEO_TAGS & set(tags))


def _from_picture(picture: Image.Image) -> Image.Image:
    rgb = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    with suppress(TypeError, struct.error):  # from writing mistyped EXIF tags back, once the pixels are turned
        ImageOps.exif_transpose(rgb, in_place=True)
    if rgb.mode == "RGBA":
        mask, rgb = rgb.getchannel("A"), rgb.convert("RGB")
        rgb.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        alpha = np.asarray(mask.resize(rgb.size, Image.Resampling.NEAREST))
        if alpha.any() and not alpha.all() and is_mask(alpha):
            rgb = Image.fromarray(fill_gaps(np.asarray(rgb), alpha > 0))
    rgb.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return rgb


def _from_raster(scene: Scene, picture: Image.Image | None) -> Image.Image:
    from .rasters import Raster

    with Raster(scene, most_pixels=limits.IMAGE_PIXELS) as raster:
        patch = raster.read(longest_side=_LONGEST_SIDE)
    if not patch.valid.any():
        raise ImageError(scene.name, "has no data: every pixel is nodata or transparent.")
    image = Image.fromarray(fill_gaps(patch.rgb, patch.valid))
    image.info[RENDERING] = raster.rendering
    image.info[PIXEL_METRES] = raster.pixel_metres
    if picture and picture.format != "PNG":  # whose EXIF Pillow finds only by decoding it all
        image.getexif()[ExifTags.Base.Orientation] = picture.getexif().get(ExifTags.Base.Orientation, 1)
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _too_large(name: str) -> ImageError:
    return ImageError(name, f"has more than {limits.IMAGE_PIXELS:,} pixels. Use 'rskg map' for a whole scene.")
