"""Points, lines and polygons that a person has labelled: the examples of a map, or its reference data."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyproj
import shapely
from rasterio import Affine

from ..core import tables
from ..core.errors import InputError, first_few
from ..core.files import FilePath
from ..core.notes import Note, NoteKind
from .frames import Frame
from .ground import Shapes, join_across_antimeridian, reproject, world_width
from .layers import Layer, read_layers
from .point_tables import read_point_tables

_LABEL_FIELDS = ("label", "class")
_WGS84 = pyproj.CRS("OGC:CRS84")


@dataclass(frozen=True)
class LabelledFeatures:
    """Features that each have a shape and a label."""

    shapes: Shapes
    #: A class's name or its code, for each shape.
    labels: list[str]
    #: None if the file doesn't say.
    crs: Any
    #: The file's name, for messages.
    name: str = "the features"
    notes: list[Note] = field(default_factory=list)
    #: Other columns that were asked for, as text. A feature that lacks one has an empty text.
    columns: Mapping[str, list[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    def in_pixels(self, frame: Frame) -> Shapes:
        """The shapes in the frame's columns and rows. They may lie outside it.

        A shape that the frame's coordinate system can't hold is None.
        """
        outline = shapely.box(0, 0, frame.width, frame.height)
        readings = list(self._readings(frame))
        return max(readings, key=lambda shapes: int(shapely.intersects(outline, shapes).sum()))

    def _readings(self, frame: Frame) -> Iterator[Shapes]:
        """Each way to understand the coordinates, the likeliest first."""
        west, south, east, north = shapely.total_bounds(self.shapes)
        may_be_degrees = max(-west, east) <= 360 and max(-south, north) <= 90
        if not frame.crs:
            # A GIS gives such features some coordinate system, which means nothing.
            yield _moved(self.shapes, ~frame.transform)
            if frame.transform.is_identity:
                yield _moved(self.shapes, Affine.scale(1, -1))  # as QGIS shows a plain picture
        elif _is_stated(self.crs) and (may_be_degrees or not pyproj.CRS(self.crs).is_geographic):
            yield _placed(self.shapes, self.crs, frame)
        else:
            # GeoJSON claims to be in degrees whatever it holds.
            yield _placed(self.shapes, frame.crs, frame)
            if may_be_degrees and _is_stated(frame.crs):
                yield _placed(self.shapes, _WGS84, frame)


def read_labelled(
    path: FilePath, field: str | None = None, layer: str | None = None, also: Collection[str] = ()
) -> LabelledFeatures:
    """The labelled features of the named layer, or else of every layer that has the field.

    Without `field`, it is `label`, or else `class`, in any letter case. `also` names other columns to keep.
    """
    path = Path(path)
    layers = read_features(path, layer)
    fields = {name: _label_field(own, field) for name, own in layers.items()}
    chosen = [(layers[name], own) for name, own in fields.items() if own is not None]
    if not chosen:
        present = list(dict.fromkeys(name for own in layers.values() for name in own.attributes.column_names))
        raise InputError(
            f"{path} has no '{field or 'label'}' field. Its fields are: {first_few(present, most=30) or 'none'}. "
            "Name the one that holds the classes with --label-field (label_field in Python)."
        )
    shapes, crs = joined([own for own, _ in chosen])
    labels = np.array([text for own, name in chosen for text in _texts(own, name)], dtype=object)
    is_labelled = labels != ""
    is_kept = is_labelled & ~shapely.is_missing(shapes)
    if not is_labelled.any():
        raise InputError(f"No feature of {path} has a label. Fill in its '{chosen[0][1]}' field, and save the edits.")
    if not is_kept.any():
        raise InputError(f"No labelled feature of {path} has a shape.")
    left_out = {"no label": (~is_labelled).sum(), "no shape": (is_labelled & ~is_kept).sum()}
    notes = [
        Note(f"Left out {count:,} of the {len(labels):,} features of {path.name}, which have {lack}.", NoteKind.DATA)
        for lack, count in left_out.items()
        if count
    ]
    columns = {
        name: np.array([text for own, _ in chosen for text in _texts(own, _label_field(own, name))])[is_kept].tolist()
        for name in also
    }
    return LabelledFeatures(shapes[is_kept], labels[is_kept].tolist(), crs, str(path), notes, columns)


def read_features(path: Path, layer: str | None = None) -> dict[str, Layer]:
    """The layers of a vector file, or the sheets of a table of points."""
    if path.suffix.lower() in tables.SUFFIXES:
        return read_point_tables(path, layer)
    return read_layers(path, layer)


def joined(layers: Collection[Layer]) -> tuple[Shapes, Any]:
    """The layers' shapes in one coordinate system, and that system. An empty shape is None."""
    crs = next((own.crs for own in layers if _is_stated(own.crs)), None)
    parts = [reproject(own.shapes, own.crs, crs) if _is_stated(own.crs) else own.shapes for own in layers]
    return _only_finite(shapely.force_2d(np.concatenate(parts))), crs


def _label_field(layer: Layer, wanted: str | None) -> str | None:
    names = layer.attributes.column_names
    if wanted in names:
        return wanted
    keys = [tables.title_key(wanted)] if wanted else _LABEL_FIELDS
    found = [name for key in keys for name in names if tables.title_key(name) == key]
    return found[0] if found else None


def _texts(layer: Layer, name: str | None) -> list[str]:
    if name is None:
        return [""] * len(layer.shapes)
    column: pa.ChunkedArray = layer.attributes.column(layer.attributes.column_names.index(name))
    return [_text(value) for value in column.to_pylist()]


def _text(value: object) -> str:
    """A code that was saved as a decimal number, such as 3.0, is 3."""
    text = "" if value is None else " ".join(str(value).split())
    if text in ("nan", "NaN", "NULL"):
        return ""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def _is_stated(crs: Any) -> bool:
    """A GeoPackage with no coordinate system says 'undefined'."""
    if not crs:
        return False
    crs = pyproj.CRS(crs)
    return not (crs.is_engineering or crs.name.lower().startswith("undefined"))


def _placed(shapes: Shapes, crs: Any, frame: Frame) -> Shapes:
    placed = _only_finite(reproject(shapes, crs, frame.crs))
    if width := world_width(frame.crs):
        # The same ground may be at 181 degrees in the raster, and at -179 in the features.
        placed = join_across_antimeridian(placed, width)
        middle, _ = frame.transform @ (frame.width / 2, frame.height / 2)
        west, _, east, _ = shapely.bounds(placed).T
        turns = np.nan_to_num(np.round(((west + east) / 2 - middle) / width * (1 - 1e-6)))
        for turn in np.unique(turns[turns != 0]):
            placed[turns == turn] = _moved(placed[turns == turn], Affine.translation(-turn * width, 0))
    return _moved(placed, ~frame.transform)


def _moved(shapes: Shapes, affine: Affine) -> Shapes:
    # Rounded, or a point on a pixel's border could fall on either side of it.
    return np.asarray(shapely.transform(shapes, lambda x, y: np.round(affine @ (x, y), 6), interleaved=False))


def _only_finite(shapes: Shapes) -> Shapes:
    return np.where(np.isfinite(shapely.bounds(shapes)).all(axis=1), shapes, np.array(None))
