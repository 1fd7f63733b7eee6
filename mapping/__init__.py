"""From a raster to a map, on one machine or on Ray."""

from .mapper import Layout, MapResult, make_map, preview
from .summary import ClassArea

__all__ = ["ClassArea", "Layout", "MapResult", "make_map", "preview"]
