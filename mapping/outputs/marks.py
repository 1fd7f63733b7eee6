"""How the files of a map are known again."""

import os
from pathlib import Path

from ...core.outputs import has_mark

#: The tag that says how rskg made a file.
MAP_MARK = "rskg_method"
#: The kinds of output, for the rule on what may be replaced.
MAP, CONFIDENCE, LEGEND, PREVIEW, AREAS = "map", "confidence map", "map legend", "map preview", "table of areas"


def has_map_mark(path: Path) -> bool:
    """Whether `rskg map` wrote it. Parquet keeps its tags at its end, and the other formats at their start."""
    try:
        with path.open("rb") as file:
            if path.suffix.lower().endswith("parquet"):
                file.seek(-min(2**20, path.stat().st_size), os.SEEK_END)
            return MAP_MARK.encode() in file.read(2**20)
    except OSError:
        return False


def is_map(path: Path) -> bool:
    return has_map_mark(path) and not has_mark(path, CONFIDENCE) and not has_mark(path, PREVIEW)
