"""Reading any part of a scene as 8-bit RGB, through GDAL."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import RasterioError
from rasterio.windows import Window, subdivide

from ..core import limits
from ..core.errors import ImageError, first_line
from .bands import Band, choose_bands, named, with_roles
from .containers import Member
from .datasets import open_dataset, projection_file
from .metadata import clouds_in, is_top_of_atmosphere
from .rendering import Rendering
from .scaling import (
    LARGEST_REFLECTANCE_STEP,
    SATELLITE_METRES,
    Scaling,
    find_collar,
    fit_counts,
    fit_scaling,
    given_stretch,
    guess_fill,
    is_blank,
    is_mask,
    reflectance_scaling,
)
from .scenes import Scene, Settled

_SAMPLE_SIDE = 1_024
# A shared scaling is fitted to so many scenes, and to so many pixels of each.
_SHARED_SCENES = 64
_SHARED_PIXELS = 16_384
_METRES_A_DEGREE = 111_000

_fitting = threading.Lock()


@dataclass(frozen=True)
class Patch:
    #: Shape (height, width, 3).
    rgb: NDArray[np.uint8]
    valid: NDArray[np.bool_]


class Raster:
    """An open scene. Its bands and its scaling are settled once, when it is opened."""

    def __init__(self, scene: Scene, *, most_pixels: int | None = None) -> None:
        self.name, self._scene = scene.name, scene
        with ExitStack() as stack, self._reading():
            self._files = [stack.enter_context(open_dataset(part, scene.any_format)) for part in scene.parts]
            bands = with_roles(_bands(self._files, scene), f"{scene.product.identifier} {scene.name}")
            self._check(bands, most_pixels)
            self._is_picture = len(bands) == 3 and all(set(file.dtypes) == {"uint8"} for file in self._files)
            rendering = scene.rendering.for_pictures if self._is_picture else scene.rendering
            self._bands = choose_bands(bands, rendering.bands, scene.name)
            # Bands may differ in resolution, as Sentinel-2's do.
            finest = max((self._files[band.file] for band in self._bands), key=lambda file: file.width)
            self.height, self.width = finest.shape
            self.transform = finest.transform
            prj = None if finest.crs else projection_file(scene.parts[0])
            named = prj.read_text(errors="replace") if prj else scene.product.crs
            self.crs = finest.crs or (named and CRS.from_user_input(named.strip(), morph_from_esri_dialect=True))
            #: Whether only control points or a sensor model place it.
            self.is_unrectified = finest.transform.is_identity and bool(finest.gcps[0] or finest.rpcs)
            self._palette = self._read_palette()
            clouds = scene.product.clouds
            self._clouds = (
                (stack.enter_context(open_dataset(clouds[0], scene.any_format)), clouds[1]) if clouds else None
            )
            self.settled = scene.settled or self._settle(bands, rendering)
            self.scaling = self.settled.scaling
            shown = ",".join(band.name or str(bands.index(band) + 1) for band in self._bands)
            #: How the colours were made, for the record.
            self.rendering = (
                f"band {shown} through its palette" if self._palette is not None else f"bands {shown}; {self.scaling}"
            )
            self.rendering += "" if self.settled.fill is None else f"; nodata {self.settled.fill:g}"
            self.rendering += "; clouds left out" if clouds else ""
            #: All that it is read from, with sidecars and a VRT's sources.
            files = [*self._files, *(self._clouds or ())[:1]]
            self.paths = [Path(name) for file in files for name in file.files if not name.startswith("/vsi")]
            self.paths += {part.container for part in scene.parts if isinstance(part, Member)} | (
                {prj} if prj else set()
            )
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
            is_smooth = self._palette is None and self.settled.fill is None and self.settled.collar is None
            values = self._values(self._bands, window, shape, is_smooth)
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
            self.settled.fill is not None
            or self.settled.collar is not None
            or self._clouds is not None
            or MaskFlags.nodata in flags
            or (MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags)
        )
        return not (
            has_gaps or self.settled.masks or self._palette is not None or any("float" in f.dtypes[0] for f in files)
        )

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
        if self.settled.fill is not None:
            valid &= (values != self.settled.fill).any(axis=0)
        if (collar := self.settled.collar) is not None:
            valid &= ~(is_blank(values) & self._coarse(collar, window, shape))
        for alpha in self.settled.masks:
            valid &= self._values([alpha], window, shape)[0] > 0
        if self._clouds:
            file, kind = self._clouds
            valid &= ~clouds_in(
                kind, lambda n: file.read(n, window=self._within(file, window), out_shape=(len(n), *shape))
            )
        return valid

    def _coarse(self, grid: NDArray[np.bool_], window: Window | None, shape: tuple[int, int]) -> NDArray[np.bool_]:
        """A grid over the whole scene, at each pixel of a window."""
        (top, bottom), (left, right) = window.toranges() if window else ((0, self.height), (0, self.width))
        rows = np.linspace(top, bottom, shape[0], endpoint=False) * len(grid) / self.height
        columns = np.linspace(left, right, shape[1], endpoint=False) * grid.shape[1] / self.width
        return np.asarray(grid[np.ix_(rows.astype(int), columns.astype(int))])

    def _calibrated(self, values: NDArray[Any]) -> NDArray[Any]:
        """Scale and offset tags matter only where they differ between the bands."""
        if len(set(self._tags)) == 1:
            return values
        scales, offsets = np.array(self._tags, dtype=np.float32).T[:, :, None, None]
        return np.asarray(values * scales + offsets)

    def _settle(self, bands: Sequence[Band], rendering: Rendering) -> Settled:
        """Gaps come first, since the scaling must leave them out."""
        alphas = [band for band in bands if band.colour == "alpha" and band not in self._bands]
        masks = tuple(band for band in alphas if is_mask(self._values([band], None, self._sample_shape)))
        self.settled = Settled(masks, rendering.nodata, Scaling())
        if self._palette is not None:
            return self.settled
        is_deep = any(self._files[band.file].dtypes[band.number - 1] != "uint8" for band in self._bands)
        if rendering.nodata is None and not self._declares_gaps:
            if not is_deep:
                self.settled = replace(self.settled, collar=self._find_collar())
            elif self._reflectance and self._files[0].dtypes[0] == "uint16":
                self.settled = replace(self.settled, fill=0.0)
            elif np.isfinite(self._overview).all():
                self.settled = replace(self.settled, fill=guess_fill(self._overview))
        return replace(self.settled, scaling=self._scaling(rendering, is_deep))

    def _scaling(self, rendering: Rendering, is_deep: bool) -> Scaling:
        reflectance = self._reflectance if is_deep else None
        if rendering.stretch:
            scaling = given_stretch(rendering.stretch, reflectance)
            if (
                (sample := self._sample()).size
                and (len(levels := np.unique(scaling.apply(sample))) == 1)
                and levels[0] in (0, 255)
            ):
                low, high = np.percentile(sample, (1, 99))
                raise ImageError(
                    self.name,
                    f"is all {'white' if levels[0] else 'black'} with that stretch, because its values run from about "
                    f"{low:.4g} to {high:.4g}. Give --stretch in those units, or leave it out.",
                )
            return scaling
        if reflectance:
            has_haze = is_top_of_atmosphere(self._scene.product)
            return reflectance_scaling(*reflectance, [band.role for band in self._bands] if has_haze else [])
        if not is_deep and not (self.crs and self._pixel_metres >= SATELLITE_METRES):
            return Scaling()
        fit = fit_scaling if is_deep else partial(fit_counts, is_picture=self._is_picture)
        if rendering.fitted and is_deep:
            return rendering.fitted
        if not (shared := self._scene.shared) or not is_deep:
            return fit(self._sample())
        with _fitting:
            if self._kind not in shared.fitted:
                shared.fitted[self._kind] = fit(np.concatenate([self._thinned(), *self._peers(shared.scenes)], axis=1))
        return shared.fitted[self._kind]

    def _peers(self, scenes: Sequence[Scene]) -> Iterator[NDArray[Any]]:
        """Samples of evenly spread scenes of the same kind."""
        for scene in scenes[:: -(-len(scenes) // _SHARED_SCENES)]:
            # With a scaling of its own, it is opened without fitting one.
            unfitted = replace(scene, rendering=replace(scene.rendering, fitted=Scaling()), shared=None)
            with suppress(ImageError), Raster(unfitted) as other, other._reading():
                if other._kind == self._kind:
                    yield other._thinned()

    @property
    def _kind(self) -> object:
        return self._files[0].dtypes[0], self._files[0].count, tuple(self._bands), self._reflectance

    @property
    def _reflectance(self) -> tuple[float, float] | None:
        """The scale and the offset. The file's own tags outrank its product's."""
        (scale, offset), *others = set(self._tags)
        if others or scale != 1 or offset:
            return (scale, offset) if not others and 0 < scale <= LARGEST_REFLECTANCE_STEP else None
        is_whole = "int" in self._files[0].dtypes[0]  # a copy in floating point has often been scaled already
        return self._scene.product.reflectance if is_whole else None

    @property
    def _tags(self) -> list[tuple[float, float]]:
        return [
            (self._files[b.file].scales[b.number - 1], self._files[b.file].offsets[b.number - 1]) for b in self._bands
        ]

    @property
    def _pixel_metres(self) -> float:
        """Roughly."""
        unit = (
            _METRES_A_DEGREE
            if self.crs.is_geographic
            else self.crs.linear_units_factor[1]
            if self.crs.is_projected
            else 0
        )
        return float(unit * abs(self.transform.determinant) ** 0.5)

    @property
    def _declares_gaps(self) -> bool:
        flags = {flag for band in self._bands for flag in self._files[band.file].mask_flag_enums[band.number - 1]}
        return bool(self.settled.masks) or MaskFlags.nodata in flags or flags == {MaskFlags.per_dataset}

    def _find_collar(self) -> NDArray[np.bool_] | None:
        corners = [Window(x, y, 1, 1) for x in (0, self.width - 1) for y in (0, self.height - 1)]
        # Without a blank corner, a large scene need not be read.
        if len(self._bands) == 3 and any(is_blank(self._values(self._bands, c, (1, 1))).all() for c in corners):
            return find_collar(self._overview)
        return None

    @cached_property
    def _overview(self) -> NDArray[Any]:
        return self._values(self._bands, None, self._sample_shape)

    def _sample(self) -> NDArray[Any]:
        """The valid values of the overview or, since that can miss a thin strip, of the first part that has any."""
        sample = self._calibrated(self._overview)[:, self._valid(self._overview, None, self._sample_shape)]
        for window in subdivide(Window(0, 0, self.width, self.height), _SAMPLE_SIDE, _SAMPLE_SIDE):
            if sample.size:
                break
            values = self._values(self._bands, window, shape := (window.height, window.width))
            sample = self._calibrated(values)[:, self._valid(values, window, shape)]
        return sample

    def _thinned(self) -> NDArray[Any]:
        sample = self._sample()
        return sample[:, :: 1 + sample.shape[1] // _SHARED_PIXELS]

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


def _bands(files: Sequence[Any], scene: Scene) -> list[Band]:
    bands = []
    for position, file in enumerate(files):
        outer_name = scene.product.band_names[position] if scene.product.band_names and file.count == 1 else ""
        for number, description, colour in zip(file.indexes, file.descriptions, file.colorinterp, strict=True):
            bands.append(named(Band(position, number, description or "", colour.name), outer_name))
    return bands


def _shrunk(height: int, width: int, longest_side: int | None) -> tuple[int, int]:
    factor = min(1.0, (longest_side or max(height, width)) / max(height, width))
    return max(1, round(height * factor)), max(1, round(width * factor))
