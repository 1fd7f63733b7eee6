"""The ground that each pixel covers, which differs across a raster in degrees or in Mercator."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from ...imagery.rasters import Raster
from ..ground import square_metres

# So many rows and columns are measured, and the rest interpolated. On a map of the world, that errs by 2 in 100,000.
_ROWS, _COLUMNS = 257, 33


class PixelAreas:
    """In square metres."""

    def __init__(self, raster: Raster, extent: Window) -> None:
        self._rows, self._columns = (
            np.unique(np.linspace(start, stop - 1, count).round())
            for (start, stop), count in zip(extent.toranges(), (_ROWS, _COLUMNS), strict=True)
        )
        x, y = np.meshgrid(self._columns, self._rows)
        self._measured = square_metres(raster, shapely.box(x, y, x + 1, y + 1).ravel()).reshape(x.shape)
        mean = float(self._measured.mean())
        #: That of every pixel, if all are alike, or else None. It is NaN if the raster isn't placed on the Earth.
        self.uniform = None if np.ptp(self._measured) > 1e-6 * mean else mean

    def within(self, window: Window) -> NDArray[Any]:
        """For each pixel of the window."""
        rows, columns = (np.arange(*span) for span in window.toranges())
        by_row = np.column_stack([np.interp(rows, self._rows, column) for column in self._measured.T])
        shares = np.array([np.interp(columns, self._columns, one) for one in np.eye(len(self._columns))])
        return np.asarray(by_row @ shares)
