"""The chosen bands of a scene's open files, as they are stored, with the pixels that have data."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import RasterioError
from rasterio.windows import Window

from ..core import limits
from ..core.errors import ImageError, first_line
from .bands import Band, choose_bands, named, with_roles
from .datasets import open_dataset
from .metadata import clouds_in
from .scaling import is_blank
from .scenes import Scene, Settled


class BandStack:
    """All of its bands are read on the grid of the finest. Sentinel-2's differ in resolution."""

    def __init__(self, scene: Scene, closing: ExitStack, most_pixels: int | None = None) -> None:
        self.scene = scene
        self.files = [closing.enter_context(open_dataset(part, scene.any_format)) for part in scene.parts]
        self.all_bands = with_roles(_bands(self.files, scene), f"{scene.product.identifier} {scene.name}")
        self._check(most_pixels)
        self.is_picture = len(self.all_bands) == 3 and all(set(file.dtypes) == {"uint8"} for file in self.files)
        self.rendering = scene.rendering.for_pictures if self.is_picture else scene.rendering
        self.bands = choose_bands(self.all_bands, self.rendering.bands, scene.name)
        self.finest = max((self.files[band.file] for band in self.bands), key=lambda file: file.width)
        self.height, self.width = self.finest.shape
        self.dtype = np.result_type(*self._of_each_band("dtypes"))
        #: The scale and the offset of each band.
        self.tags = list(zip(self._of_each_band("scales"), self._of_each_band("offsets"), strict=True))
        self.mask_flags = {flag for flags in self._of_each_band("mask_flag_enums") for flag in flags}
        self.palette = self._read_palette()
        clouds = scene.product.clouds
        self.clouds: Any = closing.enter_context(open_dataset(clouds[0], scene.any_format)) if clouds else None

    @property
    def declares_gaps(self) -> bool:
        """By a nodata value or a mask. An alpha band may or may not be one."""
        has_mask = MaskFlags.per_dataset in self.mask_flags and MaskFlags.alpha not in self.mask_flags
        return has_mask or MaskFlags.nodata in self.mask_flags

    def read(
        self, window: Window | None, shape: tuple[int, int], bands: Sequence[Band] = (), *, smooth: bool = False
    ) -> NDArray[Any]:
        """Shape (bands, height, width). By default, of the chosen bands."""
        resampling, bands = Resampling.average if smooth else Resampling.nearest, bands or self.bands
        planes = []
        for part in [bands] if len(self.files) == 1 else [[band] for band in bands]:
            file, numbers = self.files[part[0].file], [band.number for band in part]
            within = self._within(file, window)
            planes.append(file.read(numbers, window=within, out_shape=(len(part), *shape), resampling=resampling))
        return planes[0] if len(planes) == 1 else np.concatenate(planes)

    def valid(self, values: NDArray[Any], window: Window | None, settled: Settled) -> NDArray[np.bool_]:
        """Which of the pixels that were read from the window have data."""
        shape = (values.shape[1], values.shape[2])
        valid = np.isfinite(values).all(axis=0) if values.dtype.kind == "f" else np.ones(shape, dtype=bool)
        gaps = []
        for band, plane in zip(self.bands, values, strict=True):
            file = self.files[band.file]
            if (nodata := file.nodatavals[band.number - 1]) is not None:
                gaps.append(plane == nodata)
            if file.mask_flag_enums[band.number - 1] == [MaskFlags.per_dataset] and band == self.bands[0]:
                valid &= file.read_masks(band.number, window=self._within(file, window), out_shape=shape) > 0
        if gaps:
            # In 8 bits the nodata value is also a colour's: pure red has 0 in two bands.
            valid &= ~(np.all(gaps, axis=0) if values.dtype == np.uint8 else np.any(gaps, axis=0))
        if self.palette is not None:
            valid &= self.palette[:, 3].take(values[0], mode="clip") > 0
        if settled.fill is not None:
            valid &= (values != settled.fill).any(axis=0)
        if (collar := settled.collar) is not None:
            valid &= ~(is_blank(values) & self._coarse(collar, window, shape))
        for alpha in settled.masks:
            valid &= self.read(window, shape, [alpha])[0] > 0
        if clouds := self.scene.product.clouds:
            read = partial(self.clouds.read, window=self._within(self.clouds, window), out_shape=shape)
            valid &= ~clouds_in(clouds[1], read)
        return valid

    def calibrated(self, values: NDArray[Any]) -> NDArray[Any]:
        """Scale and offset tags matter only where they differ between the bands."""
        if len(set(self.tags)) == 1:
            return values
        scales, offsets = np.array(self.tags, dtype=np.float32).T[:, :, None, None]
        return np.asarray(values * scales + offsets)

    def _of_each_band(self, attribute: str) -> list[Any]:
        return [getattr(self.files[band.file], attribute)[band.number - 1] for band in self.bands]

    def _coarse(self, grid: NDArray[np.bool_], window: Window | None, shape: tuple[int, int]) -> NDArray[np.bool_]:
        """A grid over the whole scene, at each pixel of a window."""
        (top, bottom), (left, right) = window.toranges() if window else ((0, self.height), (0, self.width))
        rows = np.linspace(top, bottom, shape[0], endpoint=False) * len(grid) / self.height
        columns = np.linspace(left, right, shape[1], endpoint=False) * grid.shape[1] / self.width
        return np.asarray(grid[np.ix_(rows.astype(int), columns.astype(int))])

    def _read_palette(self) -> NDArray[np.uint8] | None:
        if [band.colour for band in self.bands] != ["palette"]:
            return None
        colours = self.files[self.bands[0].file].colormap(self.bands[0].number)
        return np.array([colours[n] for n in range(len(colours))], dtype=np.uint8)

    def _check(self, most_pixels: int | None) -> None:
        if not self.all_bands:
            raise ImageError(self.scene.name, "holds several data sets and no bands. Save one of them as a GeoTIFF.")
        for file in self.files:
            if any(dtype.startswith("complex") for dtype in file.dtypes):
                raise ImageError(self.scene.name, "has complex pixels. Save their amplitude as a GeoTIFF.")
            # GDAL decodes a whole block at once, and a block may be larger than its image.
            pixels = max(file.width * file.height, *(height * width for height, width in file.block_shapes))
            depth = file.count * np.dtype(file.dtypes[0]).itemsize
            if most_pixels and (pixels > most_pixels or pixels * depth > limits.BYTES_A_PIXEL * most_pixels):
                raise ImageError(
                    self.scene.name,
                    f"is too large for one image (the limit is {most_pixels:,} pixels, "
                    "and fewer with many bands). Use 'rskg map'.",
                )

    def _within(self, file: Any, window: Window | None) -> Window | None:
        if window is None or file.shape == (self.height, self.width):
            return window
        across, down = file.width / self.width, file.height / self.height
        return Window(window.col_off * across, window.row_off * down, window.width * across, window.height * down)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """GDAL's errors in the block become an `ImageError`."""
    try:
        yield
    except (RasterioError, ValueError, MemoryError) as error:
        cause = first_line(error.__cause__ or error)
        if "not recognized as" in cause:
            raise ImageError(name, "not a raster that rskg reads, or damaged.") from error
        raise ImageError(name, f"can't be read, and may be damaged or cut off ({cause}).") from error


def _bands(files: Sequence[Any], scene: Scene) -> list[Band]:
    bands = []
    for position, file in enumerate(files):
        outer_name = scene.product.band_names[position] if scene.product.band_names and file.count == 1 else ""
        for number, description, colour in zip(file.indexes, file.descriptions, file.colorinterp, strict=True):
            bands.append(named(Band(position, number, description or "", colour.name), outer_name))
    return bands


def shrunk(height: int, width: int, longest_side: int | None) -> tuple[int, int]:
    factor = min(1.0, (longest_side or max(height, width)) / max(height, width))
    return max(1, round(height * factor)), max(1, round(width * factor))
