"""A map as Cloud-Optimised GeoTIFFs, on its raster's own pixels."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
import shapely
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.windows import Window

from ...core.errors import InputError, first_line
from ...core.outputs import has_mark, mark, output_path
from ...core.threads import usable_threads, without_warnings
from ...imagery.rasters import Raster
from ..frames import Frame
from ..ground import Shapes, to_map
from .class_raster import BLOCK, NO_DATA, ClassRaster, windows_of
from .key import MapClass, MapKey
from .marks import CONFIDENCE, LEGEND, MAP, MAP_MARK, is_map

#: The tag that holds the examples that a map was taught with, as the WKT of one geometry collection.
EXAMPLES_TAG = "rskg_examples"
_NO_CONFIDENCE = 255
# GDAL's numbers for each column's type and use.
_TABLE_COLUMNS = [("value", 0, 5), ("label", 2, 2), ("red", 0, 6), ("green", 0, 7), ("blue", 0, 8)]


def confidence_path(path: Path) -> Path:
    """It is a file of its own, because GDAL takes a band after a paletted one for transparency."""
    return path.with_stem(f"{path.stem}.confidence")


def legend_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.aux.xml")


def is_legend(path: Path) -> bool:
    return has_mark(path, LEGEND) or is_map(path.with_name(path.name.removesuffix(".aux.xml")))


def write_geotiff(
    path: Path,
    raster: Raster,
    extent: Window,
    source: ClassRaster,
    key: MapKey,
    tags: Mapping[str, str],
    examples: Shapes | None = None,
) -> None:
    """The classes' codes, with their legend and the confidence in percent beside them."""
    frame = Frame.of(raster).part(extent)
    # `NO_DATA` is -1, so it takes the last.
    codes = np.array([*(c.code for c in key.with_unknown), key.nodata])
    codes = codes.astype(np.min_scalar_type(codes.max()))
    # None of the three files is replaced until all are written.
    with (
        output_path(legend_path(path), LEGEND, is_legend) as legend_draft,
        output_path(confidence_path(path), CONFIDENCE) as confidence_draft,
        output_path(path, MAP, is_map) as classes_draft,
        _noticing_a_full_disk(path),
        _cog(confidence_draft, frame, np.uint8(_NO_CONFIDENCE), is_smooth=True) as confidence,
        _cog(classes_draft, frame, codes[-1], photometric="palette") as classes,
    ):
        classes.file.write_colormap(1, {c.code: c.colour for c in key.with_unknown})
        has_unknown = False
        for window in windows_of(extent):
            positions, percents = source.read(window)
            has_unknown = has_unknown or positions.max() == len(key.classes)
            classes.add(codes.take(positions))
            confidence.add(np.where(positions == NO_DATA, _NO_CONFIDENCE, percents))
        listed = key.with_unknown if has_unknown else key.classes
        legend_draft.write_bytes(_legend(listed))
        classes.file.descriptions = ("class",)
        classes.file.update_tags(labels=json.dumps(key.labels, ensure_ascii=False), **tags, **_tag(raster, examples))
        classes.file.update_tags(1, **{f"CLASS_{c.code}": c.label for c in listed})
        confidence.file.descriptions, confidence.file.units = ("confidence",), ("%",)
        confidence.file.update_tags(rskg_output=mark(CONFIDENCE), **tags)
    # Overviews, masks and statistics that a GIS has added would show an earlier map.
    legend_path(confidence_path(path)).unlink(missing_ok=True)
    for own in (path, confidence_path(path)):
        for stale in (".ovr", ".msk"):
            own.with_name(own.name + stale).unlink(missing_ok=True)


def _tag(raster: Raster, examples: Shapes | None) -> dict[str, str]:
    if examples is None or not len(examples):
        return {}
    text = shapely.to_wkt(shapely.GeometryCollection(list(to_map(raster, examples))), rounding_precision=-1)
    # GDAL sorts the tags. A long text would push the map's mark out of the file's start, where it is looked for.
    return {"about": f"{MAP_MARK} says how this map was made, and {EXAMPLES_TAG} from what.", EXAMPLES_TAG: text}


class _Band:
    """A file of one band that is filled in the order of `windows_of`."""

    def __init__(self, file: Any) -> None:
        self.file = file
        self._windows = windows_of(Window(0, 0, file.width, file.height))
        self._checksums: list[int] = []

    def add(self, pixels: NDArray[Any]) -> None:
        self.file.write(pixels, 1, window=self._windows[len(self._checksums)])
        self._checksums.append(zlib.crc32(np.ascontiguousarray(pixels).data))

    def is_copied_to(self, copy: Any) -> bool:
        return [zlib.crc32(copy.read(1, window=window)) for window in self._windows] == self._checksums


@contextmanager
def _cog(
    path: Path, frame: Frame, nodata: np.unsignedinteger[Any], *, is_smooth: bool = False, **options: str
) -> Iterator[_Band]:
    """A band to fill, which is saved when the block ends."""
    # QGIS draws a plain picture upright, but one that states this transform upside down.
    transform = None if frame.transform.is_identity and not frame.crs else frame.transform
    place = {"crs": frame.crs, "transform": transform, "width": frame.width, "height": frame.height}
    values = {"count": 1, "dtype": nodata.dtype, "nodata": int(nodata), "bigtiff": "if_safer"}
    blocks = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "sparse_ok": True}
    # GDAL makes a COG only as a copy of a finished file. That lies in the draft's own folder.
    plain = path.with_name("plain")
    with without_warnings():
        file = rasterio.open(plain, "w", "GTiff", compress="zstd", zstd_level=1, **place, **values, **blocks, **options)
    with file:
        yield (band := _Band(file))
    packing = {"compress": "deflate", "level": 1, "bigtiff": "if_safer", "num_threads": usable_threads()}
    with rasterio.Env(ZSTD_LEVEL_OVERVIEW=1):  # for GDAL's own draft of the overviews
        rasterio.shutil.copy(plain, path, "COG", resampling="nearest", predictor=is_smooth, **packing)
    plain.unlink()
    # GDAL doesn't report a write that fails as it closes a file.
    with without_warnings():
        copy = rasterio.open(path)
    with copy:
        if not band.is_copied_to(copy):
            raise RasterioError("it differs from what was written")


@contextmanager
def _noticing_a_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except (RasterioError, CPLE_BaseError) as error:
        raise InputError(f"Can't write {path} ({first_line(error)[:200]}). Is the disk full?") from error


def _legend(classes: Sequence[MapClass]) -> bytes:
    """A GeoTIFF has no place for class names, and pads its palette to 256 colours. GDAL reads both from here."""
    root = ElementTree.Element("PAMDataset")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    ElementTree.SubElement(ElementTree.SubElement(band, "Metadata"), "MDI", key="rskg_output").text = mark(LEGEND)
    names, palette = ElementTree.SubElement(band, "CategoryNames"), ElementTree.SubElement(band, "ColorTable")
    by_code = {c.code: c for c in classes}
    for found in map(by_code.get, range(max(by_code) + 1)):
        ElementTree.SubElement(names, "Category").text = found.label if found else ""
        levels = (*found.colour, 255) if found else (0, 0, 0, 0)
        ElementTree.SubElement(palette, "Entry", {f"c{n}": str(level) for n, level in enumerate(levels, 1)})
    if max(by_code) >= len(by_code):
        band.append(_attribute_table(classes))
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=False))


def _attribute_table(classes: Sequence[MapClass]) -> ElementTree.Element:
    """Unlike a palette, it has no entries for the gaps between codes."""
    table = ElementTree.Element("GDALRasterAttributeTable", tableType="thematic")
    for number, column in enumerate(_TABLE_COLUMNS):
        field = ElementTree.SubElement(table, "FieldDefn", index=str(number))
        for name, value in zip(("Name", "Type", "Usage"), column, strict=True):
            ElementTree.SubElement(field, name).text = str(value)
    for number, c in enumerate(classes):
        row = ElementTree.SubElement(table, "Row", index=str(number))
        for value in (c.code, c.label, *c.colour):
            ElementTree.SubElement(row, "F").text = str(value)
    return table
