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

from ...core.outputs import has_mark, mark, output_path
from ...core.threads import without_warnings
from ...imagery.rasters import Raster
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
    nodata = 255 if len(labels) < 256 else 65535
    # None of the three files is replaced until all are written.
    with (
        output_path(legend_path(path), LEGEND, is_legend) as legend_draft,
        output_path(confidence_path(path), CONFIDENCE) as confidence_draft,
        output_path(path, MAP, is_map) as classes_draft,
    ):
        legend_draft.write_bytes(_legend(labels))
        with (
            _cog(confidence_draft, raster, 255) as confidence,
            _cog(classes_draft, raster, nodata, photometric="palette") as classes,
        ):
            classes.write_colormap(1, dict(enumerate(class_colours(len(labels)))))
            classes.descriptions = ("class",)
            classes.update_tags(labels=json.dumps(list(labels), ensure_ascii=False), **tags)
            classes.update_tags(1, **{f"CLASS_{number}": label for number, label in enumerate(labels)})
            confidence.descriptions, confidence.units = ("confidence",), ("%",)
            confidence.update_tags(rskg_output=mark(CONFIDENCE), **tags)
            for window in subdivide(Window(0, 0, raster.width, raster.height), _BLOCK, _BLOCK * _BLOCKS_ACROSS):
                codes, percents = _paint(window, raster, grid, cells, nodata)
                classes.write(codes, 1, window=window)
                confidence.write(percents.clip(max=255).astype(np.uint8), 1, window=window)
    # Overviews, masks and statistics that a GIS has added would show an earlier map.
    legend_path(confidence_path(path)).unlink(missing_ok=True)
    for own in (path, confidence_path(path)):
        for stale in (".ovr", ".msk"):
            own.with_name(own.name + stale).unlink(missing_ok=True)


@contextmanager
def _cog(path: Path, raster: Raster, nodata: int, **options: str) -> Iterator[Any]:
    """A file of one band to write to, which is saved when the block ends."""
    place = {"crs": raster.crs, "transform": raster.transform, "width": raster.width, "height": raster.height}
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
    if ((part["valid"] > 0) & (part["valid"] < 1)).any():
        pixels[:, ~raster.valid_pixels(window)] = nodata
    return np.asarray(pixels)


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
