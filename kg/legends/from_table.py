"""A legend from a spreadsheet."""

import re
from pathlib import Path

from ...core import limits
from ...core.errors import InputError, first_few
from ...core.notes import Note, NoteKind
from ...core.tables import Headed, Table, read_tables
from ..exchange.class_columns import find_classes, find_untitled_classes, is_title
from ..exchange.class_rows import ClassRow, ClassTable, unused_titles
from ..exchange.colour_maps import read_colour_map
from ..names import name_key
from .legend import Legend, LegendClass


def legend_from_table(path: Path) -> Legend:
    table, headed = _only_table(path)
    limits.check_limit(len(headed.rows), 2 * limits.CANDIDATES, f"classes in {path}")
    errors: list[str] = []
    read = ClassTable(table, headed, errors, is_legend=True)
    has_row = {name_key(row.name) for row in read.rows}
    parents = {name_key(parent) for row in read.rows for parent in row.parents}
    classes: dict[LegendClass, None] = {}  # a row that is pasted twice counts once
    for row in read.rows:
        if len(row.parents) > 1:
            errors.append(f"{row.cell('parent')}: a class of a legend has one parent, which its area rolls up to.")
        for parent in row.parents:
            if name_key(parent) not in has_row:
                has_row.add(name_key(parent))
                classes[LegendClass(parent)] = None
        code = whole_number(row.code)
        if row.code and code is None and name_key(row.name) not in parents:
            errors.append(
                f"{row.cell('code')}: a code is a whole number from 0 to {limits.CLASS_CODE}, not '{row.code}'."
            )
        classes[_legend_class(row, code)] = None
    if errors:
        raise InputError(first_few(errors, "\n"))
    notes = read.notes
    if unused := unused_titles(headed):
        notes.append(Note(f"{table.where()}: ignored the column(s) {first_few(unused)}.", NoteKind.WARNING))
    nodata = next((int(code) for code in read.nodata if re.fullmatch(r"-?\d{1,9}", code)), None)
    return Legend(tuple(classes), str(path), nodata, tuple(notes))


def whole_number(code: str | None) -> int | None:
    """The pixel value for '111', and for '1.1.1'."""
    return int(code.replace(".", "")) if code and re.fullmatch(r"\d[\d.]{0,18}", code) else None


def _legend_class(row: ClassRow, code: int | None) -> LegendClass:
    return LegendClass(
        row.name,
        code,
        row.map_color,
        next(iter(row.parents), None),
        definition=row.text("definition"),
        looks=tuple(row.looks),
        synonyms=tuple(row.names("synonyms")),
        measurements=tuple(row.measurements.items()),
        kind_of=row.text("kind_of"),
        facts=tuple((row.name, "have", feature) for feature in row.names("features")),
    )


def _only_table(path: Path) -> tuple[Table, Headed]:
    tables = [style] if (style := read_colour_map(path)) else read_tables(path, is_title)
    found = [(table, headed) for table in tables if (headed := find_classes(table, is_legend=True))]
    found = found or [(table, headed) for table in tables if (headed := find_untitled_classes(table))]
    found = [(table, headed) for table, headed in found if "code" in headed.columns] or found
    if not found:
        raise InputError(
            f"{tables[0].where(tables[0].rows[0])}: no column is titled 'name'. "
            "A legend has the column name, and any of code, color, parent and definition."
        )
    if len(found) > 1:
        sheets = first_few([f"'{table.sheet}'" for table, _ in found])
        raise InputError(f"{path} has a legend on each of the sheets {sheets}. Keep one, or hide the others.")
    return found[0]
