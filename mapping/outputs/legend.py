"""What every form of a map has in common."""

import colorsys
import os
from pathlib import Path

from ...core.outputs import has_mark

#: The tag that says how rskg made a file.
MAP_MARK = "rskg_method"
#: The kinds of output, for the rule on what may be replaced.
MAP, CONFIDENCE, LEGEND, PREVIEW, AREAS = "map", "confidence map", "map legend", "map preview", "table of areas"

# Okabe and Ito's colours, then Tol's muted ones, for readers with any common colour blindness.
_FIRST = "0072b2 e69f00 009e73 cc79a7 56b4e9 d55e00 f0e442 332288 88ccaa 882255 999933 aa4499 117733 ddcc77 777777"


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


def class_colours(count: int) -> list[tuple[int, int, int]]:
    colours = [(red, green, blue) for red, green, blue in map(bytes.fromhex, _FIRST.split())]
    for number in range(len(colours), count):
        red, green, blue = colorsys.hls_to_rgb(number * 0.618034 % 1, (0.3, 0.55, 0.75)[number % 3], 0.7)
        colours.append((round(255 * red), round(255 * green), round(255 * blue)))
    return colours[:count]
