"""Saving, changing and deleting one category of a graph file."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from ...core.errors import ConflictError, InputError, UnknownNameError
from ...core.notes import Note, NoteKind
from ..categories import Category
from ..graph import Entity, Fact, KnowledgeGraph
from ..names import NameIndex, name_key
from ..sources import GraphSource
from ..vocabulary import Kind
from .additions import add_categories
from .editor import GraphEditor
from .saving import OpenGraph

_ALWAYS_REPLACED = {"synonyms", "definition", "facts"}


@dataclass(frozen=True)
class CategoryEdit:
    iri: str
    is_new: bool
    #: The other entities that it created, with near misses, and validation's new warnings.
    notes: list[Note]


def as_category(graph: KnowledgeGraph, name: str) -> Category:
    """What `save_category` replaces. `looks`, `broader`, `code` and `map_color` are set only if it has them."""
    entity = _scene(graph.entity_names, graph.entity(name).iri)
    facts = [graph.named(fact) for fact in _own_facts(graph, entity)]
    facts += [(entity.name, graph.quantity_names[quantity], str(value)) for quantity, value in entity.measurements]
    broader = next((graph.entities[iri].name for iri in entity.broader if iri in graph.entities), None)
    rarer = {"looks": entity.looks, "broader": broader, "code": entity.code, "map_color": entity.map_color}
    fields: dict[str, Any] = {"name": entity.label, "synonyms": entity.synonyms, "definition": entity.definition}
    fields |= {"facts": tuple(facts)} | {field: value for field, value in rarer.items() if value}
    return Category.model_construct(**fields)


def save_category(graph: OpenGraph | GraphSource, category: Category, *, replace: bool = False) -> CategoryEdit:
    """Add a category. With `replace`, an existing one's synonyms, definition and facts are replaced, and so is each
    other field that is set. Its translations and comments stay.
    """
    with _opened(graph).edit() as editor:
        if old := editor.entities.own(category.name):
            if not replace:
                raise ConflictError(f"The graph already has '{old.name}'. Replace it, or choose another name.")
            _clear(editor, _scene(editor.entities, old.iri), category, _ALWAYS_REPLACED | category.model_fields_set)
        elif re.search(r"^urn:|://|/(similar|suggestions|embedding)$", category.name):
            raise InputError(f"'{category.name}' would read as an address. Give the category a plain name.")
        iri = _add(editor, category)
    return CategoryEdit(iri, not old, _notes(editor, category))


def update_category(graph: OpenGraph | GraphSource, changes: Category) -> CategoryEdit:
    """Replace only the fields that are set in `changes`, in a category that exists."""
    with _opened(graph).edit() as editor:
        _clear(editor, _scene(editor.entities, changes.name), changes, changes.model_fields_set)
        iri = _add(editor, changes)
    return CategoryEdit(iri, False, _notes(editor, changes))


def delete_category(graph: OpenGraph | GraphSource, name: str) -> None:
    with _opened(graph).edit() as editor:
        _scene(editor.entities, name)
        editor.remove(name)


def _opened(graph: OpenGraph | GraphSource) -> OpenGraph:
    return graph if isinstance(graph, OpenGraph) else OpenGraph(graph)


def _scene(entities: NameIndex[Entity], name: str) -> Entity:
    entity = entities.get(name)
    if not entities.own(name):
        raise UnknownNameError(f"'{name}' is only a synonym of '{entity.name}'. Give that name, if it is meant.")
    if entity.kind != Kind.SCENE:
        raise ConflictError(f"'{entity.name}' is an {entity.kind}, not a scene category.")
    return entity


def _own_facts(graph: KnowledgeGraph, entity: Entity) -> list[Fact]:
    """'beach near harbor' describes the beach, so it is not the harbor's to replace."""
    return [f for f in graph.facts_about(entity) if f.head == entity.iri or graph.entities[f.head].kind != Kind.SCENE]


def _add(editor: GraphEditor, category: Category) -> str:
    """Add the category's words and facts to what the graph has. Returns its IRI."""
    entity = editor.define(category.name, Kind.SCENE)
    names = set(map(name_key, (entity.name, entity.label, *entity.synonyms, *category.synonyms)))
    ends = {name_key(end) for head, _, tail in category.facts for end in (head, tail)}
    if ends and names.isdisjoint(ends):
        raise InputError(f"No fact is about '{category.name}'. Name it as the head or the tail of one.")
    add_categories(editor, [category])
    return entity.iri


def _notes(editor: GraphEditor, category: Category) -> list[Note]:
    """The caller knows that the category itself was created, so that note is left out."""
    notes = [note for note in editor.notes if note.subject != category.name]
    return notes + [Note(problem.message, NoteKind.WARNING) for problem in editor.warnings]


def _clear(editor: GraphEditor, old: Entity, new: Category, fields: Collection[str]) -> None:
    """Remove what `new` lacks in these fields. Statements that it repeats are untouched, and keep their comments."""
    if "facts" in fields:
        _clear_facts(editor, old, new)
        _clear_measurements(editor, old, new)
    if "synonyms" in fields:
        editor.define(old.iri, remove_synonyms=_lacking(old.synonyms, new.synonyms))
    if "looks" in fields:
        editor.define(old.iri, remove_looks=_lacking([look for look in old.looks if look not in new.looks], ()))
    if "definition" in fields:
        editor.define(old.iri, definition=new.definition or "")
    cleared: dict[str, Any] = {f: "" for f in ("broader", "code", "map_color") if f in fields and not getattr(new, f)}
    editor.define(old.iri, **cleared)


def _lacking(old: Iterable[str], new: Iterable[str]) -> Iterable[str]:
    kept = set(map(name_key, new))
    return {name_key(name): name for name in old if name_key(name) not in kept}.values()


def _clear_measurements(editor: GraphEditor, old: Entity, new: Category) -> None:
    names = set(map(name_key, (old.iri, old.name, old.label, *old.synonyms, *new.synonyms)))
    restated = {editor.quantity(relation) for head, relation, _ in new.facts if name_key(head) in names}
    for quantity, value in old.measurements:
        if quantity not in restated:
            editor.remove(old.iri, f"rskg:{quantity}")
            editor.notes.append(Note(f"Removed the fact '{old.name} {quantity} {value}'.", NoteKind.EDIT))


def _clear_facts(editor: GraphEditor, old: Entity, new: Category) -> None:
    kept_facts = set()
    for head, relation, tail in new.facts:
        terms = editor.entities.find(head), editor.relations.find(relation), editor.entities.find(tail)
        kept_facts.add(tuple(term.iri for term in terms if term))
    graph = editor.before.graph
    for fact in _own_facts(graph, old):
        if fact not in kept_facts:
            editor.remove(*fact)
            editor.notes.append(Note(f"Removed the fact '{' '.join(graph.named(fact))}'.", NoteKind.EDIT))
