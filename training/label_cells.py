"""What one cell of a label table says."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ..core.tables import SPREADSHEET_ERRORS, without_brackets

_FLAGS = {
    **dict.fromkeys(("true", "yes", "y", "x", "\u2713", "\u2714"), True),
    **dict.fromkeys(("false", "no", "n"), False),
}
_SEPARATOR = re.compile(r"[,;|\n\uff0c\u3001]|(?<=['\"])\s+(?=['\"])")
_NOT_KNOWN = {"na", "n/a", "nan", "none", "null", "<na>"}


def as_flag(cell: str) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _FLAGS.get(cell.casefold())


def are_flags(cells: Sequence[str]) -> bool:
    return 2 * sum(as_flag(cell) is not None for cell in cells) > len(cells)


def are_faulty_flags(cells: Sequence[str]) -> bool:
    """Whether a column looks like flags with mistakes in them, and not like notes or serial numbers."""
    if len(set(cells)) == len(cells) > 3:
        return False
    is_one_symbol = len(set(cells)) == 1 and len(cells[0]) == 1
    return is_one_symbol or 4 * sum(as_flag(cell) is not None for cell in cells) >= len(cells)


def are_row_numbers(cells: Sequence[str]) -> bool:
    return bool(cells) and all(a.isdecimal() and b == str(int(a) + 1) for a, b in pairwise(cells))


def as_list(cell: str) -> list[str]:
    return [name for part in _SEPARATOR.split(without_brackets(cell)) if (name := part.strip(" '\""))]


def list_fault(names: Sequence[str]) -> str | None:
    if unknown := [name for name in names if name.casefold() in _NOT_KNOWN or name in SPREADSHEET_ERRORS]:
        return f"'{min(unknown)}' is not a label. Leave the cell empty for no labels, or delete the row."
    if len(names) > 2 and set(names) <= {"0", "1", "0.0", "1.0"}:
        return "a list of 0 and 1 doesn't say which labels are meant. Give each label a column with its name."
    return None
