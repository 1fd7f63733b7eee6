"""The colour maps and styles that QGIS saves, as tables of classes."""

import re
from pathlib import Path
from xml.etree import ElementTree

from ...core import limits
from ...core.errors import InputError
from ...core.files import read_text
from ...core.tables import Row, Table

SUFFIXES = (".qml", ".clr")
_HEADER = Row(0, ["code", "map color", "name"])
_ENTRY = re.compile(r"\s*(-?[\d.]+)[\s,]+(\d+[\s,]+\d+[\s,]+\d+)(?:[\s,]+\d+)?(?:[\s,]+(.*))?")


def read_colour_map(path: Path) -> Table | None:
    """None if the file is not one."""
    suffix = path.suffix.lower()
    if suffix not in (*SUFFIXES, ".txt"):
        return None
    text = read_text(path, limits.TABLE_BYTES)
    lines = {n: line for n, line in enumerate(text.split("\n"), 1) if not re.match(r"\s*(#|INTERPOLATION|$)", line)}
    if suffix == ".qml":
        rows = _style_rows(text, path)
    elif lines and all(map(_ENTRY.fullmatch, lines.values())):
        rows = [Row(n, list(entry.groups(""))) for n, line in lines.items() if (entry := _ENTRY.fullmatch(line))]
    elif suffix == ".clr":
        raise InputError(f"{path} is not a colour map. Each line has a code, red, green, blue, alpha and a name.")
    else:
        return None
    # QGIS lists every value of a palette, and labels with its number each one that nobody has named.
    named = [Row(n, [code, colour, name.strip()]) for n, (code, colour, name) in rows if re.search(r"[^\d\s.,-]", name)]
    if not named:
        raise InputError(f"{path} names no classes. In QGIS, choose 'Paletted/Unique values' and label each value.")
    return Table(path, None, [_HEADER, *named])


def _style_rows(text: str, path: Path) -> list[Row]:
    if "<!ENTITY" in text:
        raise InputError(f"{path} declares an XML entity, which a QGIS style never does.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not a QGIS style: {error}.") from error
    entries = root.findall(".//colorPalette/paletteEntry") or root.findall(".//colorrampshader/item")
    cells = ([entry.get(key, "") for key in ("value", "color", "label")] for entry in entries)
    return [Row(number, row) for number, row in enumerate(cells, start=1)]
