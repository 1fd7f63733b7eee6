"""A map as a Cloud-Optimised GeoTIFF, on its raster's own pixels."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from numpy.typing import NDArray
from rasterio.io import MemoryFile
from rasterio.windows import Window, subdivide

from ..core.files import atomic_path, write_atomically
from ..core.threads import without_warnings
from ..imagery.rasters import Raster
from .grid import TileGrid
from .legend import class_colours

_BLOCK = 512
_BLOCKS_ACROSS = 8


def write_geotiff(
    path: Path, raster: Raster, grid: TileGrid, answers: NDArray[Any], labels: Sequence[str], tags: Mapping[str, str]
) -> None:
    """Band 1 is the class, from 0, and band 2 the confidence in percent."""
    dtype, nodata = ("uint8", 255) if len(labels) < 256 else ("uint16", 65535)
    place = {"crs": raster.crs, "transform": raster.transform, "width": raster.width, "height": raster.height}
    blocks = {"tiled": True, "blockxsize": _BLOCK, "blockysize": _BLOCK, "interleave": "band", "sparse_ok": True}
    options = {"count": 2, "dtype": dtype, "nodata": nodata, "compress": "zstd", "zstd_level": 1, "bigtiff": "if_safer"}
    # GDAL makes a COG only as a copy of a finished file. Both stay in memory, where a map of whole tiles packs to a
    # few hundredths of its pixels, because GDAL doesn't report a write that fails as it closes a file.
    with MemoryFile() as plain, MemoryFile() as cog:
        with without_warnings():
            file = plain.open(driver="GTiff", photometric="palette", **place, **blocks, **options)
        with file:
            file.write_colormap(1, dict(enumerate(class_colours(len(labels)))))
            file.descriptions, file.units = ("class", "confidence"), ("", "%")
            file.update_tags(labels=json.dumps(list(labels), ensure_ascii=False), **tags)
            file.update_tags(1, **{f"CLASS_{number}": label for number, label in enumerate(labels)})
            cells = answers.reshape(len(grid.rows), len(grid.columns))
            for window in subdivide(Window(0, 0, raster.width, raster.height), _BLOCK, _BLOCK * _BLOCKS_ACROSS):
                file.write(_paint(window, raster, grid, cells, nodata).astype(dtype, copy=False), window=window)
        packing = {"compress": "deflate", "level": 1, "bigtiff": "if_safer", "num_threads": "all_cpus"}
        with without_warnings():
            finished = plain.open()
        with finished:
            rasterio.shutil.copy(finished, cog.name, "COG", resampling="nearest", **packing)
        # A GeoTIFF has no place for class names that QGIS reads. They must not change unless the map does.
        with atomic_path(path.with_name(f"{path.name}.aux.xml")) as names:
            names.write_bytes(_category_names(labels))
            write_atomically(path, cog.getbuffer())
    for stale in (".ovr", ".msk"):  # they would show an earlier map
        path.with_name(path.name + stale).unlink(missing_ok=True)


def _paint(window: Window, raster: Raster, grid: TileGrid, cells: NDArray[Any], nodata: int) -> NDArray[Any]:
    rows, heights = grid.rows.cells_in(window.row_off, window.height)
    columns, widths = grid.columns.cells_in(window.col_off, window.width)
    part = cells[rows, columns]
    values = np.where(part["label"] >= 0, [part["label"], np.rint(100 * part["score"])], nodata)
    pixels = values.astype(np.min_scalar_type(nodata)).repeat(widths, axis=2).repeat(heights, axis=1)
    if ((part["valid"] > 0) & (part["valid"] < 1)).any():
        pixels[:, ~raster.valid_pixels(window)] = nodata
    return np.asarray(pixels)


def _category_names(labels: Sequence[str]) -> bytes:
    root = ElementTree.Element("PAMDataset")
    names = ElementTree.SubElement(ElementTree.SubElement(root, "PAMRasterBand", band="1"), "CategoryNames")
    for label in labels:
        ElementTree.SubElement(names, "Category").text = label
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=False))
