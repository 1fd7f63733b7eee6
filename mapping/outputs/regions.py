"""The connected regions of a class raster, as polygons.

The raster is read in strips. A region's corners are kept until its last row has passed, and only then joined into
rings. So no polygons are merged, there are no seams, and memory holds only the regions that the strip touches.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from ...core.arrays import Indices
from ..ground import Shapes
from .class_raster import NO_DATA, ClassRaster
from .pixel_areas import PixelAreas

_STRIP_PIXELS = 2**21
_FEWEST_ROWS = 64
# A corner's two edges run east or west, and south or north. Its ring leaves it along one of them.
_CORNER = np.dtype([("x", "i4"), ("y", "i4"), ("east", "?"), ("south", "?"), ("leaves_across", "?")])


@dataclass(frozen=True)
class Regions:
    """Pixels of one class belong together if they share a side."""

    #: In the raster's pixels.
    shapes: Shapes
    classes: Indices
    mean_percents: NDArray[np.float64]
    #: NaN if the raster isn't placed on the Earth.
    square_metres: NDArray[np.float64]


def dissolve(source: ClassRaster, extent: Window, areas: PixelAreas) -> Iterator[Regions]:
    """In batches, of which some may be empty."""
    tracer = _Tracer(extent)
    rows = max(_FEWEST_ROWS, 1 << max(1, _STRIP_PIXELS // extent.width).bit_length() - 1)
    bottom = extent.row_off + extent.height
    for top in range(extent.row_off, bottom, rows):
        window = Window(extent.col_off, top, extent.width, min(rows, bottom - top))
        classes, percents = source.read(window)
        metres = areas.within(window) if areas.uniform is None else areas.uniform
        yield tracer.add(top, classes, percents, metres)
    nothing = np.full((1, extent.width), NO_DATA, np.int16)
    yield tracer.add(bottom, nothing, np.zeros_like(nothing), 0.0)


class _Tracer:
    """A run is a row's neighbouring pixels of one class. A region is open while it reaches the last row so far."""

    def __init__(self, extent: Window) -> None:
        self._left = extent.col_off
        self._last_row = np.full(extent.width, NO_DATA, np.int16)
        #: For each run of the last row, its open region. Nodata has regions too, but they get no corners.
        self._last_runs: Indices = np.zeros(1, np.int64)
        #: For each open region: its pixels, percents and square metres, and its corners so far.
        self._sums: NDArray[Any] = np.zeros((3, 1))
        self._corners: list[list[NDArray[Any]]] = [[]]

    def add(self, top: int, classes: NDArray[Any], percents: NDArray[Any], metres: NDArray[Any] | float) -> Regions:
        """Take the next strip, and give the regions that end in it."""
        rows, width, carried = np.vstack([self._last_row, classes]), classes.shape[1], len(self._last_runs)
        is_start = np.ones(rows.shape, bool)
        is_start[:, 1:] = rows[:, 1:] != rows[:, :-1]
        starts = np.flatnonzero(is_start)
        count, of_open, of_run = self._connect(rows, is_start, starts)

        own = starts[carried:] - width
        lengths = np.diff(own, append=classes.size)
        ground = np.add.reduceat(metres.ravel(), own) if isinstance(metres, np.ndarray) else lengths * metres
        by_run = np.array([lengths, np.add.reduceat(percents.ravel(), own, dtype=np.int64), ground])
        owners = np.concatenate([of_open, of_run[carried:]])
        sums = np.array([np.bincount(owners, values, count) for values in np.hstack([self._sums, by_run])])
        region_classes = np.zeros(count, np.int64)
        region_classes[of_run] = rows.ravel()[starts]

        corners, pixels = _find_corners(rows)
        corners["x"] += self._left
        corners["y"] += top
        regions = of_run[np.searchsorted(starts, pixels, "right") - 1]
        still_open, self._last_runs = np.unique(of_run[starts >= rows.size - width], return_inverse=True)
        self._last_row, self._sums = rows[-1].copy(), sums[:, still_open]
        corners, regions = self._keep_open(corners, regions, of_open, still_open)
        closed, regions = np.unique(regions, return_inverse=True)
        pixel_counts, percent_sums, square_metres = sums[:, closed]
        return Regions(_polygons(corners, regions), region_classes[closed], percent_sums / pixel_counts, square_metres)

    def _connect(self, rows: NDArray[Any], is_start: NDArray[Any], starts: Indices) -> tuple[int, Indices, Indices]:
        """The number of regions, the region of each that was open, and that of each run."""
        known = len(self._corners)
        # Two runs that share a side share it where one of them starts.
        joints = np.flatnonzero((rows[1:] == rows[:-1]) & (is_start[1:] | is_start[:-1]))
        upper, lower = (known + np.searchsorted(starts, joints + step, "right") - 1 for step in (0, rows.shape[1]))
        heads = np.concatenate([upper, self._last_runs])
        tails = np.concatenate([lower, known + np.arange(len(self._last_runs))])
        count, regions = connected_components(_graph(heads, tails, known + len(starts)), directed=False)
        return count, regions[:known], regions[known:]

    def _keep_open(
        self, corners: NDArray[Any], regions: Indices, of_open: Indices, still_open: Indices
    ) -> tuple[NDArray[Any], Indices]:
        """Put the open regions' corners aside. Give all those of the other regions, each with its region."""
        kept: dict[int, list[NDArray[Any]]] = {region: [] for region in still_open.tolist()}
        is_open = np.isin(regions, still_open)
        done, owners = [corners[~is_open]], [regions[~is_open]]
        for region, earlier in zip(of_open.tolist(), self._corners, strict=True):
            if region in kept:
                kept[region] += earlier
            else:
                done += earlier
                owners.append(np.full(sum(map(len, earlier)), region, regions.dtype))
        order = np.flatnonzero(is_open)[np.argsort(regions[is_open], kind="stable")]
        found, firsts = np.unique(regions[order], return_index=True)
        for region, part in zip(found.tolist(), np.split(order, firsts[1:]), strict=False):
            kept[region].append(corners[part])
        self._corners = list(kept.values())
        # As plain bytes, which NumPy joins far faster than records.
        return np.frombuffer(b"".join(part.tobytes() for part in done), _CORNER), np.concatenate(owners)


def _find_corners(rows: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """Where a region's edge turns, between any two of these rows. Each comes with the place of one of its pixels."""
    padded = np.pad(rows, ((0, 0), (1, 1)), constant_values=NO_DATA)
    across, down = padded[:, 1:] != padded[:, :-1], padded[1:] != padded[:-1]
    y, x = np.divmod(np.flatnonzero((across[1:] | across[:-1]) & (down[:, 1:] | down[:, :-1])), across.shape[1])
    around = [[padded[y + south, x + east] for east in (0, 1)] for south in (0, 1)]
    corners, pixels = [], []
    for south, east in np.ndindex(2, 2):
        own, opposite = around[south][east], around[1 - south][1 - east]
        beside, stacked = around[south][1 - east] == own, around[1 - south][east] == own
        is_convex = ~beside & ~stacked
        chosen = np.flatnonzero((is_convex | (beside & stacked & (opposite != own))) & (own != NO_DATA))
        is_convex = is_convex[chosen]
        part = np.empty(len(chosen), _CORNER)
        part["x"], part["y"] = x[chosen], y[chosen]
        part["east"], part["south"] = is_convex == east, is_convex == south
        part["leaves_across"] = is_convex == (east == south)
        corners.append(part)
        pixels.append((y[chosen] + south) * rows.shape[1] + x[chosen] + east - 1)
    return np.concatenate(corners), np.concatenate(pixels)


def _polygons(corners: NDArray[Any], regions: Indices) -> Shapes:
    """Sorted along rows or along columns, a region's corners pair up as the ends of its edges."""
    if not len(corners):
        return np.empty(0, object)
    x, y = corners["x"].astype(np.int64), corners["y"].astype(np.int64)
    order = np.lexsort((y << 32 | x << 1 | corners["east"], regions))
    x, y, regions, south, leaves_across = (
        x[order],
        y[order],
        regions[order],
        *(corners[name][order] for name in ("south", "leaves_across")),
    )
    # Where a region touches itself at a point, the rings turn around what is outside it. So none touches itself.
    twins = np.flatnonzero((x[1:] == x[:-1]) & (y[1:] == y[:-1]) & (regions[1:] == regions[:-1]))
    south[np.concatenate([twins, twins + 1])] ^= True
    numbers = np.arange(len(x))
    by_column, following = np.lexsort((x << 32 | y << 1 | south, regions)), np.empty_like(numbers)
    following[by_column] = by_column[numbers ^ 1]
    following[leaves_across] = numbers[leaves_across] ^ 1

    # With each ring's end tied to the next one's start, one walk puts all corners in order.
    _, rings = connected_components(_graph(numbers, following, len(x)), directed=False)
    firsts = np.sort(np.unique(rings, return_index=True)[1])
    preceding = np.empty_like(numbers)
    preceding[following] = numbers
    following[preceding[firsts]] = np.roll(firsts, -1)
    walk = breadth_first_order(_graph(numbers, following, len(x)), 0, return_predecessors=False)
    ring_numbers = np.cumsum(np.diff(rings[walk], prepend=rings[0]) != 0)
    # A region's first ring holds its top corner, so it is the outer one.
    outlines = shapely.linearrings(np.column_stack([x[walk], y[walk]]), indices=ring_numbers)
    return np.asarray(shapely.polygons(outlines, indices=regions[firsts]))


def _graph(heads: Indices, tails: Indices, size: int) -> csr_array:
    return csr_array((np.ones(len(heads)), (heads, tails)), shape=(size, size))
