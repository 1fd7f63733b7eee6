"""Reading tables of facts, entities and relations into a graph."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from ...core.notes import Note, NoteKind
from ...core.tables import FACT_COLUMNS, Headed, Row, Table, read_tables
from ..editing.additions import Additions, apply_additions
from ..editing.editor import GraphEditor
from ..names import name_key
from .cells import Cell, split_entities, split_names
from .class_columns import find_classes, find_untitled_classes, has_legend_columns, is_title
from .class_rows import check_width, unused_titles
from .colour_maps import read_colour_map
from .entity_sheets import read_entities

_RELATION_COLUMNS = {
    "name": ("relation", "name"),
    "group": ("group",),
    "synonyms": ("synonyms", "synonym", "aliases", "alias", "alsoknownas", "othernames"),
    "definition": ("definition", "description"),
}
_TITLES = {title for columns in (FACT_COLUMNS, _RELATION_COLUMNS) for titles in columns.values() for title in titles}
_KNOWN_TITLES = (
    "Facts have head, relation and tail. A row a category may have name, kind, synonyms, definition, looks, broader, "
    "code, map color, size, ndvi, nir, swir, features, facts, and the name of any relation."
)


def import_tables(editor: GraphEditor, path: Path, is_bundled: bool = False) -> None:
    additions = Additions()
    untitled = []
    entity_tables = []
    titled = []
    style = read_colour_map(path)
    for table in [style] if style else read_tables(path, lambda key: key in _TITLES or is_title(key)):
        classes = None if _is_all_facts(table, editor) else find_classes(table)
        is_legend = classes and has_legend_columns(classes)
        if headed := table.find_header(FACT_COLUMNS, FACT_COLUMNS):
            _read_facts(table, headed, additions)
            titled.append((table, headed))
            if classes and classes.header.number < headed.header.number and len(classes.columns) > 1:
                place = table.where(headed.header)
                additions.errors.append(f"{place}: a second table. Give each its own sheet or file.")
        elif not is_legend and (headed := table.find_header(_RELATION_COLUMNS, ["name", "group"])):
            _define_relations(table, headed, editor, additions)
            titled.append((table, headed))
        elif headed := _first_header(table, FACT_COLUMNS, "relation"):
            additions.errors.append(f"{table.where(headed.header)}: facts need columns titled head, relation and tail.")
        elif headed := classes or _untitled_legend(table):
            entity_tables.append((table, headed))
        else:
            untitled.append(table)
    # These come after the relations, because their columns and cells may name new ones.
    for table, headed in entity_tables:
        titled.append((table, read_entities(table, headed, editor, additions, is_bundled)))
    _read_untitled(untitled, editor, additions)
    apply_additions(editor, additions)
    for table, headed in titled:  # the warnings come last, so that they are seen
        if unused := unused_titles(headed):
            message = f"{table.where()}: ignored the column(s) {', '.join(unused)}. {_KNOWN_TITLES}"
            editor.notes.append(Note(message, NoteKind.WARNING))


def _is_all_facts(table: Table, editor: GraphEditor) -> bool:
    """With no header, a fact such as 'habitat, color, green' could pass for one."""
    rows = table.rows[:200]
    columns = range(len(rows[0].cells)) if len(rows) > 1 else ()
    return any(all(editor.relations.bearers(row.cell(n)) for row in rows) for n in columns)


def _untitled_legend(table: Table) -> Headed | None:
    """Only colours tell a legend from a numbered list of anything."""
    headed = find_untitled_classes(table)
    return headed if headed and headed.columns.keys() & {"map_color", "red"} else None


def _define_relations(table: Table, headed: Headed, editor: GraphEditor, additions: Additions) -> None:
    for row in headed.rows:
        cells = {part: Cell(table, row, headed.columns.get(part)) for part in _RELATION_COLUMNS}
        values = {part: text.value if (text := cell.text) else "" for part, cell in cells.items()}
        check_width(table, headed, row, additions.errors)
        if name := cells["name"].text:
            with additions.errors_at(name):
                synonyms, definition = split_names(values["synonyms"]), values["definition"] or None
                editor.define_relation(
                    name.value, name_key(values["group"]) or None, synonyms=synonyms, definition=definition
                )
        elif any(values.values()):
            additions.errors.append(f"{cells['name']}: the name is missing.")


def _read_untitled(tables: list[Table], editor: GraphEditor, additions: Additions) -> None:
    """Tables with no header hold facts. A narrow sheet beside the data is taken for notes, and skipped."""
    narrow = [table for table in tables if len(_text_columns(table)) < 3]
    has_data = additions.facts or additions.entities or len(narrow) < len(tables)
    for table in tables:
        if headed := _untitled_facts(table, editor):
            _read_facts(table, headed, additions)
        elif has_data and table in narrow:
            message = f"{table.where()}: skipped, as it has no header and holds no facts."
            editor.notes.append(Note(message, NoteKind.DATA))
        else:
            additions.errors.append(
                f"{table.where(table.rows[0])}: this is neither a header nor a fact with a known relation. Title the "
                "columns head, relation and tail for facts, or name, synonyms, definition and features for categories."
            )


def _first_header(table: Table, columns: Mapping[str, Collection[str]], required: str) -> Headed | None:
    """A header that has the required column and at least one other."""
    headers = (table.find_header(columns, [required, other]) for other in columns if other != required)
    return next(filter(None, headers), None)


def _read_facts(table: Table, headed: Headed, additions: Additions) -> None:
    for row in headed.rows:
        cells = {part: Cell(table, row, headed.columns[part]) for part in FACT_COLUMNS}
        head, relation, tail = texts = [cell.text for cell in cells.values()]
        if head and relation and tail:
            additions.facts += [(head, relation, name) for name in split_entities(tail)]
            check_width(table, headed, row, additions.errors)
        elif any(texts):
            part = next(part for part, cell in cells.items() if not cell.text)
            additions.errors.append(f"{cells[part]}: the {part} is missing. Fill it in on every row.")


def _text_columns(table: Table) -> list[int]:
    """The columns that mostly hold words, which leaves out row numbers and sparse remarks."""
    counts = Counter(n for row in table.rows for n, cell in enumerate(row.cells) if re.search(r"[^\d\s.,]", cell))
    return sorted(column for column, count in counts.items() if 2 * count >= max(counts.values()))


def _untitled_facts(table: Table, editor: GraphEditor) -> Headed | None:
    """With no header, the relation's column is known by its content, and the head comes before the tail."""
    columns = _text_columns(table)
    known = {n: sum(bool(editor.relations.bearers(row.cell(n))) for row in table.rows[:200]) for n in columns}
    if len(columns) != 3 or not any(known.values()):
        return None
    relation = max(columns, key=known.__getitem__)
    head, tail = (column for column in columns if column != relation)
    start = next((n for n, row in enumerate(table.rows) if sum(map(bool, row.cells)) > 1), 0)
    return Headed(Row(0, []), {"head": head, "relation": relation, "tail": tail}, table.rows[start:])
