"""The legends that come with rskg."""

import re
from pathlib import Path

import rskg_data

from ...core.files import FilePath
from ...core.tables import title_key

#: For each legend, the names that it goes by, as a pattern for `title_key`.
LEGENDS = {
    "worldcover": r"(esa)?worldcover(v[12]00|202[01])?",
    "corine": r"(corine(landcover)?|clc)((19|20)\d\d)?",
    "nlcd": r"(usgs)?(nlcd|nationallandcover(database)?)(20\d\d)?",
}


def bundled_legend(source: FilePath) -> Path | None:
    """The table of the legend that this names, unless a file has the name."""
    if re.search(r"[/\\]", str(source)):
        return None
    name = next((name for name, form in LEGENDS.items() if re.fullmatch(form, title_key(str(source)))), None)
    return rskg_data.LEGENDS / f"{name}.csv" if name and not Path(source).is_file() else None
