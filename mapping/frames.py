"""Where a grid of pixels lies, and moving points from one grid to another."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.windows import Window

from ..core.errors import InputError
from ..imagery.rasters import Raster
from .ground import world_width

Coordinates = NDArray[np.float64]
#: From columns and rows of one grid to those of another.
Move = Callable[[Coordinates, Coordinates], tuple[Coordinates, Coordinates]]

_POINTS_AROUND = 256


@dataclass(frozen=True)
class Frame:
    """A raster's pixels without their values, so no file stays open for it."""

    crs: Any
    transform: Affine
    width: int
    height: int

    @classmethod
    def of(cls, raster: Raster) -> Self:
        return cls(raster.crs, raster.transform, raster.width, raster.height)

    def part(self, window: Window) -> "Frame":
        """The window may reach beyond this frame."""
        transform = self.transform @ Affine.translation(window.col_off, window.row_off)
        return Frame(self.crs, transform, window.width, window.height)

    def move_to(self, other: "Frame") -> Move:
        """A point that the other coordinate system can't hold doesn't come out finite."""
        if self.crs == other.crs:
            affine = ~other.transform @ self.transform
            return lambda columns, rows: affine @ (columns, rows)
        try:
            transformer = pyproj.Transformer.from_crs(self.crs, other.crs, always_xy=True)
        except pyproj.exceptions.ProjError as error:
            names = (pyproj.CRS(frame.crs).name for frame in (self, other))
            raise InputError("There is no way from the coordinate system '{}' to '{}'.".format(*names)) from error
        world = world_width(other.crs)
        middle, _ = other.transform @ (other.width / 2, other.height / 2)

        def move(columns: Coordinates, rows: Coordinates) -> tuple[Coordinates, Coordinates]:
            x, y = transformer.transform(*self.transform @ (columns, rows))
            with np.errstate(invalid="ignore"):
                if world:
                    # A grid across the antimeridian has 181 degrees for -179. The world's own two edges stay apart.
                    x = x - world * np.round((x - middle) / world * (1 - 1e-6))
                columns, rows = ~other.transform @ (x, y)
            return columns, rows

        return move

    def outline_in(self, other: "Frame") -> Coordinates:
        """Points around its edge, in the other frame's pixels. A straight edge may bend there."""
        box = shapely.box(0, 0, self.width, self.height)
        points = shapely.get_coordinates(box.segmentize(box.length / _POINTS_AROUND))
        return np.column_stack(self.move_to(other)(*points.T))

    def offset_in(self, other: "Frame") -> tuple[int, int] | None:
        """The other frame's column and row where it starts, if the two have the very same pixels."""
        if self.crs != other.crs:
            return None
        corners = np.array([[0.0, self.width, 0], [0, 0, self.height]])
        offsets = np.array(self.move_to(other)(*corners)) - corners
        whole = np.rint(offsets[:, :1])
        return (int(whole[0, 0]), int(whole[1, 0])) if np.abs(offsets - whole).max() < 1e-3 else None
