"""A map as Cloud-Optimised GeoTIFFs, on its raster's own pixels."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from numpy.typing import NDArray
from rasterio.io import MemoryFile
from rasterio.windows import Window, subdivide

from ...core.arrays import Indices
from ...core.outputs import has_mark, mark, output_path
from ...core.threads import without_warnings
from ...imagery.rasters import Raster
from ..frames import Frame
from ..grid import TileGrid
from .legend import CONFIDENCE, LEGEND, MAP, class_colours, is_map

_BLOCK = 512
_BLOCKS_ACROSS = 8


def confidence_path(path: Path) -> Path:
    """It is a file of its own, because GDAL takes a band after a paletted one for transparency."""
    return path.with_stem(f"{path.stem}.confidence")


def legend_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.aux.xml")


def is_legend(path: Path) -> bool:
    return has_mark(path, LEGEND) or is_map(path.with_name(path.name.removesuffix(".aux.xml")))


def write_geotiff(
    path: Path, raster: Raster, grid: TileGrid, answers: NDArray[Any], labels: Sequence[str], tags: Mapping[str, str]
) -> None:
    """The class from 0, with its legend and the confidence in percent beside it."""
    cells = answers.reshape(len(grid.rows), len(grid.columns))
    extent = grid.extent
    frame = Frame.of(raster).part(extent)
    nodata = 255 if len(labels) < 256 else 65535
    # None of the three files is replaced until all are written.
    with (
        output_path(legend_path(path), LEGEND, is_legend) as legend_draft,
        output_path(confidence_path(path), CONFIDENCE) as confidence_draft,
        output_path(path, MAP, is_map) as classes_draft,
    ):
        legend_draft.write_bytes(_legend(labels))
        with (
            _cog(confidence_draft, frame, 255) as confidence,
            _cog(classes_draft, frame, nodata, photometric="palette") as classes,
        ):
            classes.write_colormap(1, dict(enumerate(class_colours(len(labels)))))
            classes.descriptions = ("class",)
            classes.update_tags(labels=json.dumps(list(labels), ensure_ascii=False), **tags)
            classes.update_tags(1, **{f"CLASS_{number}": label for number, label in enumerate(labels)})
            confidence.descriptions, confidence.units = ("confidence",), ("%",)
            confidence.update_tags(rskg_output=mark(CONFIDENCE), **tags)
            for window in subdivide(Window(0, 0, frame.width, frame.height), _BLOCK, _BLOCK * _BLOCKS_ACROSS):
                source = Window(
                    extent.col_off + window.col_off, extent.row_off + window.row_off, window.width, window.height
                )
                codes, percents = _paint(source, raster, grid, cells, nodata)
                classes.write(codes, 1, window=window)
                confidence.write(percents.clip(max=255).astype(np.uint8), 1, window=window)
    # Overviews, masks and statistics that a GIS has added would show an earlier map.
    legend_path(confidence_path(path)).unlink(missing_ok=True)
    for own in (path, confidence_path(path)):
        for stale in (".ovr", ".msk"):
            own.with_name(own.name + stale).unlink(missing_ok=True)


@contextmanager
def _cog(path: Path, frame: Frame, nodata: int, **options: str) -> Iterator[Any]:
    """A file of one band to write to, which is saved when the block ends."""
    place = {"crs": frame.crs, "transform": frame.transform, "width": frame.width, "height": frame.height}
    band = {"count": 1, "dtype": np.min_scalar_type(nodata), "nodata": nodata, "bigtiff": "if_safer"}
    blocks = {"tiled": True, "blockxsize": _BLOCK, "blockysize": _BLOCK, "sparse_ok": True}
    # GDAL makes a COG only as a copy of a finished file. Both stay in memory, where a map of whole tiles packs to a
    # few hundredths of its pixels, because GDAL doesn't report a write that fails as it closes a file.
    with MemoryFile() as plain, MemoryFile() as cog:
        with without_warnings():
            file = plain.open(driver="GTiff", compress="zstd", zstd_level=1, **place, **band, **blocks, **options)
        with file:
            yield file
        packing = {"compress": "deflate", "level": 1, "bigtiff": "if_safer", "num_threads": "all_cpus"}
        with without_warnings():
            finished = plain.open()
        with finished:
            rasterio.shutil.copy(finished, cog.name, "COG", resampling="nearest", **packing)
        path.write_bytes(cog.getbuffer())


def _paint(window: Window, raster: Raster, grid: TileGrid, cells: NDArray[Any], nodata: int) -> NDArray[Any]:
    rows, heights = grid.rows.cells_in(window.row_off, window.height)
    columns, widths = grid.columns.cells_in(window.col_off, window.width)
    part = cells[rows, columns]
    values = np.where(part["label"] >= 0, [part["label"], np.rint(100 * part["score"])], nodata)
    pixels = values.astype(np.min_scalar_type(nodata)).repeat(widths, axis=2).repeat(heights, axis=1)
    is_partial = (part["valid"] > 0) & (part["valid"] < 1)
    if is_partial.any():
        pixels[:, ~grid.in_area(window)] = nodata
    if not raster.is_all_valid:
        for run in _runs(is_partial, heights, widths):
            source = Window(window.col_off + run.col_off, window.row_off + run.row_off, run.width, run.height)
            pixels[:, *run.toslices()][:, ~raster.valid_pixels(source)] = nodata
    return np.asarray(pixels)


def _runs(chosen: NDArray[np.bool_], heights: Indices, widths: Indices) -> Iterator[Window]:
    """The pixels of each run of chosen cells along a row. Reading only these leaves the rest of a raster unread."""
    tops, lefts = np.cumsum([0, *heights]).tolist(), np.cumsum([0, *widths]).tolist()
    for row, line in enumerate(chosen):
        for first, stop in np.flatnonzero(np.diff(line, prepend=False, append=False)).reshape(-1, 2):
            yield Window(lefts[first], tops[row], lefts[stop] - lefts[first], tops[row + 1] - tops[row])


def _legend(labels: Sequence[str]) -> bytes:
    """A GeoTIFF has no place for class names, and pads its palette to 256 colours. GDAL reads both from here."""
    root = ElementTree.Element("PAMDataset")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    ElementTree.SubElement(ElementTree.SubElement(band, "Metadata"), "MDI", key="rskg_output").text = mark(LEGEND)
    names, palette = ElementTree.SubElement(band, "CategoryNames"), ElementTree.SubElement(band, "ColorTable")
    for label, (red, green, blue) in zip(labels, class_colours(len(labels)), strict=True):
        ElementTree.SubElement(names, "Category").text = label
        ElementTree.SubElement(palette, "Entry", c1=str(red), c2=str(green), c3=str(blue), c4="255")
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=False))
