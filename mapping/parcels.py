"""The user's own polygons, as the areas to label."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyproj
import rasterio.features
import shapely
from PIL import Image
from rasterio import Affine
from rasterio.windows import Window

from ..core.arrays import Indices
from ..core.errors import InputError, first_line
from ..imagery.scaling import fill_gaps
from .areas import LONGEST_SIDE, Sheet, View, by_sheet
from .ground import Shapes, reproject, square_metres

_POLYGONS = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


@dataclass(frozen=True)
class Layer:
    attributes: pa.Table
    shapes: Shapes
    crs: Any


def read_layer(path: Path) -> Layer:
    """From GeoParquet, or anything that GDAL reads."""
    import pyarrow.parquet
    import pyogrio

    if not path.exists():
        raise InputError(f"No such file: {path}")
    try:
        if path.suffix.lower() in (".parquet", ".geoparquet"):
            table = pyarrow.parquet.read_table(path)
            about = json.loads(table.schema.metadata[b"geo"])
            column, crs = about["primary_column"], about["columns"][about["primary_column"]].get("crs", "OGC:CRS84")
        else:
            layers = [name for name, kind in pyogrio.list_layers(path) if kind]
            if len(layers) != 1:
                raise ValueError(f"it has {len(layers)} layers of shapes, and needs exactly one")
            about, table = pyogrio.read_arrow(path, layer=layers[0], return_fids=path.suffix.lower() == ".gpkg")
            column, crs = about["geometry_name"] or "wkb_geometry", about["crs"]
        shapes = shapely.from_wkb(table[column].to_pylist())
    except (RuntimeError, ValueError, KeyError, TypeError, shapely.errors.ShapelyError) as error:
        raise InputError(f"{path} can't be read as polygons ({first_line(error)}).") from error
    if not np.isin(shapely.get_type_id(shapes), _POLYGONS).any():
        raise InputError(f"{path} has no polygons. Buffer points or lines first.")
    return Layer(table.drop_columns(column).replace_schema_metadata(), shapes, crs and pyproj.CRS(crs))


@dataclass(frozen=True)
class Parcels:
    """Those that overlap a raster, from its top down. Each is seen alone, without what lies around it."""

    sheets: Sequence[Sheet]
    #: For each parcel: its row in the layer, its raster, its part in that raster's pixels, and that part's area.
    rows: Indices
    owners: Indices
    outlines: Shapes
    square_metres: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def views(self, numbers: Indices) -> Iterator[View]:
        for raster, _, number in by_sheet(self.sheets, self.owners[numbers], numbers):
            left, top, right, bottom = self.outlines[number].bounds
            left, top = math.floor(left), math.floor(top)
            window = Window(left, top, math.ceil(right) - left, math.ceil(bottom) - top)
            patch = raster.read(window, LONGEST_SIDE)
            height, width = patch.valid.shape
            place = Affine.translation(left, top) @ Affine.scale(window.width / width, window.height / height)
            inside = rasterio.features.geometry_mask(
                [self.outlines[number]], (height, width), place, all_touched=True, invert=True
            )
            valid = inside & patch.valid
            yield View(
                Image.fromarray(fill_gaps(patch.rgb, valid)) if valid.any() else None,
                valid.sum() / max(inside.sum(), 1),
            )


def place_parcels(layer: Layer, sheets: Sequence[Sheet], name: str) -> Parcels:
    """A parcel that several rasters cover goes to the one that covers most of it."""
    count = len(layer.shapes)
    owners, shares, outlines, sizes = np.full(count, -1), np.zeros(count), np.full(count, None), np.full(count, np.nan)
    shapes = shapely.force_2d(layer.shapes)
    shapes[~np.isin(shapely.get_type_id(shapes), _POLYGONS)] = None
    for position, sheet in enumerate(sheets):
        with sheet.open() as raster:
            if bool(layer.crs) != bool(raster.crs):
                raise InputError(
                    f"{raster.name if layer.crs else name} has no coordinate system, so the polygons can't be placed."
                )
            placed = reproject(shapes, layer.crs, raster.crs) if layer.crs else shapes
            placed = placed.copy()
            placed[~np.isfinite(shapely.bounds(placed)).all(axis=1)] = None
            # Rounded, or an edge on a pixel's border would take in the next pixel.
            pixels = shapely.transform(
                placed, lambda x, y, r=raster: np.round(~r.transform @ (x, y), 3), interleaved=False
            )
            pixels = shapely.make_valid(pixels, method="structure", keep_collapsed=False)
            parts = shapely.intersection(pixels, shapely.box(0, 0, raster.width, raster.height))
            covered = np.nan_to_num(shapely.area(parts)) / np.nan_to_num(shapely.area(pixels)).clip(min=1e-12)
            better = covered > shares
            owners[better], shares[better], outlines[better] = position, covered[better], parts[better]
            sizes[better] = square_metres(raster, parts[better])
    rows = np.flatnonzero(owners >= 0)
    if not len(rows):
        raise InputError(f"No polygon of {name} overlaps the raster. Check its coordinate system.")
    rows = rows[np.lexsort((shapely.bounds(outlines[rows])[:, 1], owners[rows]))]
    return Parcels(sheets, rows, owners[rows], outlines[rows], sizes[rows])
