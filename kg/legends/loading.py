"""From a file or a bundled legend's name to a `Legend`."""

import os
import re
from dataclasses import replace
from pathlib import Path

import rskg_data

from ...core import tables
from ...core.errors import InputError
from ..sources import RDF_FORMATS
from .from_graph import legend_from_graph
from .from_table import legend_from_table
from .legend import Legend

#: A legend, a file, or a bundled legend's name.
LegendSource = Legend | str | os.PathLike[str]

_BUNDLED = {
    "worldcover": r"(esa)?worldcover(v[12]00|202[01])?",
    "corine": r"(corine(landcover)?|clc)((19|20)\d\d)?",
    "nlcd": r"(usgs)?(nlcd|nationallandcover(database)?)(20\d\d)?",
}


def load_legend(source: LegendSource) -> Legend:
    """Read a legend. One that is already loaded is returned as it is.

    Args:
        source: A table, a graph file, or `worldcover`, `corine` or `nlcd`.

    Example:
        >>> codes = [leaf.code for leaf in load_legend("worldcover").leaves]
    """
    if isinstance(source, Legend):
        return source
    if name := bundled_name(source):
        return replace(legend_from_table(rskg_data.LEGENDS / f"{name}.csv"), source=name, is_bundled=True)
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"No legend at {path}. Give a table, a graph file, or one of {', '.join(_BUNDLED)}.")
    if path.suffix.lower() in RDF_FORMATS:
        return legend_from_graph(path)
    if path.suffix.lower() in tables.SUFFIXES:
        return legend_from_table(path)
    known = ", ".join([*tables.SUFFIXES, *RDF_FORMATS])
    raise InputError(f"Can't read {path} as a legend: its extension must be one of {known}.")


def bundled_name(source: str | os.PathLike[str]) -> str | None:
    """The bundled legend that this names, unless a file has the name."""
    if Path(source).is_file() or re.search(r"[/\\]", str(source)):
        return None
    return next((name for name, form in _BUNDLED.items() if re.fullmatch(form, tables.title_key(str(source)))), None)
