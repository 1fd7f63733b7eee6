"""Adding the classes of a legend or a vocabulary to a graph that has its own words and hierarchy for some of them."""

from dataclasses import replace

from ...core.errors import InputError, first_few
from ...core.notes import Note, NoteKind
from ..editing.additions import Description, Text
from ..editing.editor import GraphEditor
from ..graph import Entity
from ..names import name_key
from ..reader import default_graph
from ..vocabulary import Kind


def has_default_definition(entity: Entity | None) -> bool:
    """Such a definition says what a thing looks like from above, which a vocabulary's seldom does."""
    usual = entity and default_graph().entities.get(entity.iri)
    return bool(entity and usual and usual.definition and entity.definition == usual.definition)


def fit_classes(editor: GraphEditor, classes: list[Description], may_have_cycles: bool = False) -> list[Description]:
    """The classes as they can join the graph. Each still inherits what the graph knew of its name, and no synonym
    takes a name that is in use. Unless `may_have_cycles`, a cycle among the classes alone is left for validation."""
    hierarchy = _Hierarchy(editor, classes)
    owners = {name_key(item.name.value): name_key(item.name.value) for item in classes}
    clashes: list[str] = []
    loops: list[str] = []

    def free(names: list[str], key: str) -> list[str]:
        """The names that mean nothing else."""
        kept = []
        for name in names:
            bearers = editor.entities.bearers(name)
            if hierarchy.node(key) in bearers or (not bearers and owners.setdefault(name_key(name), key) == key):
                kept.append(name)
            else:
                clashes.append(f"'{name}'")
        return kept

    fitted = []
    for item in classes:
        node = hierarchy.node(item.name.value)
        inherited = [Text(iri, item.name.place) for iri in hierarchy.inherited(item)]
        parents = []
        for parent in (*item.broader, *inherited):
            above = hierarchy.node(parent.value)
            is_checked = may_have_cycles or above in editor.before.graph.entities
            if above == node or (is_checked and hierarchy.leads(above, node)):
                loops += [f"'{item.name.value}' under '{parent.value}'"] if above != node else []
            else:
                hierarchy.above.setdefault(node, set()).add(above)
                parents.append(parent)
        key = name_key(item.name.value)
        names = {"synonyms": free(list(item.synonyms), key), "hidden_names": free(list(item.hidden_names), key)}
        fitted.append(replace(item, broader=parents, **names))
    if clashes:
        editor.notes.append(Note(f"Left out synonyms that mean something else: {first_few(clashes)}.", NoteKind.EDIT))
    if loops:
        editor.notes.append(Note(f"Left out links that would make a cycle: {first_few(loops)}.", NoteKind.WARNING))
    return fitted


class _Hierarchy:
    """The broader links as they will be. A class that the graph lacks is known by its name's key."""

    def __init__(self, editor: GraphEditor, classes: list[Description]) -> None:
        self._editor = editor
        self._keys = {name_key(item.name.value) for item in classes}
        self.above = {iri: set(entity.broader) for iri, entity in editor.before.graph.entities.items()}
        for item in classes:
            if item.broader:
                self.above[self.node(item.name.value)] = set(self.inherited(item))

    def node(self, name: str) -> str:
        names = self._editor.entities
        entity = names.own(name) if name_key(name) in self._keys else names.find(name)
        return entity.iri if entity else name_key(name)

    def inherited(self, item: Description) -> list[str]:
        """The parents that the default graph gives it, or the entity that has its name as a synonym."""
        if entity := self._editor.entities.own(item.name.value):
            usual = default_graph().entities.get(entity.iri)
            stated = self._editor.before.graph.entities.get(entity.iri, entity).broader
            bearers = self._editor.entities.bearers(item.name.value)
            return [iri for iri in stated if item.broader and (iri in bearers or (usual and iri in usual.broader))]
        try:
            entity = self._editor.entities.find(item.name.value)
        except InputError:  # it could mean several
            return []
        return [entity.iri] if entity and entity.kind != Kind.ATTRIBUTE else []

    def leads(self, start: str, end: str) -> bool:
        seen = {start}
        for node in (queue := [start]):
            new = self.above.get(node, set()) - seen
            seen |= new
            queue += new
        return end in seen
