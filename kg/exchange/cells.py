"""A spreadsheet's cell, and lists of names in one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ...core.errors import InputError
from ...core.tables import SPREADSHEET_ERRORS, Row, Table
from ..editing.additions import Text


@dataclass(frozen=True)
class Cell:
    table: Table
    row: Row
    column: int | None

    def __str__(self) -> str:
        return self.table.where(self.row, self.column)

    @property
    def text(self) -> Text | None:
        value = self.row.cell(self.column)
        if value in SPREADSHEET_ERRORS:
            raise InputError(f"{self}: the cell holds the spreadsheet error {value}.")
        return Text(value, self) if value else None


def join_names(synonyms: tuple[str, ...]) -> str:
    return "; ".join(re.sub(r"([\\;,|\uff1b\uff0c\u3001])", r"\\\1", synonym) for synonym in synonyms)


def split_names(cell: str) -> list[str]:
    if re.fullmatch(r"""\[(?:['"].*['"])?\]""", cell):  # as pandas writes a list
        return [name for part in cell[1:-1].split(",") if (name := part.strip(" '\""))]
    parts = re.findall(r"(?:\\.|[^;,|\n\uff1b\uff0c\u3001])+", cell)
    return [re.sub(r"\\(.)", r"\1", part.strip()) for part in parts if part.strip()]


def join_entities(names: Iterable[str]) -> str:
    """For the `tail` and `broader` cells, where a comma is part of a name."""
    escaped = (name.replace(";", "\\;") for name in names)
    # The space keeps a name's last backslash from escaping the separator.
    return "; ".join(f"{name} " if name.endswith("\\") else name for name in escaped)


def split_entities(cell: Text | None) -> list[Text]:
    if cell is None:
        return []
    names = (part.strip().replace("\\;", ";") for part in re.split(r"(?<!\\);", cell.value))
    return [Text(name, cell.place) for name in names if name]


def join_looks(looks: Iterable[str]) -> str:
    return " | ".join(re.sub(r"([\\|;\n])", r"\\\1", look) for look in looks)


def split_looks(cell: str) -> list[str]:
    """Bars, semicolons or line ends separate them, since a look has commas."""
    parts = re.findall(r"(?:\\.?|[^|;\n\\])+", cell, re.DOTALL)
    return [re.sub(r"\\([\\|;\n])", r"\1", part.strip()) for part in parts if part.strip()]
