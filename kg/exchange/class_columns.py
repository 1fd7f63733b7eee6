"""Finding the columns of a table that has a row for each class or entity.

A title alone is not enough: `label` and `class` hold names in one file and codes in the next, and `color` holds
either a map colour or what a thing looks like.
"""

import re
from collections.abc import Callable, Sequence
from itertools import islice

from ...core.errors import InputError
from ...core.tables import ROWS_ABOVE_HEADER, Headed, Row, Table, title_key
from ..colours import is_colour
from ..measurements import QUANTITIES

_THING = "(class|category|entity|lulc|lc|clc|nlcd|land(cover|use)(class|type)?|covertype|habitat)"
_COLOR = "colou?r"
_DEFINITION = f"{_THING}?(definition|desc(ription)?)"
_PARENT = "(parent|broader|(super|main)(class(es)?|category)|subclassof)"
#: The titles of each column, as patterns for `title_key`, the preferred first. Earlier columns choose first.
TITLES = {
    "name": (
        "name",
        f"({_THING}|legend|map)(name|title|label)",
        "entity",
        f"(sub)?{_THING}",
        "labels?|labelname|title|classes",
    ),
    "code": (
        "code|notation",
        f"({_THING}|legend|map)code",
        f"({_THING}|map|pixel|raster|grid|cell)?(value|val|code)|dn|(level|l)\\dcode|code\\d+",
        f"({_THING}|label|ontology|term)?(id|code|no|nr|num|number|index|idx)",
        f"label|{_THING}",
    ),
    "map_color": (
        f"map{_COLOR}|({_COLOR})?(hex|html|rgba?)({_COLOR})?(code|value)?s?",
        f"{_THING}?(fill)?{_COLOR}(code)?|fill",
    ),
    "red": ("red|r",),
    "green": ("green|g",),
    "blue": ("blue|b",),
    "parent": (f"{_PARENT}(name|class|category|label)?", f"{_PARENT}(code|id|value)", f"{_THING}?group"),
    "kind_of": ("(isa?)?kindof|graphcategory",),
    "definition": ("definition", _DEFINITION),
    "looks": ("looks?|appearance",),
    "synonyms": ("synonyms?|alias(es)?|alsoknownas|othernames",),
    "hidden": ("hiddennames",),
    "label": ("label",),
    "kind": ("kind", "type"),
    "features": ("features", "elements"),
    "facts": ("facts",),
    "depth": ("level|depth",),
    "deprecated": ("(is|owl)?(deprecated|obsolete)",),
} | {quantity: (f"(typical)?{quantity}(range|m|metres|meters)?",) for quantity in QUANTITIES}
LEVELS = tuple(f"level {number}" for number in range(1, 7))
CHANNELS = ("red", "green", "blue")

_LEVEL_TITLES = [
    f"{_THING}?(level|label|l)({number}|{roman})(name|class|label)?"
    for number, roman in enumerate(("i", "ii", "iii", "iv", "v", "vi"), start=1)
]
_ALPHA = "alpha|a|opacity"
_TITLE = re.compile(
    "|".join([*(pattern for patterns in TITLES.values() for pattern in patterns), *_LEVEL_TITLES, _ALPHA])
)
_CODE = re.compile(r"[-+]?\d+(?:[.,]\d+)*\.?")
_SAMPLE = 200


def is_code(cell: str) -> bool:
    """'111', '1.1.1', or '111.0' from a spreadsheet."""
    return bool(_CODE.fullmatch(cell))


def is_title(key: str) -> bool:
    return bool(_TITLE.fullmatch(key))


def find_classes(table: Table, is_legend: bool = False) -> Headed | None:
    """A title such as 'Category' alone on a row is the header only if no fuller one follows."""

    def columns_at(position: int) -> dict[str, int]:
        columns = _Columns(table.rows[position], table.rows[position + 1 :], is_legend).found
        return columns if "name" in columns or LEVELS[0] in columns else {}

    alone = None
    for position, header in enumerate(table.rows[:ROWS_ABOVE_HEADER]):
        columns = columns_at(position)
        # In a header of two rows, 'Colour' may stand above 'R', 'G' and 'B'.
        if len(columns) > 1 and (header is table.rows[-1] or len(columns_at(position + 1)) <= len(columns)):
            return table.below(header, columns)
        if columns and not any(map(is_code, header.cells)):
            alone = alone or table.below(header, columns)
    if alone and all(len(row.cells) <= len(alone.header.cells) for row in alone.rows):
        return alone
    return None


def has_legend_columns(headed: Headed) -> bool:
    """The entities that `kg export` writes have codes too, but they are the graph's own, with their kinds."""
    return "hidden" not in headed.columns and any(
        part in headed.columns for part in ("code", "map_color", "red", "kind_of", LEVELS[0])
    )


def find_untitled_classes(table: Table) -> Headed | None:
    """With no header, the columns of names, codes and colours are known by what they hold."""
    start = next((n for n, row in enumerate(table.rows) if sum(map(bool, row.cells)) > 1), 0)
    rows = table.rows[start:]
    filled = sorted({n for row in rows[:_SAMPLE] for n, cell in enumerate(row.cells) if cell})
    numbers = [n for n in filled if all(is_code(row.cell(n)) for row in rows)]
    colours = [n for n in filled if n not in numbers and _mostly(rows, n, _is_written_colour)]
    words = [n for n in filled if n not in numbers + colours]
    if len(words) != 1 or len(colours) > 1 or len(numbers) not in (0, 1, 4, 5) or (start and not numbers + colours):
        return None
    if len(filled) > 1 and not numbers and not all(is_colour(row.cell(colours[0])) for row in rows):
        return None
    columns = {"name": words[0]} | dict(zip(("code", *CHANNELS, "alpha"), numbers, strict=False))
    return Headed(Row(0, []), columns | dict(zip(["map_color"], colours, strict=False)), rows)


class _Columns:
    def __init__(self, header: Row, rows: list[Row], is_legend: bool) -> None:
        self._rows = rows
        self._free = {n: key for n, cell in enumerate(header.cells) if is_title(key := title_key(cell))}
        self.found: dict[str, int] = {}
        self._take_names_and_codes()
        is_legend = is_legend or "code" in self.found
        self._take("map_color", TITLES["map_color"][:1])
        self._take("map_color", TITLES["map_color"], is_colour if is_legend else _is_written_colour)
        for part, patterns in TITLES.items():
            if part in (*CHANNELS, "depth"):
                self._take(part, patterns, is_code)
            elif part in QUANTITIES:
                self._take(part, patterns, lambda cell: bool(re.search(r"\d", cell)))
            elif part not in ("name", "code", "map_color"):
                self._take(part, patterns)
        if "red" in self.found:
            self._take("alpha", [_ALPHA])
        # Of 'category' and 'class', the one with fewer values groups the other.
        if "name" in self.found and is_legend:
            self._take("parent", [_THING], _is_word)

    def _take_names_and_codes(self) -> None:
        for level, pattern in zip(LEVELS, _LEVEL_TITLES, strict=True):
            self._take(level, [pattern], _is_word)
        self._take("name", TITLES["name"][:1])
        self._take("name", TITLES["name"], _is_word)
        self._take("code", TITLES["code"][:-1], is_code)
        self._take("code", TITLES["code"][:-1])
        if LEVELS[0] not in self.found:
            # Earth Engine's tables have 'Value', 'Color' and 'Description'.
            self._take("name", [_DEFINITION, "type"] if "code" in self.found else [], _is_word)
            self._take("name", TITLES["name"])
        self._take("code", TITLES["code"][-1:], is_code)

    def _take(self, part: str, patterns: Sequence[str], holds: Callable[[str], bool] | None = None) -> None:
        for pattern in patterns if part not in self.found else ():
            titled = [n for n, key in self._free.items() if re.fullmatch(pattern, key)]
            if columns := [n for n in titled if not holds or _mostly(self._rows, n, holds)]:
                if part in ("name", "code") and len(columns) > 1:
                    columns.sort(key=lambda n: -len({row.cell(n) for row in self._rows}))
                self.found[part] = columns[0]
                del self._free[columns[0]]
                return


def _is_word(cell: str) -> bool:
    return not is_code(cell)


def _is_written_colour(cell: str) -> bool:
    """In digits, as only a map colour is."""
    return bool(re.search(r"[#\d]|^[a-fA-F]{6}$", cell)) and is_colour(cell)


def _mostly(rows: list[Row], column: int, test: Callable[[str], bool]) -> bool:
    cells = list(islice(filter(None, (row.cell(column) for row in rows)), _SAMPLE))
    return bool(cells) and 2 * sum(map(test, cells)) >= len(cells)


def check_channels(table: Table, headed: Headed) -> None:
    if 0 < sum(channel in headed.columns for channel in CHANNELS) < len(CHANNELS):
        raise InputError(f"{table.where(headed.header)}: a colour needs all three of the columns red, green and blue.")
