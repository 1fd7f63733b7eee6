"""Reading any part of a scene as 8-bit RGB, through GDAL."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import rasterio
from numpy.typing import NDArray
from PIL import Image
from rasterio.crs import CRS
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile
from rasterio.windows import Window, subdivide

from ..core import limits
from ..core.errors import ImageError, first_line
from ..core.threads import without_warnings
from .bands import Band, choose_bands, with_roles
from .rendering import Rendering
from .scaling import Scaling, fit_scaling, guess_fill, is_mask
from .scenes import ImageBytes, Pixels, Scene, Settled, band_in_name, image_name

# GDAL picks a driver by content, and some of its formats are lists of other files or addresses to read.
_IMAGE_DRIVERS = ["GTiff", "PNG", "JPEG", "JP2OpenJPEG", "WEBP", "BMP", "GIF"]
_SAMPLE_SIDE = 1_024
# The block cache would otherwise grow to a twentieth of the machine's memory.
GDAL_SETTINGS = {"GDAL_CACHEMAX": 96 * 2**20, "GDAL_HTTP_MAX_RETRY": 3, "GDAL_HTTP_TIMEOUT": 120}

# Every fault that GDAL logs also raises, or does no harm.
logging.getLogger("rasterio").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Patch:
    #: Shape (height, width, 3).
    rgb: NDArray[np.uint8]
    valid: NDArray[np.bool_]


class Raster:
    """An open scene. Its bands and its scaling are settled once, when it is opened."""

    def __init__(self, scene: Scene, *, most_pixels: int | None = None) -> None:
        self.name = scene.name
        with ExitStack() as stack, self._reading():
            self._files = [stack.enter_context(open_dataset(part, scene.any_format)) for part in scene.parts]
            bands = [band for n, part in enumerate(scene.parts) for band in _bands(self._files[n], n, part)]
            if names := scene.product.band_names:
                bands = [replace(band, name=names[band.file] or band.name) for band in bands]
            bands = with_roles(bands, scene.name)
            self._check(bands, most_pixels)
            is_picture = len(bands) == 3 and all(set(file.dtypes) == {"uint8"} for file in self._files)
            rendering = scene.rendering.for_pictures if is_picture else scene.rendering
            self._bands = choose_bands(bands, rendering.bands, scene.name)
            # Bands may differ in resolution, as Sentinel-2's do.
            finest = max((self._files[band.file] for band in self._bands), key=lambda file: file.width)
            self.height, self.width = finest.shape
            self.crs = finest.crs or (scene.product.crs and CRS.from_user_input(scene.product.crs))
            self.transform = finest.transform
            #: Whether only control points or a sensor model place it.
            self.is_unrectified = finest.transform.is_identity and bool(finest.gcps[0] or finest.rpcs)
            self._palette = self._read_palette()
            self.settled = scene.settled or self._settle(bands, rendering)
            self._alphas, self._fill, self.scaling = self.settled.masks, self.settled.fill, self.settled.scaling
            shown = ",".join(band.name or str(bands.index(band) + 1) for band in self._bands)
            #: How the colours were made, for the record.
            self.rendering = (
                f"band {shown} through its palette" if self._palette is not None else f"bands {shown}; {self.scaling}"
            )
            self.rendering += "" if self._fill is None else f"; nodata {self._fill:g}"
            #: All that it is read from, with sidecars and a VRT's sources.
            self.paths = [Path(name) for file in self._files for name in file.files if not name.startswith("/vsi")]
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def read(self, window: Window | None = None, longest_side: int | None = None) -> Patch:
        """A window, or the whole scene, shrunk if it is longer than `longest_side`."""
        window = window or Window(0, 0, self.width, self.height)
        shape = _shrunk(window.height, window.width, longest_side)
        with self._reading():
            values = self._values(self._bands, window, shape, smooth=self._palette is None and self._fill is None)
            valid = self._valid(values, window, shape)
        if self._palette is not None:
            return Patch(self._palette[:, :3].take(values[0], axis=0, mode="clip"), valid)
        rgb = np.broadcast_to(self.scaling.apply(self._calibrated(values)), (3, *shape))
        return Patch(np.stack(list(rgb), axis=-1), valid)

    def valid_pixels(self, window: Window) -> NDArray[np.bool_]:
        shape = (window.height, window.width)
        with self._reading():
            return self._valid(self._values(self._bands, window, shape), window, shape)

    @property
    def is_all_valid(self) -> bool:
        """Whether that is sure without reading the pixels."""
        files = [self._files[band.file] for band in self._bands]
        flags = {flag for file in files for flags in file.mask_flag_enums for flag in flags}
        has_gaps = (
            self._fill is not None
            or MaskFlags.nodata in flags
            or (MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags)
        )
        return not (has_gaps or self._alphas or self._palette is not None or any("float" in f.dtypes[0] for f in files))

    def strip_bytes(self, rows: int) -> int:
        """What must stay decoded while tiles of that height are read from left to right."""
        return sum(
            (rows + 2 * file.block_shapes[0][0]) * file.width * file.count * np.dtype(file.dtypes[0]).itemsize
            for file in self._files
            if file.block_shapes[0][1] == file.width
        )

    def _values(
        self, bands: Sequence[Band], window: Window | None, shape: tuple[int, int], smooth: bool = False
    ) -> NDArray[Any]:
        resampling = Resampling.average if smooth else Resampling.nearest
        parts = [bands] if len(self._files) == 1 else [[band] for band in bands]
        planes = []
        for part in parts:
            file, numbers = self._files[part[0].file], [band.number for band in part]
            within = self._within(file, window)
            planes.append(file.read(numbers, window=within, out_shape=(len(part), *shape), resampling=resampling))
        return planes[0] if len(planes) == 1 else np.concatenate(planes)

    def _valid(self, values: NDArray[Any], window: Window | None, shape: tuple[int, int]) -> NDArray[np.bool_]:
        valid = np.isfinite(values).all(axis=0) if values.dtype.kind == "f" else np.ones(shape, dtype=bool)
        gaps = []
        for band, plane in zip(self._bands, values, strict=True):
            file = self._files[band.file]
            if (nodata := file.nodatavals[band.number - 1]) is not None:
                gaps.append(plane == nodata)
            if file.mask_flag_enums[band.number - 1] == [MaskFlags.per_dataset] and band == self._bands[0]:
                valid &= file.read_masks(band.number, window=self._within(file, window), out_shape=shape) > 0
        if gaps:
            # In 8 bits the nodata value is also a colour's: pure red has 0 in two bands.
            valid &= ~(np.all(gaps, axis=0) if values.dtype == np.uint8 else np.any(gaps, axis=0))
        if self._palette is not None:
            valid &= self._palette[:, 3].take(values[0], mode="clip") > 0
        if self._fill is not None:
            valid &= (values != self._fill).any(axis=0)
        for alpha in self._alphas:
            valid &= self._values([alpha], window, shape)[0] > 0
        return valid

    def _calibrated(self, values: NDArray[Any]) -> NDArray[Any]:
        """Scale and offset tags matter only where they differ between the bands."""
        tags = [
            (self._files[b.file].scales[b.number - 1], self._files[b.file].offsets[b.number - 1]) for b in self._bands
        ]
        if len(set(tags)) == 1:
            return values
        scales, offsets = np.array(tags, dtype=np.float32).T[:, :, None, None]
        return np.asarray(values * scales + offsets)

    def _settle(self, bands: Sequence[Band], rendering: Rendering) -> Settled:
        alphas = [band for band in bands if band.colour == "alpha" and band not in self._bands]
        self._alphas = tuple(band for band in alphas if is_mask(self._values([band], None, self._sample_shape)))
        self._fill, scaling = rendering.nodata, Scaling()
        if self._palette is None and any(self._files[b.file].dtypes[b.number - 1] != "uint8" for b in self._bands):
            values = self._values(self._bands, None, self._sample_shape)
            if self._fill is None and self._valid(values, None, self._sample_shape).all():
                self._fill = guess_fill(values)
            if not rendering.stretch:
                scaling = fit_scaling(next((sample for sample in self._samples(values) if sample.size), values[:, :0]))
        return Settled(self._alphas, self._fill, Scaling(*rendering.stretch) if rendering.stretch else scaling)

    def _samples(self, overview: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """The valid values of the overview and then, since that can miss a thin strip, of each part in full."""
        yield self._calibrated(overview)[:, self._valid(overview, None, self._sample_shape)]
        for window in subdivide(Window(0, 0, self.width, self.height), _SAMPLE_SIDE, _SAMPLE_SIDE):
            values = self._values(self._bands, window, shape := (window.height, window.width))
            yield self._calibrated(values)[:, self._valid(values, window, shape)]

    def _read_palette(self) -> NDArray[np.uint8] | None:
        if [band.colour for band in self._bands] != ["palette"]:
            return None
        colours = self._files[self._bands[0].file].colormap(self._bands[0].number)
        return np.array([colours[n] for n in range(len(colours))], dtype=np.uint8)

    def _check(self, bands: Sequence[Band], most_pixels: int | None) -> None:
        if not bands:
            raise ImageError(self.name, "holds several data sets and no bands. Save one of them as a GeoTIFF.")
        for file in self._files:
            if any(dtype.startswith("complex") for dtype in file.dtypes):
                raise ImageError(self.name, "has complex pixels. Save their amplitude as a GeoTIFF.")
            # GDAL decodes a whole block at once, and a block may be larger than its image.
            pixels = max(file.width * file.height, *(height * width for height, width in file.block_shapes))
            depth = file.count * np.dtype(file.dtypes[0]).itemsize
            if most_pixels and (pixels > most_pixels or pixels * depth > limits.BYTES_A_PIXEL * most_pixels):
                raise ImageError(
                    self.name,
                    f"is too large for one image (the limit is {most_pixels:,} pixels, "
                    "and fewer with many bands). Use 'rskg map'.",
                )

    def _within(self, file: Any, window: Window | None) -> Window | None:
        if window is None or file.shape == (self.height, self.width):
            return window
        across, down = file.width / self.width, file.height / self.height
        return Window(window.col_off * across, window.row_off * down, window.width * across, window.height * down)

    @property
    def _sample_shape(self) -> tuple[int, int]:
        return _shrunk(self.height, self.width, _SAMPLE_SIDE)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (RasterioError, ValueError, MemoryError) as error:
            cause = first_line(error.__cause__ or error)
            if "not recognized as" in cause:
                raise ImageError(self.name, "not a raster that rskg reads, or damaged.") from error
            raise ImageError(self.name, f"can't be read, and may be damaged or cut off ({cause}).") from error


def are_bands_of_one_scene(parts: Sequence[Pixels]) -> bool:
    """Whether each is one band, and all cover the same ground. 'tile_B1' and 'tile_B2' may just be neighbours."""
    try:
        with ExitStack() as stack:
            files = [stack.enter_context(open_dataset(part, False)) for part in parts]
            bounds, tolerance = np.array([file.bounds for file in files]), max(max(file.res) for file in files)
            return all(file.count == 1 for file in files) and bool(np.ptp(bounds, axis=0).max() <= tolerance)
    except (RasterioError, ValueError):
        return False


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.startswith(("http://", "https://", "s3://", "gs://", "az://"))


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
            elif any_format and is_url(part):
                # Or GDAL would ask the server for a listing, and for a dozen sidecars.
                with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR", **GDAL_SETTINGS):
                    file = rasterio.open(part, driver="GTiff")
            else:
                with rasterio.Env():
                    path = os.fspath(Path(part).absolute())
                    file = rasterio.io.DatasetReader(path, driver=None if any_format else _IMAGE_DRIVERS)
        stack.callback(file.close)  # its own `with` would tie it to this thread
        if (isinstance(part, ImageBytes) or is_url(part)) and file.tags(ns="OVERVIEWS"):
            raise ValueError("it points to another file for its overviews")
        yield file


def _from_array(memory: MemoryFile, array: NDArray[Any]) -> Any:
    height, width, count = array.shape
    array = array.astype(np.float32) if array.dtype == np.float16 else array.astype(array.dtype.newbyteorder("="))
    with memory.open(driver="GTiff", width=width, height=height, count=count, dtype=array.dtype) as file:
        file.write(array.transpose(2, 0, 1))
    return memory.open()


def _bands(file: Any, position: int, part: Pixels) -> list[Band]:
    own_name = band_in_name(image_name(part)) if file.count == 1 else None
    return [
        Band(position, number, own_name or description or "", colour.name)
        for number, description, colour in zip(file.indexes, file.descriptions, file.colorinterp, strict=True)
    ]


def _shrunk(height: int, width: int, longest_side: int | None) -> tuple[int, int]:
    factor = min(1.0, (longest_side or max(height, width)) / max(height, width))
    return max(1, round(height * factor)), max(1, round(width * factor))
