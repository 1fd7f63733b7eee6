"""Tables that say which labels each image has: a column of 0 or 1 for each label, or a column of lists."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from ..core import limits
from ..core.errors import InputError
from ..core.tables import Row, Table, read_tables, title_key
from ..imagery.folders import find_images
from ..imagery.images import SUFFIXES
from ..kg.names import name_key
from .label_cells import are_faulty_flags, are_flags, are_row_numbers, as_flag, as_list, list_fault
from .name_matching import ImageIndex, in_missing_folders

TablePaths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_IMAGE_TITLES = {"image", "images", "imagelabel", "imagename", "imageid", "img", "file", "filename", "fname", "path"}
_LIST_TITLE = re.compile(r"(labels?|tags?|class|classes|category|categories)\d*")
_TITLES = {*_IMAGE_TITLES, "name", "id", "label", "labels", "tag", "tags", "class", "classes"}
_ROWS_SEARCHED = 2_000
_PROBLEMS_SHOWN = 10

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
    #: Each image's table, row and label keys.
    rows: dict[Path, tuple[Table, Row, set[str]]] = field(default_factory=dict)
    #: The label keys of each table that has a column for each label.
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
            for key, label in self.labels.items():
                if key not in keys:
                    self._report("missing columns", f"{table.where()}: no column for the label '{label}'.")
        if self.problems:
            lines = ["The label table has problems:"]
            for kind, messages in self.problems.items():
                lines += messages
                if self.counts[kind] > _PROBLEMS_SHOWN:
                    lines.append(f"... {self.counts[kind]:,} {kind} in all.")
            raise InputError("\n  ".join(lines))
        if not self.labels:
            raise InputError("No image in the table has a label.")
        limits.check_limit(len(self.labels), limits.CANDIDATES, "labels")
        keys_in_order = sorted(self.labels)  # so that the order of rows and columns changes nothing
        images = [image for image in order if image in self.rows]
        targets = np.array([[key in self.rows[image][2] for key in keys_in_order] for image in images])
        return LabelTable([self.labels[key] for key in keys_in_order], images, targets)

    def _image_column(self, table: Table) -> int | None:
        """The column that names images. If their names are numbers, several columns may seem to."""
        ranks, named = {}, {}
        for n in range(max(len(row.cells) for row in table.rows)):
            cells = [row.cell(n) for row in table.rows[:_ROWS_SEARCHED] if row.cell(n)]
            found = {cell: self.index.find(cell) for cell in set(cells)}
            if hits := [cell for cell in cells if found[cell]]:
                titles = {title_key(cell) for cell in cells[: cells.index(hits[0])]}
                is_most = 2 * len(set(hits)) >= len(cells) - len(titles)
                has_image_title = bool(titles & _IMAGE_TITLES)
                has_suffix = PureWindowsPath(hits[0]).suffix.lower() in SUFFIXES
                ranks[n] = (
                    is_most,
                    has_image_title,
                    has_suffix,
                    not are_row_numbers(hits),
                    bool(titles),
                    len(set(hits)),
                )
                named[n] = [found[cell] for cell in hits]
        best = [n for n, rank in ranks.items() if rank == max(ranks.values())]
        if any(named[n] != named[best[0]] for n in best):
            raise InputError(f"{table.where()}: two columns could name the images. Title the right one 'image'.")
        return best[0] if best else None

    def _add_sheet(self, table: Table, image_column: int) -> None:
        header, body = self._split(table, image_column)
        labels = self._read_labels(table, header, body, image_column)
        matches = self._match_images(table, [row.cell(image_column) for row in body])
        for row, keys in zip(body, labels, strict=True):
            name = row.cell(image_column)
            found = matches.get(name, [])
            if not found:
                reason = f"no image '{name}' in {self.folder}" if name else "no image is named"
                self._report("missing images", f"{table.where(row)}: {reason}.")
            elif len(found) > 1:
                reason = f"'{name}' could be {found[0]} or {found[1]}. Give more of its path"
                self._report("unclear names", f"{table.where(row)}: {reason}.")
            elif earlier := self.rows.get(found[0]):
                reason = f"'{name}' is a duplicate of {earlier[0].where(earlier[1])}"
                self._report("duplicate rows", f"{table.where(row)}: {reason}.")
            else:
                self.rows[found[0]] = (table, row, keys)

    def _read_labels(self, table: Table, header: Row, body: Sequence[Row], image_column: int) -> list[set[str]]:
        """Each row's label keys, from the columns of flags or else from the columns of lists."""
        width = max(len(row.cells) for row in [header, *body])
        cells = {n: [row.cell(n) for row in body if row.cell(n)] for n in range(width) if n != image_column}
        if 0 in cells and header.cells and (not header.cell(0) or (len(cells[0]) > 2 and are_row_numbers(cells[0]))):
            del cells[0]  # an index column
        titles = {n: title_key(header.cell(n)) for n in cells}
        flags = [n for n in cells if are_flags(cells[n]) or (titles[n] and not cells[n])]
        lists = [n for n in cells if _LIST_TITLE.fullmatch(titles[n])]
        if set(lists) <= set(flags):  # flags with titles such as 'class1'
            lists = []
        flags = [n for n in flags if n not in lists]
        texts = [n for n in cells if cells[n] and n not in flags]
        # Beside a column of lists, flags are about something else, such as the split.
        has_lists = any(
            titles[n] in ("labels", "tags") or 4 * sum(len(as_list(cell)) > 1 for cell in cells[n]) > len(body)
            for n in (lists if lists or len(flags) > 1 else texts)
        )
        flags_needed = 2 if lists else 1
        if len([n for n in flags if cells[n]]) >= flags_needed and not has_lists:
            used = sorted(flags + [n for n in texts if are_faulty_flags(cells[n])])
            labels = self._read_flags(table, header, body, used)
        else:
            used = self._list_columns(table, header, lists, texts)
            labels = self._read_lists(table, header, body, used)
        if ignored := [header.cell(n) for n in cells if n not in used and header.cell(n)]:
            _log.warning("Ignoring these columns of %s: %s.", table.where(), ", ".join(ignored))
        return labels

    def _split(self, table: Table, column: int) -> tuple[Row, list[Row]]:
        """The header and the rows below it. Rows above the first image may be titles, or name missing images."""
        start = next(n for n, row in enumerate(table.rows) if row.cell(column) and self.index.find(row.cell(column)))
        for position in reversed(range(start)):
            row = table.rows[position]
            other_cells = row.cells[:column] + row.cells[column + 1 :]
            is_data = re.search(r"\d|\.\w+$", row.cell(column)) or are_flags(other_cells)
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
        # An empty cell means no, except in a table that writes its zeros.
        has_zeros = any(as_flag(row.cell(n)) is False for row in body for n in keys)
        labels = []
        for row in body:
            values = {n: as_flag(row.cell(n)) for n in keys if row.cell(n) or has_zeros}
            for n, value in values.items():
                if value is None:
                    found = f"'{row.cell(n)}'" if row.cell(n) else "empty"
                    reason = f"'{header.cell(n)}' is {found}, not 0 or 1"
                    self._report("bad cells", f"{table.where(row, n)}: {reason}.")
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

    def _match_images(self, table: Table, names: Sequence[str]) -> dict[str, list[Path]]:
        matches = {name: self.index.find(name) for name in names if name}
        unique = {name: found[0] for name, found in matches.items() if len(found) == 1}
        for name in in_missing_folders(unique, self.folder):
            del matches[name]
        for name, found in matches.items():
            given = PureWindowsPath(name).parent.name
            if given and found and name_key(given) != name_key(used := found[0].absolute().parent.name):
                message = "%s names the folder '%s', and the images of those names in '%s' are used."
                _log.warning(message, table.where(), given, used)
                break
        return matches

    def _label(self, name: str) -> str:
        limits.check_limit(len(name), limits.NAME_CHARACTERS, "characters in a label")
        self.labels.setdefault(name_key(name), name)
        return name_key(name)

    def _report(self, kind: str, message: str) -> None:
        self.counts[kind] += 1
        if self.counts[kind] <= _PROBLEMS_SHOWN:
            self.problems.setdefault(kind, []).append(message)
