"""A raster of class codes that any program wrote: a map, or the reference for one."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.io import MemoryFile
from rasterio.windows import Window, subdivide

from ...core import limits
from ...core.errors import InputError, first_line
from ...core.files import FilePath
from ...core.outputs import protecting
from ...core.threads import without_warnings
from ...imagery.band_stack import reading, shrunk
from ...imagery.datasets import GDAL_SETTINGS, open_dataset, projection_file
from ..frames import Frame
from ..ground import Shapes
from ..outputs.geotiff import EXAMPLES_TAG
from .pixel_weights import PixelWeights

_WINDOW_PIXELS = 2**20
_NAME_COLUMN = re.compile(r"name|class|label|cover|categ|descr|legend", re.IGNORECASE)
# GDAL's numbers for a column of text, and for the columns that hold a class's name and its code.
_TEXT, _NAME, _CODE = "2", "2", "5"


class Codes(NamedTuple):
    """The pixels of a window."""

    #: The codes that occur, in rising order.
    present: list[int]
    #: For each pixel, its code's position in `present`. A pixel with no data has `len(present)`.
    positions: NDArray[np.intp]

    @property
    def has_data(self) -> NDArray[np.bool_]:
        return self.positions < len(self.present)


class ClassFile:
    """An open raster whose first band holds codes."""

    def __init__(self, dataset: Any, path: Path) -> None:
        if not dataset.count or dataset.count > 2 or "complex" in dataset.dtypes[0]:
            raise InputError(f"{path} has {dataset.count} bands of values. A class raster has one band of codes.")
        if dataset.descriptions[0] == "confidence":
            raise InputError(f"{path} holds a map's confidence. Give the map itself.")
        self.dataset = dataset
        self.path = path
        prj = None if dataset.crs else projection_file(path)
        crs = CRS.from_user_input(prj.read_text(errors="replace"), morph_from_esri_dialect=True) if prj else dataset.crs
        self.frame = Frame(crs or None, dataset.transform, dataset.width, dataset.height)
        self._seen: set[int] = set()

    @cached_property
    def areas(self) -> PixelWeights:
        return PixelWeights(self.frame)

    @cached_property
    def names(self) -> dict[int, str]:
        """The names that the file gives its codes, if any."""
        tags = self.dataset.tags() | self.dataset.tags(1)
        found = _tagged_names(tags) or _listed_names(self.dataset) or _esri_names(self.path) or _flag_names(tags)
        return {code: " ".join(name.split()) for code, name in sorted(found.items()) if name.strip()}

    @cached_property
    def examples(self) -> Shapes:
        """What the map was taught with, in its own coordinates."""
        shape = shapely.from_wkt(self.dataset.tags().get(EXAMPLES_TAG) or "POINT EMPTY", on_invalid="ignore")
        if shape is None:
            raise InputError(f"{self.path} has a damaged list of its examples. Make the map again.")
        return np.asarray(shapely.get_parts(shape))

    def colours(self) -> dict[int, str]:
        try:
            palette = self.dataset.colormap(1)
        except ValueError:
            return {}
        return {code: "#" + bytes(colour[:3]).hex() for code, colour in palette.items()}

    def windows(self) -> list[Window]:
        """Parts that fit in memory, and that decode each of the file's blocks about once."""
        is_in_strips = self.dataset.block_shapes[0][1] >= self.frame.width
        width = min(self.frame.width, _WINDOW_PIXELS if is_in_strips else 2048)
        return list(subdivide(Window(0, 0, self.frame.width, self.frame.height), _WINDOW_PIXELS // width, width))

    def read(self, window: Window, view: Any = None) -> Codes:
        """`view` is a dataset that shows this one on another grid."""
        with reading(str(self.path)):
            return self._as_codes((view or self.dataset).read(1, window=window, masked=True))

    def overview(self, longest_side: int) -> Codes:
        with reading(str(self.path)):
            shape = shrunk(self.frame.height, self.frame.width, longest_side)
            return self._as_codes(self.dataset.read(1, out_shape=shape, masked=True))

    def _as_codes(self, pixels: np.ma.MaskedArray[Any, Any]) -> Codes:
        values, has_data = pixels.data, ~np.ma.getmaskarray(pixels)
        if values.dtype.kind == "f":
            has_data &= np.isfinite(values)
        present = np.unique(values[has_data]) if values.itemsize > 1 else _small_values(values[has_data])
        if (fractions := present[present % 1 != 0]).size:
            raise InputError(f"{self.path} has the value {fractions[0]:g}. A class raster holds whole numbers.")
        codes = [int(value) for value in present]
        self._seen.update(codes)
        if len(self._seen) > limits.CANDIDATES:
            raise InputError(f"{self.path} has over {limits.CANDIDATES:,} different values, so it is no class raster.")
        if values.dtype == np.uint8:
            positions = np.searchsorted(present, np.arange(256))[values]
        else:
            positions = np.searchsorted(present, values)
        positions[~has_data] = len(codes)
        return Codes(codes, positions)


@contextmanager
def open_classes(path: FilePath) -> Iterator[ClassFile]:
    """Inside the block, no output replaces the file or one of its sidecars."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"No such file: {path}")
    with rasterio.Env(**GDAL_SETTINGS), ExitStack() as closing:
        with reading(str(path)):
            file = ClassFile(closing.enter_context(open_dataset(path, any_format=True)), path)
        with protecting(*file.dataset.files):
            yield file


def _small_values(values: NDArray[Any]) -> NDArray[Any]:
    """`np.unique` for bytes, without its sort."""
    return np.sort(np.flatnonzero(np.bincount(values.view(np.uint8))).astype(np.uint8).view(values.dtype))


def _tagged_names(tags: dict[str, str]) -> dict[int, str]:
    return {int(found[1]): name for key, name in tags.items() if (found := re.fullmatch(r"CLASS_(-?\d+)", key))}


def _flag_names(tags: dict[str, str]) -> dict[int, str]:
    """As the CF conventions for NetCDF give them."""
    codes, names = re.findall(r"-?\d+", tags.get("flag_values", "")), tags.get("flag_meanings", "").split()
    return dict(zip(map(int, codes), names, strict=True)) if len(codes) == len(names) else {}


def _listed_names(dataset: Any) -> dict[int, str]:
    """From GDAL's category list or attribute table. rasterio reads neither, but a copy as a VRT holds both."""
    with MemoryFile(ext=".vrt") as memory, without_warnings():
        rasterio.shutil.copy(dataset, memory.name, driver="VRT")
        (band, *_) = ElementTree.fromstring(memory.read().decode(errors="replace")).iter("VRTRasterBand")
    listed = {code: item.text for code, item in enumerate(band.iterfind("CategoryNames/Category")) if item.text}
    table = band.find("GDALRasterAttributeTable")
    if listed or table is None:
        return listed
    columns = [(f.findtext("Name", ""), f.findtext("Type"), f.findtext("Usage")) for f in table.iter("FieldDefn")]
    titles = [title for title, _, _ in columns]
    rows = [[cell.text or "" for cell in row] for row in table.iter("Row")]
    texts = [title for title, kind, _ in columns if kind == _TEXT]
    named = [title for title, _, usage in columns if usage == _NAME] or texts
    keys = [title for title, _, usage in columns if usage == _CODE or title.lower() in ("value", "code")]
    if not named:
        return {}
    first = round(float(table.get("Row0Min", 0)))
    codes = [row[titles.index(keys[0])] for row in rows] if keys else [str(first + n) for n in range(len(rows))]
    column = titles.index(_name_column(named))
    return {round(float(code)): row[column] for code, row in zip(codes, rows, strict=True) if code}


def _esri_names(path: Path) -> dict[int, str]:
    """From the attribute table that ArcGIS keeps beside a raster."""
    import pyogrio

    sidecar = path.with_name(f"{path.name}.vat.dbf")
    if not sidecar.is_file():
        return {}
    try:
        _, table = pyogrio.read_arrow(sidecar, read_geometry=False)
        columns = {title.lower(): values for title, values in table.to_pydict().items()}
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{sidecar} can't be read ({first_line(error)}). Remove it, and give --legend.") from error
    texts = [title for title, values in columns.items() if any(isinstance(value, str) for value in values)]
    if not texts or "value" not in columns:
        return {}
    return {int(code): name or "" for code, name in zip(columns["value"], columns[_name_column(texts)], strict=True)}


def _name_column(titles: list[str]) -> str:
    return next(filter(_NAME_COLUMN.search, titles), titles[0])
