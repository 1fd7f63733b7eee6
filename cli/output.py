"""Results to standard output, everything else to standard error."""

from __future__ import annotations

import dataclasses
import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

# In a file name or a label, these would move the cursor or recolour the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    escaped = _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", str(text))
    return escaped.encode(errors="backslashreplace").decode()


def print_line(text: object) -> None:
    print(printable(text), flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, default=dataclasses.asdict), flush=True)


def print_note(text: object) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never cut short or wrapped."""
    from rich.cells import cell_len

    cells = [[" ".join(printable(cell).splitlines()) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(c + " " * (w - cell_len(c)) for c, w in zip(row, widths, strict=True)).rstrip())
