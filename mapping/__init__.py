"""From a raster to a map, on one machine or on Ray."""

from .distilling import train_on_tiles
from .inputs import Layout
from .mapper import MapResult, make_map, preview
from .outputs.summary import ClassArea

__all__ = ["ClassArea", "Layout", "MapResult", "make_map", "preview", "train_on_tiles"]
