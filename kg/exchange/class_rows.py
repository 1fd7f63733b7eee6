"""Reading the rows of a table of classes or entities. Legends and `kg import` share this."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...core.errors import InputError
from ...core.notes import Note, NoteKind
from ...core.tables import Headed, Row, Table, title_key
from ..colours import parse_colour
from ..editing.additions import Text
from ..measurements import QUANTITIES, Range, parse_range
from ..names import name_key
from .cells import Cell, split_entities, split_looks, split_names
from .class_columns import CHANNELS, LEVELS, check_channels, is_code

_NO_DATA = re.compile(r"nodata(value)?|unclassified(landsurface|waterbodies)?|unlabell?ed|notclassified|fillvalue")
#: These are classes in some legends, but not with the code of an empty pixel.
_EMPTY = re.compile(
    r"|background|none|null|na|nan|fill|unknown|undefined|ignore|void|mask(ed)?|missing(data)?|nodata.*"
)
_EMPTY_CODES = ("0", "255", "65535", "-1", "-9999")
_RESTRICTION = re.compile(r"\s(some|only|value|min|max|exactly)\s")
_NO_PARENT = ("", "0", "none", "null", "na", "nan", "thing", "owlthing")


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

    def __init__(self, table: Table, headed: Headed, errors: list[str], is_legend: bool) -> None:
        check_channels(table, headed)
        self._table, self._headed, self._errors, self._is_legend = table, headed, errors, is_legend
        self.rows: list[ClassRow] = []
        #: The codes of the rows that stand for empty pixels.
        self.nodata: list[str] = []
        self.notes: list[Note] = []
        codes = [row.cell(headed.columns.get("code")) for row in headed.rows]
        self._has_dotted_codes = any(re.match(r"\d+\.(\d+\.|0*[1-9])", code) for code in codes)
        self._paths: dict[tuple[str, ...], ClassRow] = {}
        self._last_path: list[str] = []
        self._parents: list[tuple[ClassRow, ClassRow]] = []
        for row in headed.rows:
            check_width(table, headed, row, errors)
            self._read(row)
        if "parent" in headed.columns:
            self._link_parents()
        elif not self._parents:
            self._link_codes()
        self._tell_levels_apart()
        for child, parent in self._parents:
            child.parents.append(parent.name)

    def _read(self, row: Row) -> None:
        def cell(part: str) -> Cell:
            return Cell(self._table, row, self._headed.columns.get(part))

        texts = {part: text.value for part in self._headed.columns if (text := cell(part).text)}
        if not texts or (self._is_legend and _is_no_term(texts)):
            return
        path = self._path(texts)
        name = path[-1] if path else ""
        code = self._code(texts.get("code"))
        is_empty = code in _EMPTY_CODES and _EMPTY.fullmatch(title_key(name))
        if self._is_legend and (is_empty or _NO_DATA.fullmatch(title_key(name))):
            self.nodata += [code] if code else []
            if code not in _EMPTY_CODES:
                self.notes.append(Note(f"{self._table.where(row)}: '{name}' is taken as no data.", NoteKind.DATA))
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
        cells = [
            _unquoted(_one_line(texts.get(part, ""))) for part in (*LEVELS, "name") if part in self._headed.columns
        ]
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
        # Of two rows with one name, the one at the top of the hierarchy is the likelier parent.
        for row in sorted(self.rows, key=lambda row: bool(row.text("parent"))):
            by_name.setdefault(name_key(row.name), []).append(row)
        for row in self.rows:
            for given in self._parent_names(row):
                others = (other for other in by_name.get(name_key(given), ()) if other is not row)
                if parent := next(others, None) or by_code.get(self._code(given) or ""):
                    self._parents += [(row, parent)] if parent is not row else []
                elif self._is_legend and (given == "-1" or title_key(given) in _NO_PARENT):
                    continue
                elif self._is_legend and is_code(given) and by_code:
                    self._errors.append(f"{row.cell('parent')}: no row has the code {given}. Add one, or give a name.")
                elif name_key(given) != name_key(row.name):
                    row.parents.append(given)

    def _parent_names(self, row: ClassRow) -> list[str]:
        text = row.text("parent") or ""
        if title_key(self._headed.header.cell(self._headed.columns["parent"])).startswith(("subclassof", "superclass")):
            # ROBOT and Protege list restrictions too, such as "'part of' some forest".
            parts = (part.strip() for part in re.split(r"[|\t;]", text))
            return [
                _unquoted(part) for part in parts if title_key(part) not in _NO_PARENT and not _RESTRICTION.search(part)
            ]
        return [name.value for name in split_entities(Text(text))]

    def _link_codes(self) -> None:
        """With no column of parents, the codes 1, 1.1 and 1.1.1 still state a hierarchy, and so do 1, 11 and 111."""
        by_code = {row.code: row for row in self.rows if row.code and is_code(row.code)}
        above = {code: code.rpartition(".")[0] if self._has_dotted_codes else code[:-1] for code in by_code}
        if not self._has_dotted_codes:
            # In a list numbered from 1 to 120, every code starts with another too.
            is_sparse = any(len(code) > 2 for code in by_code) and not {"10", "100"} & by_code.keys()
            has_levels = len({row.text("depth") for row in self.rows}) > 1
            if not (is_sparse or has_levels) or any(code and code not in by_code for code in above.values()):
                return
        self._parents += [(row, by_code[above[code]]) for code, row in by_code.items() if above[code] in by_code]
        if self._parents:
            child, parent = self._parents[0]
            text = f"{self._table.where()}: the codes give the parents, such as {parent.code} for {child.code}."
            self.notes.append(Note(text, NoteKind.DATA))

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


def _is_no_term(texts: dict[str, str]) -> bool:
    """A deprecated term, or the row of instructions in a ROBOT template."""
    name, code = texts.get("name", ""), texts.get("code", "")
    is_obsolete = name.startswith("obsolete ") and ":" in code
    return is_obsolete or code == "ID" or texts.get("deprecated", "").lower() in ("true", "yes", "1")


def _one_line(name: str) -> str:
    """A long name is often broken over two lines of its cell."""
    return " ".join(name.replace("\0", "").split())


def _unquoted(name: str) -> str:
    """Protege puts a name that has a space in single quotes."""
    return re.sub(r"^'(.+ .+)'$", r"\1", name)


def check_width(table: Table, headed: Headed, row: Row, errors: list[str]) -> None:
    if table.sheet is None and headed.header.cells and len(row.cells) > len(headed.header.cells):
        place = table.where(row, len(headed.header.cells))
        errors.append(f"{place}: more cells than the header has. Put quotes around text with a separator.")


def unused_titles(headed: Headed) -> list[str]:
    filled = {n for row in headed.rows for n, cell in enumerate(row.cells) if cell}
    return [headed.header.cell(n) or f"number {n + 1}" for n in sorted(filled - set(headed.columns.values()))]
