"""From a file or a bundled legend's name to a `Legend`."""

import os
from dataclasses import replace
from pathlib import Path

from ...core import tables
from ...core.errors import InputError
from ..exchange import colour_maps
from ..exchange.bundled import LEGENDS, bundled_legend
from ..exchange.rdf_files import GRAPH_SUFFIXES
from .from_graph import legend_from_graph
from .from_table import legend_from_table
from .legend import Legend

#: A legend, a file, or a bundled legend's name.
LegendSource = Legend | str | os.PathLike[str]


def load_legend(source: LegendSource) -> Legend:
    """Read a legend. One that is already loaded is returned as it is.

    Args:
        source: A table, a QGIS style, a graph or a vocabulary, or `worldcover`, `corine` or `nlcd`.

    Example:
        >>> codes = [leaf.code for leaf in load_legend("worldcover").leaves]
    """
    if isinstance(source, Legend):
        return source
    if table := bundled_legend(source):
        return replace(legend_from_table(table), source=table.stem, is_bundled=True)
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"No legend at {path}. Give a table, a graph file, or one of {', '.join(LEGENDS)}.")
    if path.suffix.lower() in GRAPH_SUFFIXES:
        return legend_from_graph(path)
    if path.suffix.lower() in (*tables.SUFFIXES, *colour_maps.SUFFIXES):
        return legend_from_table(path)
    known = ", ".join([*tables.SUFFIXES, *colour_maps.SUFFIXES, *GRAPH_SUFFIXES])
    raise InputError(f"Can't read {path} as a legend: its extension must be one of {known}.")
