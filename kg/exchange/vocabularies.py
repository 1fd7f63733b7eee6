"""Making categories of a vocabulary's concepts. Each category points to its concept with `skos:exactMatch`."""

import pyoxigraph as ox

from ...core.errors import first_few
from ...core.notes import Note, NoteKind
from .. import vocabulary as v
from ..editing.additions import Additions, Description, Text, apply_additions
from ..editing.editor import GraphEditor
from ..graph import Entity
from .class_merging import fit_classes
from .concepts import Concept, Vocabulary

_EXACT_MATCH = ox.NamedNode(v.SKOS + "exactMatch")


def import_vocabulary(editor: GraphEditor, vocabulary: Vocabulary, origin: str) -> None:
    names = _category_names(editor, vocabulary.concepts)
    additions = Additions()
    kept = []
    for concept in vocabulary.concepts:
        place = f"{origin}, <{concept.iri}>"
        name = Text(names[concept.iri], place)
        keeps_definition = _has_own_definition(editor, name.value, concept)
        if keeps_definition and concept.definition:
            kept.append(f"'{name.value}'")
        description = Description(
            name,
            synonyms=concept.synonyms,
            definition=None if keeps_definition else concept.definition,
            broader=[Text(names[parent], place) for parent in concept.parents],
            hidden_names=concept.hidden_names,
            looks=concept.looks,
            code=concept.code,
            map_color=concept.map_color,
        )
        additions.entities.append(description)
        additions.facts += [(name, Text(key, place), Text(text, place)) for key, text in concept.measurements.items()]
    first_note = len(editor.notes)
    additions.entities = fit_classes(editor, additions.entities, is_vocabulary=True)
    apply_additions(editor, additions)
    for concept in vocabulary.concepts:
        if (iri := editor.entities.get(names[concept.iri]).iri) != concept.iri:
            editor.document.add(ox.Triple(ox.NamedNode(iri), _EXACT_MATCH, ox.NamedNode(concept.iri)))
    _summarise(editor, first_note, vocabulary, kept)


def _has_own_definition(editor: GraphEditor, name: str, concept: Concept) -> bool:
    """The graph's says what a thing looks like from above, which a vocabulary's seldom does. So only one that came
    from an earlier version of the vocabulary is replaced."""
    entity = editor.entities.own(name)
    if not entity or entity.definition in (None, concept.definition):
        return False
    stated = editor.before.index.get(ox.NamedNode(concept.iri), {}).values()
    earlier = (value.value for values in stated for value in values if isinstance(value, ox.Literal))
    return entity.definition not in (" ".join(text.split()) for text in earlier)


def _category_names(editor: GraphEditor, concepts: list[Concept]) -> dict[str, str]:
    """By the concept's IRI. A category from an earlier import is found again after it was renamed."""
    matched: dict[str, Entity] = {}
    for triple in editor.before.triples:
        is_match = triple.predicate == _EXACT_MATCH
        if is_match and (entity := editor.entities.own(getattr(triple.subject, "value", ""))):
            matched[getattr(triple.object, "value", "")] = entity
    names = {}
    taken = {matched[concept.iri].iri for concept in concepts if concept.iri in matched}
    for concept in concepts:
        if entity := editor.entities.own(concept.iri) or matched.get(concept.iri):
            names[concept.iri] = entity.name
        elif (entity := editor.entities.own(concept.name)) and (entity.kind == v.Kind.ATTRIBUTE or entity.iri in taken):
            names[concept.iri] = f"{concept.name} ({concept.code or 'category'})"
        else:
            names[concept.iri] = concept.name
    return names


def _summarise(editor: GraphEditor, first_note: int, vocabulary: Vocabulary, kept: list[str]) -> None:
    """One note in place of one for each category, since a vocabulary may have thousands and has no misspellings."""
    notes = editor.notes[first_note:]
    created = [f"'{note.subject}'" for note in notes if note.startswith("Created ")]
    texts = []
    if created:
        texts.append(f"Made categories of {len(created):,} concept(s): {first_few(created)}.")
    if kept:
        texts.append(f"Kept the graph's own definition of {first_few(kept)}.")
    if vocabulary.deprecated:
        texts.append(f"Made no category of {vocabulary.deprecated:,} deprecated term(s).")
    if vocabulary.unnamed:
        texts.append(f"Made no category of {vocabulary.unnamed:,} term(s) that have no label.")
    others = [note for note in notes if not note.startswith("Created ")]
    editor.notes[first_note:] = [*(Note(text, NoteKind.EDIT) for text in texts), *others]
