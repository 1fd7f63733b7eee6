"""Finding the columns of a table that has a row for each class or entity.

A title alone is not enough: `label` and `class` hold names in one file and codes in the next, and `color` holds
either a map colour or what a thing looks like.
"""

import re
from collections.abc import Callable

from ...core.errors import InputError
from ...core.tables import ROWS_ABOVE_HEADER, Headed, Row, Table, title_key
from ..colours import is_colour
from ..measurements import QUANTITIES

_THING = "(class|category|entity|lulc|lc|clc|nlcd|land(cover|use)(class|type)?|cover|legend|map|habitat)"
_COLOR = "colou?r"
_DEFINITION = f"{_THING}?(definition|desc(ription)?)"
_PARENT = "(parent|broader|(super|main)(class|category))"
#: The titles of each column, as patterns for `title_key`, the preferred first. Earlier columns choose first.
TITLES = {
    "map_color": (
        f"map{_COLOR}",
        f"({_COLOR})?(hex|html|rgba?)({_COLOR})?(code|value)?s?",
        f"{_THING}?(fill)?{_COLOR}(code)?|fill",
    ),
    "red": ("red|r",),
    "green": ("green|g",),
    "blue": ("blue|b",),
    "name": (
        "name",
        "entity",
        f"{_THING}(name|title|label)",
        f"sub{_THING}",
        _THING,
        "label|title|names|labels|classes",
    ),
    "code": (
        "code|notation",
        f"{_THING}code",
        f"({_THING}|pixel|raster|grid|cell)?(value|val|code)|dn",
        f"{_THING}?(id|no|nr|num|number|index|idx)",
        f"label(id|code|index)?|{_THING}",
    ),
    "parent": (f"{_PARENT}(name|class|category|label)?", f"{_PARENT}(code|id|value)", f"{_THING}?group"),
    "kind_of": ("(isa?)?kindof|isa|graphcategory",),
    "definition": ("definition", _DEFINITION),
    "looks": ("looks?|appearance",),
    "synonyms": ("synonyms?|alias(es)?|alsoknownas|othernames",),
    "hidden": ("hiddennames",),
    "label": ("label",),
    "kind": ("kind", "type"),
    "features": ("features", "elements"),
    "facts": ("facts",),
} | {quantity: (f"(typical)?{quantity}(range|m|metres|meters)?",) for quantity in QUANTITIES}
LEVELS = tuple(f"level {number}" for number in range(1, 7))
CHANNELS = ("red", "green", "blue")

_CODE = re.compile(r"[-+]?\d+(?:[.,]\d+)*\.?")
_SAMPLE = 200


def is_code(cell: str) -> bool:
    """'111', '1.1.1', or '111.0' from a spreadsheet."""
    return bool(_CODE.fullmatch(cell))


def is_title(key: str) -> bool:
    return any(re.fullmatch(pattern, key) for patterns in TITLES.values() for pattern in patterns)


def find_classes(table: Table, is_legend: bool = False) -> Headed | None:
    """A title such as 'Category' alone on a row is the header only if no fuller one follows."""
    alone = None
    for position, header in enumerate(table.rows[:ROWS_ABOVE_HEADER]):
        columns = _columns(header, table.rows[position + 1 : position + _SAMPLE], is_legend)
        if "name" not in columns and LEVELS[0] not in columns:
            continue
        if len(columns) > 1:
            return table.below(header, columns)
        alone = alone or table.below(header, columns)
    if alone and all(len(row.cells) <= len(alone.header.cells) for row in alone.rows):
        return alone
    return None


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


def _columns(header: Row, rows: list[Row], is_legend: bool) -> dict[str, int]:
    keys = {n: title_key(cell) for n, cell in enumerate(header.cells)}
    columns: dict[str, int] = {}

    def take(part: str, patterns: tuple[str, ...], holds: Callable[[int], bool] = lambda _: True) -> None:
        free = (n for form in patterns for n, key in keys.items() if re.fullmatch(form, key) and holds(n))
        if part not in columns and (column := next(free, None)) is not None:
            columns[part] = column
            del keys[column]

    def has_codes(column: int) -> bool:
        return _mostly(rows, column, is_code)

    def has_words(column: int) -> bool:
        return not has_codes(column)

    for number, level in enumerate(LEVELS, start=1):
        roman = ("i", "ii", "iii", "iv", "v", "vi")[number - 1]
        take(level, (f"{_THING}?(level|label|l)({number}|{roman})(name|class|label)?",), has_words)
    take("name", TITLES["name"], has_words)
    take("code", TITLES["code"][:-1], has_codes)
    take("code", TITLES["code"][:-1])
    if LEVELS[0] not in columns:
        # Earth Engine's tables have 'Value', 'Color' and 'Description'.
        take("name", (_DEFINITION, "type") if "code" in columns else (), has_words)
        take("name", TITLES["name"])
    take("code", TITLES["code"][-1:], has_codes)
    is_legend = is_legend or "code" in columns
    take("map_color", TITLES["map_color"][:2])
    is_map_colour = is_colour if is_legend else _is_written_colour
    take("map_color", TITLES["map_color"][2:], lambda n: _mostly(rows, n, is_map_colour))
    for part, patterns in TITLES.items():
        if part not in ("name", "code", "map_color"):
            take(part, patterns, has_codes if part in CHANNELS else lambda _: True)
    # Beside 'subclass', 'class' is the parent.
    if "name" in columns and title_key(header.cell(columns["name"])).startswith("sub"):
        take("parent", (_THING,), has_words)
    if "red" in columns:
        take("alpha", ("alpha|a|opacity",))
    return columns


def _is_written_colour(cell: str) -> bool:
    """In digits, as only a map colour is."""
    return bool(re.search(r"[#\d]|^[a-fA-F]{6}$", cell)) and is_colour(cell)


def _mostly(rows: list[Row], column: int, test: Callable[[str], bool]) -> bool:
    cells = [cell for row in rows[:_SAMPLE] if (cell := row.cell(column))]
    return bool(cells) and 2 * sum(map(test, cells)) >= len(cells)


def check_channels(table: Table, headed: Headed) -> None:
    if 0 < sum(channel in headed.columns for channel in CHANNELS) < len(CHANNELS):
        raise InputError(f"{table.where(headed.header)}: a colour needs all three of the columns red, green and blue.")
