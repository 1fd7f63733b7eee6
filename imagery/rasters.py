"""Reading any part of a scene as 8-bit RGB, through GDAL."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from rasterio import warp
from rasterio.crs import CRS
from rasterio.windows import Window

from ..core.arrays import Floats
from .band_stack import BandStack, reading, shrunk
from .containers import Member
from .datasets import projection_file
from .scenes import Scene
from .settling import settle, settle_spectrum
from .spectra import Spectrum

_METRES_A_DEGREE = 111_000
_GEOCENTRIC = "EPSG:4978"


@dataclass(frozen=True)
class Patch:
    #: Shape (height, width, 3).
    rgb: NDArray[np.uint8]
    valid: NDArray[np.bool_]
    #: Reflectance, as (height, width, bands), if it was asked for and the scene has a `Spectrum`.
    spectra: Floats | None = None

    def layers(self) -> list[NDArray[Any]]:
        return [self.rgb] if self.spectra is None else [self.rgb, self.spectra]

    def __getitem__(self, part: tuple[slice, slice]) -> "Patch":
        return Patch(self.rgb[part], self.valid[part], None if self.spectra is None else self.spectra[part])


class Raster:
    """An open scene. Its bands and its scaling are settled once, when it is opened."""

    def __init__(self, scene: Scene, *, most_pixels: int | None = None) -> None:
        self.name = scene.name
        with ExitStack() as closing, reading(scene.name):
            self._stack = stack = BandStack(scene, closing, most_pixels)
            self.height, self.width, self.transform = stack.height, stack.width, stack.finest.transform
            prj = None if stack.finest.crs else projection_file(scene.parts[0])
            named = prj.read_text(errors="replace").strip() if prj else scene.product.crs
            self.crs = stack.finest.crs or (CRS.from_user_input(named, morph_from_esri_dialect=True) if named else None)
            #: Whether only control points or a sensor model place it.
            self.is_unrectified = self.transform.is_identity and bool(stack.finest.gcps[0] or stack.finest.rpcs)
            self.settled = scene.settled or settle(stack, self._rough_pixel_metres())
            self.scaling = self.settled.scaling
            #: How the colours were made, for the record.
            self.rendering = self._describe()
            names = [name for file in filter(None, [*stack.files, stack.clouds]) for name in file.files]
            #: All that it is read from, with sidecars and a VRT's sources.
            self.paths = [Path(name) for name in names if not name.startswith("/vsi")]
            self.paths += {part.container for part in scene.parts if isinstance(part, Member)}
            self.paths += [prj] if prj else []
            self._closing = closing.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closing.close()

    def read(self, window: Window | None = None, longest_side: int | None = None, *, spectra: bool = False) -> Patch:
        """A window, or the whole scene, shrunk if it is longer than `longest_side`."""
        stack, window = self._stack, window or Window(0, 0, self.width, self.height)
        shape = shrunk(window.height, window.width, longest_side)
        # GDAL would average the gaps that it doesn't know of into the data.
        is_smooth = stack.palette is None and self.settled.fill is None and self.settled.collar is None
        with reading(self.name):
            values = stack.read(window, shape, smooth=is_smooth)
            valid = stack.valid(values, window, self.settled)
            shares = None
            if spectra and (spectrum := self.settled.spectrum):
                shares = spectrum.reflectance(stack.read(window, shape, spectrum.bands, smooth=is_smooth))
        if stack.palette is not None:
            return Patch(stack.palette[:, :3].take(values[0], axis=0, mode="clip"), valid)
        rgb = np.broadcast_to(self.scaling.apply(stack.calibrated(values)), (3, *shape))
        return Patch(np.stack(list(rgb), axis=-1), valid, shares)

    def fit_spectrum(self) -> Spectrum | None:
        with reading(self.name):
            return settle_spectrum(self._stack, self.settled)

    def valid_pixels(self, window: Window) -> NDArray[np.bool_]:
        with reading(self.name):
            return self._stack.valid(self._stack.read(window, (window.height, window.width)), window, self.settled)

    @property
    def is_all_valid(self) -> bool:
        """Whether that is sure without reading the pixels."""
        stack, settled = self._stack, self.settled
        may_hide = any(part is not None for part in (settled.fill, settled.collar, stack.clouds, stack.palette))
        return not (may_hide or settled.masks or stack.declares_gaps or stack.dtype.kind == "f")

    @property
    def pixel_metres(self) -> float | None:
        """The side of a square as large as the middle pixel, whatever the projection does to lengths. It is
        rounded to two digits, so that the tiles of one scene agree."""
        if self.transform.is_identity or not self._rough_pixel_metres():
            return None
        x, y = self.width / 2, self.height / 2
        corners = np.transpose([self.transform @ corner for corner in ((x, y), (x + 1, y), (x, y + 1))])
        try:
            middle, right, below = np.transpose(warp.transform(self.crs, _GEOCENTRIC, *corners, np.zeros(3)))
        except Exception:  # GDAL's errors for a place off the Earth have no public class
            return None
        side = float(np.linalg.norm(np.cross(right - middle, below - middle)) ** 0.5)
        return float(f"{side:.2g}") if 0 < side < np.inf else None

    def strip_bytes(self, rows: int) -> int:
        """What must stay decoded while tiles of that height are read from left to right."""
        return sum(
            (rows + 2 * file.block_shapes[0][0]) * file.width * file.count * np.dtype(file.dtypes[0]).itemsize
            for file in self._stack.files
            if file.block_shapes[0][1] == file.width
        )

    def _describe(self) -> str:
        stack = self._stack
        shown = ",".join(band.name or str(stack.all_bands.index(band) + 1) for band in stack.bands)
        parts = [f"bands {shown}; {self.scaling}" if stack.palette is None else f"band {shown} through its palette"]
        if self.settled.fill is not None:
            parts.append(f"nodata {self.settled.fill:g}")
        if self.settled.collar is not None:
            parts.append("collar left out")
        if stack.clouds:
            parts.append("clouds left out")
        return "; ".join(parts)

    def _rough_pixel_metres(self) -> float:
        """0 if it isn't placed on the Earth."""
        if not self.crs or not (self.crs.is_geographic or self.crs.is_projected):
            return 0
        unit = _METRES_A_DEGREE if self.crs.is_geographic else self.crs.linear_units_factor[1]
        return float(unit * abs(self.transform.determinant) ** 0.5)
