"""Results to standard output, everything else to standard error."""

from __future__ import annotations

import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..kg.editing.diff import GraphDiff

# In a file name or a label, these would move the cursor or recolour the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", str(text))


def print_line(text: object) -> None:
    print(printable(text), flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, default=_fields), flush=True)


def _fields(record: Any) -> dict[str, Any]:
    """`dataclasses.asdict` copies every value, which takes longer than a student does."""
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


def print_note(text: object) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never cut short or wrapped."""
    cells = [[" ".join(printable(cell).splitlines()) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True)).rstrip())


def _width(text: str) -> int:
    """Columns on a terminal. A Chinese character takes two, and a combining accent none."""
    letters = (letter for letter in text if unicodedata.category(letter) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1 for letter in letters)


def print_written(path: object, as_json: bool) -> None:
    if as_json:
        print_json({"out": str(path)})
    else:
        print_line(f"Wrote {path}")


def print_diff(diff: GraphDiff, most: int | None = None) -> None:
    lines = []
    for sign, changes in (("-", diff.removed), ("+", diff.added)):
        lines += [f"{sign} entity {name}" for name in changes.entities]
        lines += [f"{sign} relation {name}" for name in changes.relations]
        lines += [f"{sign} {name} {field}: {value}" for name, field, value in changes.words]
        lines += [f"{sign} {' '.join(fact)}" for fact in changes.facts]
        lines += [f"{sign} {triple}" for triple in changes.other]
    hidden = [f"... and {len(lines) - most:,} more changes"] if most and len(lines) > most else []
    print_line("\n".join(lines[:most] + hidden) or "No changes.")
