"""Tables that say which labels each image has: a column of 0 or 1 for each label, or a column of lists."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from ..core import limits
from ..core.errors import InputError
from ..core.tables import Row, Table, read_tables, title_key
from ..kg.names import name_key
from .folders import find_images
from .images import SUFFIXES
from .label_cells import are_faulty_flags, are_flags, are_row_numbers, as_flag, as_list, list_fault
from .name_matching import ImageIndex, misplaced

TablePaths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_IMAGE_TITLES = {"image", "images", "imagelabel", "imagename", "imageid", "img", "file", "filename", "fname", "path"}
_LIST_TITLE = re.compile(r"(labels?|tags?|class|classes|category|categories)\d*")
_TITLES = {*_IMAGE_TITLES, "name", "id", "label", "labels", "tag", "tags", "class", "classes"}
_ROWS_SEARCHED = 2_000
_MOST_OF_A_KIND = 10

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelTable:
    labels: list[str]
    images: list[Path]
    #: Shape (images, labels).
    targets: NDArray[np.bool_]


def read_label_tables(images: str | os.PathLike[str], tables: TablePaths) -> LabelTable:
    """The images in a folder that the tables list. Every problem in them is reported in one `InputError`."""
    found = find_images([images]).images
    if not found:
        raise InputError(f"No images in {images}.")
    reader = _Reader(Path(images), ImageIndex(found))
    for path in [tables] if isinstance(tables, str | os.PathLike) else tables:
        reader.add_file(Path(path))
    return reader.finish(found)


@dataclass
class _Reader:
    folder: Path
    index: ImageIndex
    #: Each label's first spelling, by its key.
    labels: dict[str, str] = field(default_factory=dict)
    rows: dict[Path, tuple[Table, Row, set[str]]] = field(default_factory=dict)
    columns: list[tuple[Table, set[str]]] = field(default_factory=list)
    problems: dict[str, list[str]] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)

    def add_file(self, path: Path) -> None:
        sheets = [(table, self._image_column(table)) for table in read_tables(path, _TITLES)]
        if all(column is None for _, column in sheets):
            raise InputError(f"No cell of {path} names an image in {self.folder}. Check the folder and the table.")
        for table, column in sheets:
            if column is None:
                _log.warning("Ignoring %s, which names no image.", table.where())
            else:
                self._add_sheet(table, column)

    def finish(self, order: Sequence[Path]) -> LabelTable:
        for table, keys in self.columns:
            for key in (key for key in self.labels if key not in keys):
                self._report("missing columns", f"{table.where()}: no column for the label '{self.labels[key]}'.")
        if self.problems:
            lines = ["The label table has problems:"]
            for kind, shown in self.problems.items():
                lines += shown + [f"... {self.counts[kind]:,} {kind} in all."] * (self.counts[kind] > len(shown))
            raise InputError("\n  ".join(lines))
        if not self.labels:
            raise InputError("No image in the table has a label.")
        limits.check_limit(len(self.labels), limits.CANDIDATES, "labels")
        # Sorted, so that the order of rows and columns changes nothing.
        ordered, images = sorted(self.labels), [image for image in order if image in self.rows]
        targets = np.array([[key in keys for key in ordered] for *_, keys in map(self.rows.__getitem__, images)])
        return LabelTable([self.labels[key] for key in ordered], images, targets)

    def _image_column(self, table: Table) -> int | None:
        """The column that names images. Where they are numbered, a column of row numbers does that too."""
        columns: dict[int, list[str]] = defaultdict(list)
        for row in table.rows[:_ROWS_SEARCHED]:
            for n, cell in enumerate(row.cells):
                columns[n] += [cell] * bool(cell)
        ranks, named = {}, {}
        for n, cells in columns.items():
            if hits := [cell for cell in cells if self.index.find(cell)]:
                titles = {title_key(cell) for cell in cells[: cells.index(hits[0])]}
                has_suffix = PureWindowsPath(hits[0]).suffix.lower() in SUFFIXES
                is_most = 2 * len(set(hits)) >= len(cells) - len(titles)
                ranks[n] = (
                    is_most,
                    bool(titles & _IMAGE_TITLES),
                    has_suffix,
                    not are_row_numbers(hits),
                    bool(titles),
                    len(set(hits)),
                )
                named[n] = [self.index.find(cell) for cell in hits]
        best = [n for n, rank in sorted(ranks.items()) if rank == max(ranks.values())]
        if any(named[n] != named[best[0]] for n in best):
            raise InputError(f"{table.where()}: two columns could name the images. Title the right one 'image'.")
        return best[0] if best else None

    def _add_sheet(self, table: Table, image_column: int) -> None:
        header, body = self._split(table, image_column)
        others = [n for n in range(max(len(row.cells) for row in [header, *body])) if n != image_column]
        filled = {n: [row.cell(n) for row in body if row.cell(n)] for n in others}
        if 0 in others and header.cells and (not header.cell(0) or (len(filled[0]) > 2 and are_row_numbers(filled[0]))):
            others.remove(0)
        titles = {n: title_key(header.cell(n)) for n in others}
        flags = [n for n in others if are_flags(filled[n]) or (titles[n] and not filled[n])]
        numbered = [n for n in others if _LIST_TITLE.fullmatch(titles[n])]
        flags = [n for n in flags if n not in numbered or set(numbered) <= set(flags)]
        texts = [n for n in others if filled[n] and n not in flags]
        lists = [n for n in numbered if n not in flags]
        # Beside a column of lists, flags are about something else, such as the split.
        has_lists = any(
            titles[n] in ("labels", "tags") or 4 * sum(len(as_list(cell)) > 1 for cell in filled[n]) > len(body) > 0
            for n in (lists or texts * (len(flags) < 2))
        )
        if sum(bool(filled[n]) for n in flags) > bool(lists) and not has_lists:
            used = sorted(flags + [n for n in texts if are_faulty_flags(filled[n])])
            labels = self._read_flags(table, header, body, used)
        else:
            used = self._list_columns(table, header, lists, texts)
            labels = self._read_lists(table, header, body, used)
        if ignored := [header.cell(n) for n in others if n not in used and header.cell(n)]:
            _log.warning("Ignoring these columns of %s: %s.", table.where(), ", ".join(ignored))
        matches = {name: self.index.find(name) for row in body if (name := row.cell(image_column))}
        namesakes = misplaced({name: found[0] for name, found in matches.items() if len(found) == 1}, self.folder)
        self._check_folders(table, {name: found for name, found in matches.items() if name not in namesakes})
        for row, keys in zip(body, labels, strict=True):
            name, where = row.cell(image_column), table.where(row)
            found = [] if name in namesakes else matches.get(name, [])
            if not found:
                reason = f"no image '{name}' in {self.folder}" if name else "no image is named"
                self._report("missing images", f"{where}: {reason}.")
            elif len(found) > 1:
                self._report(
                    "unclear names", f"{where}: '{name}' could be {found[0]} or {found[1]}. Give more of its path."
                )
            elif earlier := self.rows.get(found[0]):
                self._report("duplicate rows", f"{where}: '{name}' is a duplicate of {earlier[0].where(earlier[1])}.")
            else:
                self.rows[found[0]] = (table, row, keys)

    def _split(self, table: Table, column: int) -> tuple[Row, list[Row]]:
        """The header is the last row above the first image that doesn't look like a missing image's."""
        start = next(n for n, row in enumerate(table.rows) if row.cell(column) and self.index.find(row.cell(column)))
        for position in reversed(range(start)):
            row = table.rows[position]
            is_data = re.search(r"\d|\.\w+$", row.cell(column)) or are_flags(
                row.cells[:column] + row.cells[column + 1 :]
            )
            if len(row.cells) > 1 and (title_key(row.cell(column)) in _TITLES or not is_data):
                return row, [other for other in table.rows[position + 1 :] if other.cells != row.cells]
        return Row(0, []), [row for n, row in enumerate(table.rows) if n >= start or len(row.cells) > 1]

    def _read_flags(self, table: Table, header: Row, body: Sequence[Row], columns: list[int]) -> list[set[str]]:
        if not header.cells:
            raise InputError(f"{table.where()} has no header. Add a first row that names the label of each column.")
        keys = {n: self._label(header.cell(n)) for n in columns if name_key(header.cell(n))}
        for n in columns:
            if n not in keys or list(keys.values()).count(keys[n]) > 1:
                self._report("bad titles", f"{table.where(header, n)}: each column needs a label of its own.")
        self.columns.append((table, set(keys.values())))
        # A sheet of crosses leaves the other cells empty. Among zeros, an empty cell is an omission.
        has_zeros = any(as_flag(row.cell(n)) is False for row in body for n in keys)
        labels = []
        for row in body:
            values = {n: as_flag(row.cell(n)) if row.cell(n) or has_zeros else False for n in keys}
            for n in (n for n, value in values.items() if value is None):
                found = f"'{row.cell(n)}'" if row.cell(n) else "empty"
                self._report("bad cells", f"{table.where(row, n)}: '{header.cell(n)}' is {found}, not 0 or 1.")
            labels.append({keys[n] for n, value in values.items() if value})
        return labels

    def _list_columns(self, table: Table, header: Row, titled: list[int], filled: list[int]) -> list[int]:
        under_header = [n for n in filled if n < len(header.cells)]
        if not filled or (not titled and len(under_header) > 1):
            raise InputError(f"{table.where()} needs a column of 0 or 1 for each label, or a column titled 'labels'.")
        plural = [n for n in titled if title_key(header.cell(n)).endswith(("labels", "tags", "es"))]
        used = plural or titled or under_header
        # An unquoted list runs on into the columns past the header.
        runs_on = not used or used[-1] == len(header.cells) - 1
        return used + [n for n in filled if n >= len(header.cells) and runs_on]

    def _read_lists(self, table: Table, header: Row, body: Sequence[Row], columns: list[int]) -> list[set[str]]:
        lists = [[name for n in columns for name in as_list(row.cell(n))] for row in body]
        for row, names in zip(body, lists, strict=True):
            if fault := list_fault(names):
                self._report("bad cells", f"{table.where(row, columns[0])}: {fault}")
            elif len(row.cells) > max(len(header.cells), columns[-1] + 1) and header.cells:
                self._report("long rows", f"{table.where(row)} has more cells than the header. Put its list in quotes.")
        distinct = {name for names in lists for name in names}
        is_single = title_key(header.cell(columns[0])) in ("label", "class", "category")
        if not is_single and (spaced := sorted(name for name in distinct if " " in name)):
            # Where spaces separate labels, a few words make many different cells.
            are_separators = len({word for name in distinct for word in name.split()}) < len(distinct)
            separated = [row for row, names in zip(body, lists, strict=True) if len(names) > 1]
            if are_separators and not separated:
                _log.info("Note: in %s, spaces are taken to separate labels, as in '%s'.", table.where(), spaced[0])
                lists = [" ".join(names).split() for names in lists]
            elif not separated or (are_separators and 5 * len(separated) <= len(body)):
                raise InputError(
                    f"{table.where(next(iter(separated), None))}: '{spaced[0]}' could be one label or several. "
                    "Separate labels with semicolons throughout, or join a label's words with underscores."
                )
        return [{self._label(name) for name in names if name_key(name)} for names in lists]

    def _check_folders(self, table: Table, matches: Mapping[str, list[Path]]) -> None:
        for name, found in matches.items():
            given = PureWindowsPath(name).parent.name
            if given and found and name_key(given) != name_key(used := found[0].absolute().parent.name):
                message = "%s names the folder '%s', and the images of those names in '%s' are used."
                _log.warning(message, table.where(), given, used)
                return

    def _label(self, name: str) -> str:
        limits.check_limit(len(name), limits.NAME_CHARACTERS, "characters in a label")
        self.labels.setdefault(name_key(name), name)
        return name_key(name)

    def _report(self, kind: str, message: str) -> None:
        self.counts[kind] += 1
        if self.counts[kind] <= _MOST_OF_A_KIND:
            self.problems.setdefault(kind, []).append(message)
