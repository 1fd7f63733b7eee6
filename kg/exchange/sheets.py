"""Reading tables of facts, entities and relations into a graph."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from ...core.errors import InputError
from ...core.notes import Note, NoteKind
from ...core.tables import FACT_COLUMNS, Headed, Row, Table, read_tables
from ..editing.additions import Additions, Description, Text, apply_additions
from ..editing.editor import GraphEditor
from ..names import name_key
from .cells import Cell, split_entities, split_names

_WORD_COLUMNS = {
    "synonyms": ("synonyms", "synonym", "aliases", "alias", "alsoknownas", "othernames"),
    "definition": ("definition", "description"),
}
_ENTITY_COLUMNS = _WORD_COLUMNS | {
    "name": ("name", "entity", "category", "class", "categoryname", "classname"),
    "kind": ("kind", "type"),
    "label": ("label",),
    "hidden": ("hiddennames",),
    "broader": ("broader", "parent"),
    "features": ("features", "elements"),
    "facts": ("facts",),
}
#: The relation that each column stands for. Each item in `facts` names its own relation.
_OWN_FACT_COLUMNS = {"features": "have", "facts": ""}
_RELATION_COLUMNS = _WORD_COLUMNS | {"name": ("relation", "name"), "kind": ("group",)}
_TITLES = {t for columns in (FACT_COLUMNS, _ENTITY_COLUMNS, _RELATION_COLUMNS) for ts in columns.values() for t in ts}
_KNOWN_TITLES = (
    "Facts have head, relation and tail. A row a category may have name, kind, synonyms, definition, broader, "
    "features, facts, and the name of any relation."
)


def import_tables(editor: GraphEditor, path: Path) -> None:
    additions = Additions()
    untitled = []
    entity_tables = []
    titled = []
    for table in read_tables(path, _TITLES):
        if headed := table.find_header(FACT_COLUMNS, FACT_COLUMNS):
            _read_facts(table, headed, additions)
            titled.append((table, headed))
            above = _entity_header(table)
            if above and above.header.number < headed.header.number and len(above.columns) > 1:
                place = table.where(headed.header)
                additions.errors.append(f"{place}: a second table. Give each its own sheet or file.")
        elif headed := table.find_header(_RELATION_COLUMNS, ["name", "kind"]):
            _define_relations(table, headed, editor, additions)
            titled.append((table, headed))
        elif headed := _first_header(table, FACT_COLUMNS, "relation"):
            additions.errors.append(f"{table.where(headed.header)}: facts need columns titled head, relation and tail.")
        elif headed := _entity_header(table):
            entity_tables.append((table, headed))
        else:
            untitled.append(table)
    # These come after the relations, because their columns and cells may name new ones.
    for table, headed in entity_tables:
        additions.entities += _read_descriptions(table, headed, additions)
        titled.append((table, _read_own_facts(table, headed, editor, additions)))
    _read_untitled(untitled, editor, additions)
    apply_additions(editor, additions)
    for table, headed in titled:  # the warnings come last, so that they are seen
        filled = {n for row in headed.rows for n, cell in enumerate(row.cells) if cell}
        if unused := sorted(filled - set(headed.columns.values())):
            titles = ", ".join(headed.header.cell(n) or f"number {n + 1}" for n in unused)
            message = f"{table.where()}: ignored the column(s) {titles}. {_KNOWN_TITLES}"
            editor.notes.append(Note(message, NoteKind.WARNING))


def _define_relations(table: Table, headed: Headed, editor: GraphEditor, additions: Additions) -> None:
    for item in _read_descriptions(table, headed, additions):
        with additions.errors_at(item.name):
            group = name_key(item.kind.value) if item.kind else None
            editor.define_relation(item.name.value, group, synonyms=item.synonyms, definition=item.definition)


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


def _entity_header(table: Table) -> Headed | None:
    """A title such as 'Category' alone on a row is a header only if no fuller one follows."""
    if headed := _first_header(table, _ENTITY_COLUMNS, "name"):
        return headed
    alone = table.find_header(_ENTITY_COLUMNS, ["name"])
    is_plain_list = alone and all(len(row.cells) <= len(alone.header.cells) for row in alone.rows)
    return alone if is_plain_list else None


def _read_facts(table: Table, headed: Headed, additions: Additions) -> None:
    for row in headed.rows:
        cells = {part: Cell(table, row, headed.columns[part]) for part in FACT_COLUMNS}
        head, relation, tail = texts = [cell.text for cell in cells.values()]
        if head and relation and tail:
            additions.facts += [(head, relation, name) for name in split_entities(tail)]
            _check_width(table, headed, row, additions)
        elif any(texts):
            part = next(part for part, cell in cells.items() if not cell.text)
            additions.errors.append(f"{cells[part]}: the {part} is missing. Fill it in on every row.")


def _read_own_facts(table: Table, headed: Headed, editor: GraphEditor, additions: Additions) -> Headed:
    """Read the facts in each entity's row. Returns the header, with their columns added."""
    titles = {n: title for n, title in enumerate(headed.header.cells) if n not in headed.columns.values()}
    relations = {n: title for n, title in titles.items() if editor.relations.bearers(title)}
    relations |= {headed.columns[part]: name for part, name in _OWN_FACT_COLUMNS.items() if part in headed.columns}
    for row in headed.rows:
        name = Cell(table, row, headed.columns["name"]).text
        for column, relation in relations.items():
            if not name or not (cell := Cell(table, row, column).text):
                continue
            for item in split_names(cell.value):
                with additions.errors_at(cell):
                    verb, tail = (relation, item) if relation else _relation_and_tail(item, editor)
                    additions.facts.append((name, Text(verb, cell.place), Text(tail, cell.place)))
    return headed._replace(columns=headed.columns | {f"relation {n}": n for n in relations})


def _relation_and_tail(fact: str, editor: GraphEditor) -> tuple[str, str]:
    """Split 'next to road' or 'color: white'."""
    words = fact.replace(":", " ").split()
    for length in range(len(words) - 1, 0, -1):
        if editor.relations.bearers(relation := " ".join(words[:length])):
            return relation, " ".join(words[length:])
    raise InputError(f"'{fact}' doesn't start with a relation. Write each fact as in 'have cranes; next to road'.")


def _read_descriptions(table: Table, headed: Headed, additions: Additions) -> list[Description]:
    descriptions = []
    for row in headed.rows:
        cells = {part: Cell(table, row, headed.columns.get(part)) for part in _ENTITY_COLUMNS}
        values = {part: text.value if (text := cell.text) else "" for part, cell in cells.items()}
        _check_width(table, headed, row, additions)
        if name := cells["name"].text:
            description = Description(
                name,
                kind=cells["kind"].text,
                label=values["label"] or None,
                synonyms=split_names(values["synonyms"]),
                definition=values["definition"] or None,
                broader=split_entities(cells["broader"].text),
                hidden_names=split_names(values["hidden"]),
            )
            descriptions.append(description)
        elif any(values.values()):
            additions.errors.append(f"{cells['name']}: the name is missing.")
    return descriptions


def _check_width(table: Table, headed: Headed, row: Row, additions: Additions) -> None:
    if table.sheet is None and headed.header.cells and len(row.cells) > len(headed.header.cells):
        place = table.where(row, len(headed.header.cells))
        additions.errors.append(f"{place}: more cells than the header has. Put quotes around text with a separator.")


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
