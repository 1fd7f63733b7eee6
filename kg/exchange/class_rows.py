"""Reading the rows of a table of classes or entities. Legends and `kg import` share this."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...core.errors import InputError
from ...core.tables import Headed, Row, Table, title_key
from ..colours import parse_colour
from ..measurements import QUANTITIES, Range, parse_range
from ..names import name_key
from .cells import Cell, split_entities, split_looks, split_names
from .class_columns import CHANNELS, LEVELS, check_channels, is_code

_NO_DATA = re.compile(r"nodata(value)?|unclassified.*|unlabell?ed|notclassified|fillvalue")
#: These are classes in some legends, but not with the code of an empty pixel.
_EMPTY = re.compile(r"|background|none|null|na|nan|fill|unknown|undefined|ignore|void|mask(ed)?|missing(data)?")
_EMPTY_CODES = ("0", "255", "65535", "-1", "-9999")


@dataclass
class ClassRow:
    name: str
    #: The cell of each column, for messages.
    cell: Callable[[str], Cell]
    code: str | None = None
    map_color: str | None = None
    #: By name, however the table gave them.
    parents: list[str] = field(default_factory=list)
    looks: list[str] = field(default_factory=list)
    measurements: dict[str, Range] = field(default_factory=dict)
    #: False for a parent that is only named in another's row.
    has_row: bool = True

    def text(self, part: str) -> str | None:
        return text.value if self.has_row and (text := self.cell(part).text) else None

    def names(self, part: str) -> list[str]:
        return split_names(self.text(part) or "")


class ClassTable:
    """The classes in a table. What is wrong with its cells is added to `errors`."""

    def __init__(self, table: Table, headed: Headed, errors: list[str]) -> None:
        check_channels(table, headed)
        self._table, self._headed, self._errors = table, headed, errors
        self.rows: list[ClassRow] = []
        #: The codes of the rows that stand for empty pixels.
        self.nodata: list[str] = []
        codes = [row.cell(headed.columns.get("code")) for row in headed.rows]
        self._has_dotted_codes = any(re.fullmatch(r"\d+\.\d+\.[\d.]*", code) for code in codes) or (
            any(re.fullmatch(r"\d+\.[1-9]\d*", code) for code in codes)
        )
        self._paths: dict[tuple[str, ...], ClassRow] = {}
        self._last_path: list[str] = []
        self._parents: list[tuple[ClassRow, ClassRow]] = []
        for row in headed.rows:
            check_width(table, headed, row, errors)
            self._read(row)
        self._link_parents()
        self._tell_levels_apart()
        for child, parent in self._parents:
            child.parents.append(parent.name)

    def _read(self, row: Row) -> None:
        def cell(part: str) -> Cell:
            return Cell(self._table, row, self._headed.columns.get(part))

        texts = {part: text.value for part in self._headed.columns if (text := cell(part).text)}
        path = self._path(texts)
        name = path[-1] if path else ""
        code = self._code(texts.get("code"))
        if code and (
            _NO_DATA.fullmatch(title_key(name)) or (code in _EMPTY_CODES and _EMPTY.fullmatch(title_key(name)))
        ):
            self.nodata.append(code)
        elif title_key(name) == "nodata" or not texts:
            return
        elif not name:
            self._errors.append(f"{cell('name')}: the name is missing.")
        else:
            item = ClassRow(name, cell, code, looks=split_looks(texts.get("looks", "")))
            self._read_values(item, texts)
            self._place(item, path)

    def _read_values(self, item: ClassRow, texts: dict[str, str]) -> None:
        part = "map_color" if "map_color" in texts else "red"
        levels = [texts[channel].removesuffix(".0") for channel in CHANNELS if channel in texts]
        if colour := texts.get("map_color") or ", ".join(levels):
            with self._errors_at(item.cell(part)):
                item.map_color = parse_colour(colour)
        for quantity in sorted(QUANTITIES.keys() & texts.keys()):
            with self._errors_at(item.cell(quantity)):
                item.measurements[quantity] = parse_range(quantity, re.sub(r"(?<=\b0),(?=\d)", ".", texts[quantity]))

    def _code(self, text: str | None) -> str | None:
        if text and not self._has_dotted_codes:
            return re.sub(r"^(-?\d+)[.,]0*$", r"\1", text)
        return text and text.removesuffix(".")

    def _path(self, texts: dict[str, str]) -> list[str]:
        """The row's names from the top level down. An empty cell on the left repeats the one above."""
        cells = [texts.get(part, "") for part in (*LEVELS, "name") if part in self._headed.columns]
        if first := next((n for n, cell in enumerate(cells) if cell), 0):
            cells[:first] = self._last_path[:first] or [""] * first
        self._last_path = cells
        return [cell for cell in cells if cell]

    def _place(self, item: ClassRow, path: list[str]) -> None:
        keys = tuple(map(name_key, path))
        for depth in range(1, len(path)):
            if keys[:depth] not in self._paths:
                self._place(ClassRow(path[depth - 1], item.cell, has_row=False), path[:depth])
        implied = self._paths.get(keys)
        if implied and not implied.has_row:
            vars(implied).update(vars(item))
            return
        self._paths[keys] = item
        self.rows.append(item)
        if len(path) > 1:
            self._parents.append((item, self._paths[keys[:-1]]))

    def _link_parents(self) -> None:
        by_code = {row.code: row for row in self.rows if row.code}
        by_name: dict[str, list[ClassRow]] = {}
        for row in self.rows:
            by_name.setdefault(name_key(row.name), []).append(row)
        has_own_hierarchy = bool(self._parents) or "parent" in self._headed.columns
        for row in [row for row in self.rows if row.has_row]:
            if self._has_dotted_codes and not has_own_hierarchy and row.code:
                self._parents += [(row, by_code[code]) for code in [row.code.rpartition(".")[0]] if code in by_code]
            for given in (text.value for text in split_entities(row.cell("parent").text)):
                named = [other for other in by_name.get(name_key(given), ()) if other is not row]
                if parent := by_code.get(self._code(given) or "") or next(iter(named), None):
                    self._parents += [(row, parent)] if parent is not row else []
                elif given in ("-", "0", "-1") or title_key(given) in ("none", "null", "na", "nan"):
                    continue
                elif is_code(given) and by_code:
                    self._errors.append(f"{row.cell('parent')}: no row has the code {given}. Add one, or give a name.")
                elif name_key(given) != name_key(row.name):
                    row.parents.append(given)

    def _tell_levels_apart(self) -> None:
        """CORINE has 'Water bodies' both at level 1 and at level 3. The class that is mapped keeps the name."""
        parent_of = {id(child): parent for child, parent in self._parents}
        renamed = {}
        for row in self.rows:
            above: dict[int, ClassRow] = {}
            current = row
            while id(current) in parent_of and id(current := parent_of[id(current)]) not in above:
                above[id(current)] = current
            for level, ancestor in enumerate(reversed(above.values()), start=1):
                if ancestor is not row and name_key(ancestor.name) == name_key(row.name):
                    renamed[id(ancestor)] = f"{ancestor.name} (level {level})"
        for row in self.rows:
            row.name = renamed.get(id(row), row.name)

    @contextmanager
    def _errors_at(self, cell: Cell) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._errors.append(f"{cell}: {error}")


def check_width(table: Table, headed: Headed, row: Row, errors: list[str]) -> None:
    if table.sheet is None and headed.header.cells and len(row.cells) > len(headed.header.cells):
        place = table.where(row, len(headed.header.cells))
        errors.append(f"{place}: more cells than the header has. Put quotes around text with a separator.")


def unused_titles(headed: Headed) -> list[str]:
    filled = {n for row in headed.rows for n, cell in enumerate(row.cells) if cell}
    return [headed.header.cell(n) or f"number {n + 1}" for n in sorted(filled - set(headed.columns.values()))]
