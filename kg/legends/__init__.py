"""Legends: the classes of a map, with their codes, colours and parents."""

from .legend import Legend, LegendClass
from .loading import LegendSource, load_legend

__all__ = ["Legend", "LegendClass", "LegendSource", "load_legend"]
