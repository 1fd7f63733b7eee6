"""Reading a table that has a row for each entity, or for each class of a legend, into a graph."""

from dataclasses import replace

from ...core.errors import InputError
from ...core.tables import Headed, Table
from ..editing.additions import Additions, Description, Text
from ..editing.editor import GraphEditor
from ..measurements import QUANTITIES
from ..names import name_key
from .cells import Cell, split_names
from .class_columns import has_legend_columns
from .class_merging import fit_classes
from .class_rows import ClassRow, ClassTable

#: The relation that each column stands for. Each item in `facts` names its own relation.
_OWN_FACT_COLUMNS = {"features": "have", "facts": ""}
#: A relation of the graph that has such a column's title takes the column.
_YIELDING = ("looks", "kind_of", "depth", "deprecated", *QUANTITIES)


def read_entities(table: Table, headed: Headed, editor: GraphEditor, additions: Additions, is_bundled: bool) -> Headed:
    """Returns the header, with every column that was read."""
    related = {n: title for n, title in enumerate(headed.header.cells) if editor.relations.bearers(title)}
    columns = {part: n for part, n in headed.columns.items() if part not in _YIELDING or n not in related}
    relations = {n: title for n, title in related.items() if n not in columns.values()}
    relations |= {columns[part]: name for part, name in _OWN_FACT_COLUMNS.items() if part in columns}
    headed = headed._replace(columns=columns | {f"relation {n}": n for n in relations})
    is_legend = has_legend_columns(headed)
    read = ClassTable(table, headed, additions.errors, is_legend)
    _check_codes(read.rows, additions, is_legend)
    names = {name_key(row.name) for row in read.rows}
    descriptions = []
    for row in read.rows:
        description = _description(row)
        if (kind_of := row.text("kind_of")) and name_key(kind_of) != name_key(row.name):
            # A bundled legend names categories of the default graph, which the user's own may lack.
            with additions.errors_at(parent := Text(kind_of, row.cell("kind_of"))):
                if name_key(kind_of) in names or (editor.entities.find if is_bundled else editor.entities.get)(kind_of):
                    description = replace(description, broader=[*description.broader, parent])
        entity = editor.entities.own(row.name) if is_bundled else None
        if entity and description.definition and entity.definition not in (None, description.definition):
            description = replace(description, definition=None, looks=[description.definition, *description.looks])
        descriptions.append(description)
        _read_own_facts(row, description.name, relations, editor, additions)
    additions.entities += fit_classes(editor, descriptions) if is_legend else descriptions
    editor.notes += read.notes
    return headed


def _description(row: ClassRow) -> Description:
    kind = row.text("kind")
    return Description(
        Text(row.name, row.cell("name")),
        kind=Text(kind, row.cell("kind")) if kind and kind.lower() != "class" else None,
        label=row.text("label"),
        synonyms=row.names("synonyms"),
        definition=row.text("definition"),
        broader=[Text(parent, row.cell("parent")) for parent in row.parents],
        hidden_names=row.names("hidden"),
        looks=row.looks,
        code=row.code,
        map_color=row.map_color,
    )


def _check_codes(rows: list[ClassRow], additions: Additions, is_legend: bool) -> None:
    by_name: dict[str, ClassRow] = {}
    by_code: dict[str | None, ClassRow] = {}
    for row in (row for row in rows if row.code):
        if (first := by_name.setdefault(name_key(row.name), row)).code != row.code:
            additions.errors.append(f"{row.cell('code')}: '{row.name}' has the code {first.code} further up. Keep one.")
        elif is_legend and name_key((first := by_code.setdefault(row.code, row)).name) != name_key(row.name):
            additions.errors.append(f"{row.cell('code')}: '{first.name}' has the code {row.code} too. Change one.")


def _read_own_facts(
    row: ClassRow, name: Text, relations: dict[int, str], editor: GraphEditor, additions: Additions
) -> None:
    for quantity, value in row.measurements.items():
        additions.facts.append((name, Text(quantity, row.cell(quantity)), Text(str(value), row.cell(quantity))))
    for column, relation in relations.items():
        cell: Cell = row.cell(f"relation {column}")
        for item in split_names(row.text(f"relation {column}") or ""):
            with additions.errors_at(Text(item, cell)):
                verb, tail = (relation, item) if relation else _relation_and_tail(item, editor)
                additions.facts.append((name, Text(verb, cell), Text(tail, cell)))


def _relation_and_tail(fact: str, editor: GraphEditor) -> tuple[str, str]:
    """Split 'next to road', 'color: white' or 'size 40 m'."""
    words = fact.replace(":", " ").split()
    for length in range(len(words) - 1, 0, -1):
        if editor.relations.bearers(relation := " ".join(words[:length])) or editor.quantity(relation):
            return relation, " ".join(words[length:])
    raise InputError(f"'{fact}' doesn't start with a relation. Write each fact as in 'have cranes; next to road'.")
