"""Reading tables of facts, entities and relations into a graph."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path

from ...core.errors import InputError
from ...core.tables import FACT_COLUMNS, Headed, Row, Table, read_tables, title_key
from ..editing.additions import Additions, Description, Text, add_entities_and_facts, add_relations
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
#: The relation that each stands for. In the second, every item names its own.
_OWN_FACT_COLUMNS = {"features": "have", "facts": ""}
_RELATION_COLUMNS = _WORD_COLUMNS | {"name": ("relation", "name"), "kind": ("group",)}
_TITLES = {t for columns in (FACT_COLUMNS, _ENTITY_COLUMNS, _RELATION_COLUMNS) for ts in columns.values() for t in ts}
_KNOWN_TITLES = (
    "Facts have head, relation and tail. A row a category may have name, kind, synonyms, definition, broader, "
    "features, facts, and the name of any relation."
)


def import_tables(editor: GraphEditor, path: Path) -> None:
    additions, untitled, described, titled = Additions(), [], [], []
    for table in read_tables(path, _TITLES):
        topic = title_key(table.sheet or "")
        if headed := table.find_header(FACT_COLUMNS, FACT_COLUMNS):
            _read_facts(table, headed, additions)
            if (
                (other := _entity_header(table))
                and other.header.number < headed.header.number
                and len(other.columns) > 1
            ):
                additions.errors.append(
                    f"{table.where(headed.header)}: a second table. Give each its own sheet or file."
                )
        elif headed := table.find_header(_RELATION_COLUMNS, ["name", "kind"]):
            additions.relations += _read_descriptions(table, headed, additions)
        elif partial := table.find_header(FACT_COLUMNS, ["relation", "head"]) or table.find_header(
            FACT_COLUMNS, ["relation", "tail"]
        ):
            additions.errors.append(
                f"{table.where(partial.header)}: facts need columns titled head, relation and tail."
            )
        elif entities := _entity_header(table):
            described.append((table, entities))
        elif topic.startswith(("entit", "relation")) and (names := _listed_names(table)):
            (additions.entities if topic.startswith("entit") else additions.relations).extend(names)
        else:
            untitled.append(table)
        if headed:
            titled.append((table, headed))
    add_relations(editor, additions)
    for table, headed in described:  # only now, as their columns may be named after new relations
        additions.entities += _read_descriptions(table, headed, additions)
        titled.append((table, _read_own_facts(table, headed, editor, additions)))
    # A workbook may well have a sheet of notes beside its data.
    notes = [table for table in untitled if len(_text_columns(table)) < 3 and not _untitled_facts(table, editor)]
    has_data = additions.facts or additions.entities or len(notes) < len(untitled)
    for table in untitled:
        if headed := _untitled_facts(table, editor):
            _read_facts(table, headed, additions)
        elif has_data and table in notes:
            editor.notes.append(f"{table.where()}: skipped, as it holds neither facts nor entities.")
        else:
            additions.errors.append(
                f"{table.where(table.rows[0])}: this is neither a header nor a fact with a known relation. Title the "
                "columns head, relation and tail for facts, or name, synonyms, definition and features for categories."
            )
    add_entities_and_facts(editor, additions)
    for table, headed in titled:  # last, where it is seen
        filled = {n for row in headed.rows for n, cell in enumerate(row.cells) if cell}
        if unused := sorted(filled - set(headed.columns.values())):
            titles = ", ".join(headed.header.cell(n) or f"number {n + 1}" for n in unused)
            editor.notes.append(f"Warning: {table.where()}: ignored the column(s) {titles}. {_KNOWN_TITLES}")


def _entity_header(table: Table) -> Headed | None:
    """A title such as 'Category' alone on a row is a header only if no fuller one follows."""
    for other in _ENTITY_COLUMNS:
        if other != "name" and (headed := table.find_header(_ENTITY_COLUMNS, ["name", other])):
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
    """The facts that a row gives of its own entity. Returns the table, with the columns that they were in."""
    titles = {n: title for n, title in enumerate(headed.header.cells) if n not in headed.columns.values()}
    relations = {n: title for n, title in titles.items() if editor.relations.bearers(title)}
    relations |= {
        n: relation for part, relation in _OWN_FACT_COLUMNS.items() if (n := headed.columns.get(part)) is not None
    }
    for row in headed.rows:
        name = Cell(table, row, headed.columns["name"]).text
        for column, relation in relations.items():
            if not name or not (cell := Cell(table, row, column).text):
                continue
            for item in split_names(cell.value):
                with additions.blaming(cell):
                    verb, tail = (relation, item) if relation else _relation_and_tail(item, name.value, editor)
                    additions.facts.append((name, Text(verb, cell.place), Text(tail, cell.place)))
    return headed._replace(columns=headed.columns | {f"relation {n}": n for n in relations})


def _relation_and_tail(fact: str, name: str, editor: GraphEditor) -> tuple[str, str]:
    """From 'next to road', 'color: white', or either after the row's own name."""
    words, own = fact.replace(":", " ").split(), name.split()
    if name_key(" ".join(words[: len(own)])) == name_key(name):
        words = words[len(own) :]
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
            synonyms, definition = split_names(values["synonyms"]), values["definition"] or None
            descriptions.append(
                Description(
                    name,
                    cells["kind"].text,
                    values["label"] or None,
                    synonyms,
                    definition,
                    split_entities(cells["broader"].text),
                    split_names(values["hidden"]),
                )
            )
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


def _listed_names(table: Table) -> list[Description]:
    """The names of a sheet with no header, row numbers and one column of words, as in the RSKG authors' workbook."""
    columns = _text_columns(table)
    numbered = [row for row in table.rows if any(map(str.isdigit, row.cells))]
    texts = [Cell(table, row, columns[0]).text for row in numbered] if len(columns) == 1 else []
    return [Description(text, is_bare=True) for text in texts if text]


def _untitled_facts(table: Table, editor: GraphEditor) -> Headed | None:
    """With no header, the relation's column is known by its content, and the head comes before the tail."""
    columns = _text_columns(table)
    known = {
        column: sum(bool(editor.relations.bearers(r.cell(column))) for r in table.rows[:200]) for column in columns
    }
    if len(columns) != 3 or not any(known.values()):
        return None
    relation = max(columns, key=known.__getitem__)
    head, tail = (column for column in columns if column != relation)
    start = next((n for n, row in enumerate(table.rows) if sum(map(bool, row.cells)) > 1), 0)
    return Headed(Row(0, []), {"head": head, "relation": relation, "tail": tail}, table.rows[start:])
