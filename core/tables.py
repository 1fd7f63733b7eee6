"""Tables as people save them: CSV with any separator, TSV and xlsx. Tables written here never hold a formula."""

from __future__ import annotations

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from . import limits
from .errors import InputError, first_line
from .files import read_bytes, read_text
from .threads import without_warnings

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
SPREADSHEET_ERRORS = frozenset({"#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"})
#: The titles that a table of facts may give its columns, the preferred one first.
FACT_COLUMNS = {
    "head": ("head", "subject", "headentity", "source", "from", "entity1", "entity", "category", "name"),
    "relation": ("relation", "predicate", "relationship", "property"),
    "tail": ("tail", "object", "tailentity", "target", "to", "entity2", "value", "feature"),
}

_SEPARATORS = ",;\t|"
ROWS_ABOVE_HEADER = 30
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s+ref=[\"']([A-Z]+)(\d+):[A-Z]+(\d+)")
# A spreadsheet runs a cell that starts like this, unless it is just a number. An apostrophe in front makes it text.
_FORMULA = re.compile(r"(?!-[0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?\Z)'*(?:\s*[=+\-@]|[\t\r])")


class Row(NamedTuple):
    #: Counted from 1, as in a spreadsheet.
    number: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    """One sheet, with its cells trimmed and its empty rows left out."""

    path: Path
    sheet: str | None
    rows: list[Row]

    def where(self, row: Row | None = None, column: int | None = None) -> str:
        """The file, sheet, row and column, for a message."""
        from openpyxl.utils import get_column_letter

        place = str(self.path)
        if self.sheet:
            place += f", sheet '{self.sheet}'"
        if row:
            place += f", row {row.number}"
        if column is not None:
            place += f", column {get_column_letter(column + 1)}"
        return place

    def find_header(self, columns: Mapping[str, Collection[str]], required: Collection[str]) -> Headed | None:
        """The table below the first row that has all the required titles. `columns` gives each
        column's possible titles, in lower case and without separators, the preferred one first."""
        for row in self.rows[:ROWS_ABOVE_HEADER]:
            keys = [title_key(cell) for cell in row.cells]
            present = {name: [title for title in titles if title in keys] for name, titles in columns.items()}
            found = {name: keys.index(titles[0]) for name, titles in present.items() if titles}
            if found.keys() >= set(required):
                return self.below(row, found)
        return None

    def below(self, header: Row, columns: dict[str, int]) -> Headed:
        keys = [title_key(cell) for cell in header.cells]
        if twice := [header.cells[column] for column in columns.values() if keys.count(keys[column]) > 1]:
            raise InputError(f"{self.where(header)}: two columns are titled '{twice[0]}'. Keep one.")
        # Pasting one table below another repeats the header.
        body = [row for row in self.rows if row.number > header.number and not _has_titles(row, keys)]
        return Headed(header, columns, body)


def _has_titles(row: Row, keys: Sequence[str]) -> bool:
    return len(row.cells) == len(keys) and all(
        title_key(cell) == key for cell, key in zip(row.cells, keys, strict=True)
    )


class Headed(NamedTuple):
    header: Row
    columns: dict[str, int]
    rows: list[Row]


def title_key(title: str) -> str:
    return re.sub(r"[\W_]+", "", title.casefold())


def without_brackets(cell: str) -> str:
    """The inside of a list, tuple, set or array as Python prints it. Any other cell as it is."""
    cell = re.sub(r"np\.str_\(('[^']*')\)", r"\1", cell)
    wrapped = re.fullmatch(r"(?:set|array)?(?:\(\[|[\[({])(.*?)(?:\]\)|[\])}])", cell, re.DOTALL)
    return wrapped[1] if wrapped else cell


def read_tables(path: Path, titles: Collection[str] | Callable[[str], bool] = ()) -> list[Table]:
    """Every visible sheet that has cells. `titles`, the keys of likely column titles, help to tell the separator."""
    is_title = titles if callable(titles) else titles.__contains__
    sheets = _read_workbook(path) if path.suffix.lower() == ".xlsx" else {None: _read_delimited(path, is_title)}
    tables = [Table(path, name, rows) for name, cells in sheets.items() if (rows := _tidy(cells))]
    if not tables:
        raise InputError(f"{path} is empty.")
    return tables


def _tidy(rows: Iterable[Sequence[str]]) -> list[Row]:
    tidied = []
    for number, row in enumerate(rows, start=1):
        cells = [cell.strip().strip("\u200b\ufeff") for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            tidied.append(Row(number, cells))
    return tidied


def _read_delimited(path: Path, is_title: Callable[[str], bool]) -> list[list[str]]:
    text = read_text(path, limits.TABLE_BYTES)

    def fit(separator: str) -> tuple[int, int]:
        """The right separator gives known titles, and many rows of the same length."""
        sample = csv.reader(io.StringIO(text[:100_000]), delimiter=separator, skipinitialspace=True)
        rows = [row for row in islice(sample, 200) if len(row) > 1]
        titled = max((sum(is_title(title_key(cell)) for cell in row) for row in rows[:ROWS_ABOVE_HEADER]), default=0)
        return titled if titled > 1 else 0, len(rows) + max(Counter(map(len, rows)).values(), default=0)

    separator = max(f"\t{_SEPARATORS}" if path.suffix.lower() == ".tsv" else _SEPARATORS, key=fit)
    # A strict reader reports a quote that is never closed, but it also refuses spaces after a closing quote.
    trimmed = re.sub(rf'(?<=[^"{separator}\n])" +(?=[{separator}\n]|\Z)', '"', text)
    rows: list[list[str]] = []
    try:
        for row in csv.reader(io.StringIO(trimmed), delimiter=separator, skipinitialspace=True, strict=True):
            if len(row) > 2 and any(cell.partition("\n")[2].count(separator) >= len(row) - 1 for cell in row):
                raise csv.Error("the quoted text includes the rows below it")
            rows.append([cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell for cell in row])
    except csv.Error as error:
        if separator == "\t":  # plain TSV has no quoting, so its quotation marks are just text
            return [line.split("\t") for line in text.split("\n")]
        raise InputError(f"{path}, row {len(rows) + 1}: a quotation mark is out of place ({error}).") from error
    return rows


def _read_workbook(path: Path) -> dict[str | None, list[list[str]]]:
    from openpyxl.reader.excel import ExcelReader

    content = io.BytesIO(read_bytes(path, limits.TABLE_BYTES))
    try:
        if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > 4 * limits.TABLE_BYTES:
            raise ValueError(f"it unpacks to more than {4 * limits.TABLE_BYTES >> 20} MiB")
        with without_warnings():  # about styles and extensions, which don't matter here
            reader = ExcelReader(content, read_only=True, data_only=True)
            reader.read()
            parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
            sheets: dict[str | None, list[list[str]]] = {}
            for sheet in (sheet for sheet in reader.wb.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # some programs record a wrong size
                sheets[sheet.title] = [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
                _fill_merged(sheets[sheet.title], reader.archive.read(parts[sheet.title]))
            return sheets
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"{path} can't be read as an xlsx workbook ({first_line(error)}).") from error


def _fill_merged(rows: list[list[str]], sheet_xml: bytes) -> None:
    """A cell that is merged downwards counts for each of its rows. openpyxl's streaming reader doesn't list them."""
    from openpyxl.utils import column_index_from_string

    filled = 0
    for letters, top, bottom in _MERGED.findall(sheet_xml):
        column = column_index_from_string(letters.decode()) - 1
        spanned = rows[int(top) - 1 : int(bottom)]
        filled += len(spanned) * (column + 1)
        if filled > limits.TABLE_BYTES // 4:
            raise ValueError("it has too many merged cells")
        if spanned and column < len(spanned[0]):
            for row in filter(any, spanned[1:]):
                row += [""] * (column + 1 - len(row))
                row[column] = spanned[0][column]


def delimited_text(rows: Iterable[Sequence[str]], separator: str = ",") -> str:
    """CSV or TSV in which no cell is a formula. `read_tables` reads the cells back as they were."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(
        [f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def workbook_bytes(sheets: Mapping[str, Sequence[Sequence[str]]]) -> bytes:
    """An xlsx workbook in which every cell is text."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
    from openpyxl.utils import get_column_letter

    workbook = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.freeze_panes = "A2"
        for number, column in enumerate(zip(*rows, strict=True), start=1):
            sheet.column_dimensions[get_column_letter(number)].width = min(60, 2 + max(map(len, column)))
        for row in rows:
            cells = [WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", text)) for text in row]
            for cell in cells:
                cell.data_type = "s"
                if _FORMULA.match(cell.value):
                    cell.quotePrefix = True  # stays text when someone edits it, too
            sheet.append(cells)
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()
