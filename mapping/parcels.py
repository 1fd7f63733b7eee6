"""The user's own polygons, as the areas to label."""

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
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
from ..imagery.chips import Chip
from ..imagery.rasters import Raster
from ..imagery.scaling import fill_gaps
from ..imagery.scenes import Scene
from .areas import LONGEST_SIDE
from .ground import Shapes, reproject, square_metres, to_map
from .overlaps import Overlaps, within_data

_POLYGONS = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
# Shares of a parcel that differ by less than this differ only by rounding.
_SAME_SHARE = 1e-3


@dataclass(frozen=True)
class Layer:
    attributes: pa.Table
    shapes: Shapes
    crs: Any


def read_layer(path: Path, name: str | None = None) -> Layer:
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
            layers = [own for own, kind in pyogrio.list_layers(path) if kind]
            if name not in layers and (name or len(layers) != 1):
                raise InputError(
                    f"Choose one of {path}'s layers of shapes with --layer: {', '.join(layers) or 'none'}."
                )
            about, table = pyogrio.read_arrow(path, layer=name or layers[0], return_fids=True)
            # A feature's own id is often the key that its other data is joined by.
            ids = table.column(0).to_numpy()
            is_kept = path.suffix.lower() == ".gpkg" or (
                "json" in path.suffix.lower() and (ids != np.arange(len(ids))).any()
            )
            key = "id" if table.column_names[0] == "OGC_FID" else table.column_names[0]
            table = table.rename_columns([key, *table.column_names[1:]])
            table = table if is_kept and table.column_names.count(key) == 1 else table.remove_column(0)
            column, crs = about["geometry_name"] or "wkb_geometry", about["crs"]
        shapes = shapely.from_wkb(table[column].to_pylist())
        table.validate(full=True)
    except NotImplementedError as error:
        raise InputError(f"{path} has curved outlines. Straighten them with ogr2ogr -nlt CONVERT_TO_LINEAR.") from error
    except (RuntimeError, ValueError, KeyError, TypeError, shapely.errors.ShapelyError) as error:
        hint = " Save it as UTF-8, or name its encoding in a .cpg file." * ("utf" in str(error).lower())
        raise InputError(f"{path} can't be read as polygons ({first_line(error)}).{hint}") from error
    if not np.isin(shapely.get_type_id(shapes), _POLYGONS).any():
        raise InputError(f"{path} has no polygons. Buffer points or lines first.")
    if others := int((~np.isin(shapely.get_type_id(shapes), _POLYGONS)).sum()):
        logging.getLogger(__name__).warning("%d feature(s) of %s have no polygon, and get no label.", others, path)
    return Layer(table.drop_columns(column).replace_schema_metadata(), shapes, crs and pyproj.CRS(crs))


@dataclass(frozen=True)
class Parcels:
    """Those that overlap a raster, from its top down. Each is seen alone, without what lies around it."""

    scenes: Sequence[Scene]
    #: For each parcel: its row in the layer, its raster, its part in that raster's pixels, the share of it that
    #: this part is, and its area. Of several rasters, that is the area where any of them has data.
    rows: Indices
    owners: Indices
    outlines: Shapes
    shares: np.ndarray
    square_metres: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def owner(self, number: int) -> int:
        return int(self.owners[number])

    def chip(self, raster: Raster, number: int) -> Chip:
        outline = self.outlines[number]
        left, top, right, bottom = outline.bounds
        left, top = math.floor(left), math.floor(top)
        window = Window(left, top, math.ceil(right) - left, math.ceil(bottom) - top)
        patch = raster.read(window, LONGEST_SIDE)
        height, width = patch.valid.shape
        place = Affine.translation(left, top) @ Affine.scale(window.width / width, window.height / height)
        inside = rasterio.features.geometry_mask([outline], (height, width), place, all_touched=True, invert=True)
        valid = inside & patch.valid
        image = Image.fromarray(fill_gaps(patch.rgb, valid)) if valid.any() else None
        return Chip(raster.name, image, valid.sum() / max(inside.sum(), 1))


def place_parcels(layer: Layer, scenes: Sequence[Scene], overlaps: Overlaps, name: str) -> Parcels:
    """A parcel that several rasters cover goes to the first of those that have the most data under it."""
    count = len(layer.shapes)
    owners, shares, outlines, sizes = np.full(count, -1), np.zeros(count), np.full(count, None), np.zeros(count)
    shapes, most_data = shapely.force_2d(layer.shapes), np.full(count, -1.0)
    shapes[~np.isin(shapely.get_type_id(shapes), _POLYGONS)] = None

    @cache
    def placed_in(crs: Any) -> shapely.STRtree:
        placed = (reproject(shapes, layer.crs, crs) if crs else shapes).copy()
        placed[~np.isfinite(shapely.bounds(placed)).all(axis=1)] = None
        return shapely.STRtree(placed)

    for position, scene in enumerate(scenes):
        with Raster(scene) as raster:
            if bool(layer.crs) != bool(raster.crs):
                raise InputError(
                    f"{raster.name if layer.crs else name} has no coordinate system, so the polygons can't be placed."
                )
            frame, tree = shapely.box(0, 0, raster.width, raster.height), placed_in(raster.crs or None)
            near = tree.query(to_map(raster, np.array([frame]))[0])
            # Rounded, or an edge on a pixel's border would take in the next pixel.
            pixels = shapely.transform(
                tree.geometries[near], lambda x, y, r=raster: np.round(~r.transform @ (x, y), 3), interleaved=False
            )
            pixels = shapely.make_valid(pixels, method="structure", keep_collapsed=False)
            parts = shapely.intersection(pixels, frame)
            covered = np.nan_to_num(shapely.area(parts)) / np.nan_to_num(shapely.area(pixels)).clip(min=1e-12)
            on, parts, covered = near[covered > 0], parts[covered > 0], covered[covered > 0]
            with_data = within_data(raster, parts) if len(scenes) > 1 else parts
            data = covered * shapely.area(with_data) / shapely.area(parts)
            better = data > most_data[on] + _SAME_SHARE
            most_data[on[better]] = data[better]
            owners[on[better]], shares[on[better]], outlines[on[better]] = position, covered[better], parts[better]
            sizes[on] += square_metres(raster, overlaps.without_earlier(position, raster, with_data))
    rows = np.flatnonzero(owners >= 0)
    if not len(rows):
        raise InputError(f"No polygon of {name} overlaps the raster. Check its coordinate system.")
    rows = rows[np.lexsort((shapely.bounds(outlines[rows])[:, 1], owners[rows]))]
    return Parcels(scenes, rows, owners[rows], outlines[rows], shares[rows], sizes[rows])
