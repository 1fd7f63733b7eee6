"""Adding the classes of a legend or a vocabulary to a graph that has its own words and hierarchy for some of them."""

from collections.abc import Sequence
from dataclasses import replace

from ...core.errors import InputError, first_few
from ...core.notes import Note, NoteKind
from ..editing.additions import Description, Text
from ..editing.editor import GraphEditor
from ..names import name_key
from ..reader import default_graph
from ..vocabulary import Kind


def fit_classes(editor: GraphEditor, classes: list[Description], is_vocabulary: bool = False) -> list[Description]:
    """The classes as they can join the graph. Each still inherits what the graph knew of its name, and no synonym
    takes a name that is in use. A cycle among a legend's own classes is left for validation to refuse."""
    hierarchy = _Hierarchy(editor, classes, is_vocabulary)
    owners = {name_key(item.name.value): name_key(item.name.value) for item in classes}
    clashes: list[str] = []
    loops: list[str] = []

    def free(names: Sequence[str], key: str) -> list[str]:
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
            is_checked = is_vocabulary or above in editor.before.graph.entities
            if above == node or (is_checked and hierarchy.leads(above, node)):
                loops += [f"'{item.name.value}' under '{parent.value}'"] if above != node else []
            else:
                hierarchy.above.setdefault(node, set()).add(above)
                parents.append(parent)
        key = name_key(item.name.value)
        synonyms, hidden_names = free(item.synonyms, key), free(item.hidden_names, key)
        fitted.append(replace(item, broader=parents, synonyms=synonyms, hidden_names=hidden_names))
    if clashes:
        editor.notes.append(Note(f"Left out synonyms that mean something else: {first_few(clashes)}.", NoteKind.EDIT))
    if loops:
        editor.notes.append(Note(f"Left out links that would make a cycle: {first_few(loops)}.", NoteKind.WARNING))
    return fitted


class _Hierarchy:
    """The broader links as they will be. A class that the graph lacks is known by its name's key."""

    def __init__(self, editor: GraphEditor, classes: list[Description], is_vocabulary: bool) -> None:
        self._editor = editor
        self._keys = {name_key(item.name.value) for item in classes}
        self._is_vocabulary = is_vocabulary
        self._nodes = {self.node(item.name.value) for item in classes}
        self.above = {iri: set(entity.broader) for iri, entity in editor.before.graph.entities.items()}
        for item in classes:
            if item.broader:
                self.above[self.node(item.name.value)] = set(self.inherited(item))

    def node(self, name: str) -> str:
        names = self._editor.entities
        entity = names.own(name) if name_key(name) in self._keys else names.find(name)
        return entity.iri if entity else name_key(name)

    def inherited(self, item: Description) -> list[str]:
        """The parents that it keeps. A new class gets the entity that has its name as a synonym."""
        if entity := self._editor.entities.own(item.name.value):
            stated = self._editor.before.graph.entities.get(entity.iri, entity).broader
            return [iri for iri in stated if item.broader and self._is_kept(entity.iri, iri, item.name.value)]
        try:
            entity = self._editor.entities.find(item.name.value)
        except InputError:  # it could mean several
            return []
        return [entity.iri] if entity and entity.kind != Kind.ATTRIBUTE else []

    def _is_kept(self, child: str, parent: str, name: str) -> bool:
        """A link that an earlier version of the same file may have made is replaced."""
        return (
            {child, parent} <= default_graph().entities.keys()
            or parent in self._editor.entities.bearers(name)
            or (self._is_vocabulary and parent not in self._nodes)
        )

    def leads(self, start: str, end: str) -> bool:
        seen = {start}
        for node in (queue := [start]):
            new = self.above.get(node, set()) - seen
            seen |= new
            queue += new
        return end in seen
