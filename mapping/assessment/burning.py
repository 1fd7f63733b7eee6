"""Finding the pixels that shapes cover, a window at a time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio.features
import shapely
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.windows import Window

from ...core.arrays import Indices
from ...core.errors import InputError
from ...core.files import FilePath
from ...core.threads import without_warnings
from ..ground import Shapes
from ..labelled_features import LabelledFeatures, joined, read_features
from .class_files import ClassFile

# In pixels. A point that is this near to an example is that example, with its coordinates rounded.
_SAME_PLACE = 0.25


class PixelShapes:
    """Shapes in a raster's pixels, each known by its position."""

    def __init__(self, shapes: Shapes) -> None:
        self._tree = shapely.STRtree(shapely.make_valid(shapes, method="structure"))

    def __len__(self) -> int:
        return len(self._tree)

    def near(self, window: Window) -> Indices:
        return np.sort(self._tree.query(shapely.box(*_around(window))))

    def burn(self, window: Window, numbers: Sequence[int] | Indices, all_touched: bool = False) -> NDArray[np.int32]:
        """For each pixel, the last of these shapes that covers it, or -1."""
        burnt = np.full((window.height, window.width), -1, np.int32)
        cut = shapely.intersection(self._tree.geometries[numbers], shapely.box(*_around(window)))
        parts, owners = single_parts(cut)
        if len(parts):
            pairs = zip(parts, np.asarray(numbers)[owners].tolist(), strict=True)
            place = Affine.translation(window.col_off, window.row_off)
            with without_warnings():
                rasterio.features.rasterize(pairs, out=burnt, transform=place, all_touched=all_touched)
        return burnt

    def touched(self, window: Window) -> NDArray[np.bool_]:
        """The pixels that any shape touches."""
        numbers = self.near(window)
        if not len(numbers):
            return np.zeros((window.height, window.width), bool)
        return self.burn(window, numbers, all_touched=True) >= 0

    def hold(self, points: Shapes) -> NDArray[np.bool_]:
        """For each point, whether a shape is at its place."""
        found, _ = self._tree.query(points, "dwithin", _SAME_PLACE)
        return np.isin(np.arange(len(points)), found)


def single_parts(shapes: Shapes) -> tuple[Shapes, Indices]:
    """The points, lines and polygons that the shapes consist of, and the position of the shape that each is from."""
    parts, owners = shapely.get_parts(shapes, return_index=True)
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, inner = shapely.get_parts(parts, return_index=True)
        owners = owners[inner]
    is_kept = ~shapely.is_empty(parts)
    return parts[is_kept], owners[is_kept]


def examples_of(file: ClassFile, examples: FilePath | None) -> PixelShapes:
    """Those that the map records, and those of the file. Their labels don't matter here."""
    frame = file.frame
    shapes = [LabelledFeatures(file.examples, [], frame.crs).in_pixels(frame)] if len(file.examples) else []
    if examples is not None:
        path = Path(examples).expanduser()
        if path.is_dir() and path.suffix.lower() != ".gdb":
            raise InputError(f"{path} is a folder. Give the file of points or polygons that the map was taught with.")
        drawn, crs = joined(read_features(path).values())
        shapes.append(LabelledFeatures(drawn, [], crs).in_pixels(frame))
    return PixelShapes(np.concatenate([np.empty(0, object), *shapes]))


def _around(window: Window) -> tuple[int, int, int, int]:
    """With a margin, so that cutting a shape to it changes none of its pixels."""
    (top, bottom), (left, right) = window.toranges()
    return left - 2, top - 2, right + 2, bottom + 2
