"""Joining two entities or two relations. The time that it takes depends only on the one that goes."""

from dataclasses import replace
from typing import Any

import pyoxigraph as ox

from ...core import limits
from .. import vocabulary as v
from ..graph import Entity, Relation
from ..names import Term, as_words, name_key
from ..turtle.document import Document
from .statements import LABELS, Statements


def merge_statements(document: Document, gone: Term, kept: Term) -> None:
    """Turn the statements about `gone` into those that `kept` is to have. `redirect` then moves them."""
    node = ox.NamedNode(gone.iri)
    ends = {node, ox.NamedNode(kept.iri)}
    document.rewrite_mentions(lambda triple: None if {triple.subject, triple.object} == ends else triple, node)
    own = Statements(document, gone)
    document.remove(triple for triple in own.stated(v.TYPE) if triple.object.value in v.KIND_CLASSES.values())
    document.remove(own.stated(v.SUB_PROPERTY, *_single_values(kept)))
    demoted = dict.fromkeys(LABELS, v.SYNONYM)
    if kept.definition:
        demoted[v.DEFINITION] = v.NOTE
    document.rewrite(
        lambda t: ox.Triple(t.subject, ox.NamedNode(demoted.get(t.predicate.value, t.predicate.value)), t.object), node
    )
    target = Statements(document, kept)
    target.add(v.SYNONYM, ox.Literal(gone.label))
    for name in _hidden_name(gone):
        target.add(v.HIDDEN_NAME, ox.Literal(name))


def merged_term(gone: Term, kept: Term) -> Term:
    """What `kept` is after the merge."""
    fields: dict[str, Any] = {
        "synonyms": (*kept.synonyms, gone.label, *gone.synonyms),
        "hidden_names": (*kept.hidden_names, *gone.hidden_names, *_hidden_name(gone)),
        "definition": kept.definition or gone.definition,
    }
    if isinstance(gone, Relation) and isinstance(kept, Relation):
        fields["classes"] = kept.classes | gone.classes
    elif isinstance(gone, Entity) and isinstance(kept, Entity):
        fields["broader"] = tuple(sorted({*kept.broader, *gone.broader} - {kept.iri, gone.iri}))
        fields["looks"] = tuple(dict.fromkeys([*kept.looks, *gone.looks]))
        fields["code"] = kept.code or gone.code
        fields["map_color"] = kept.map_color or gone.map_color
        fields["measurements"] = tuple(sorted(dict([*gone.measurements, *kept.measurements]).items()))
        if gone.looks:
            limits.check_limit(len(fields["looks"]), limits.LOOKS_PER_CATEGORY, "looks in the two together")
    return replace(kept, **fields)


def redirect(document: Document, old: str, new: str) -> list[ox.Triple]:
    """Put one IRI in the place of another, everywhere. Returns the triples that had the old one."""

    def moved(node: Any) -> Any:
        if isinstance(node, ox.Triple):
            return ox.Triple(*map(moved, node))
        return ox.NamedNode(new) if isinstance(node, ox.NamedNode) and node.value == old else node

    mentions = document.mentioning(ox.NamedNode(old))
    document.rewrite_mentions(moved, ox.NamedNode(old))
    return mentions


def _single_values(term: Term) -> list[str]:
    """The properties for which it has a value, and can't have a second."""
    if not isinstance(term, Entity):
        return []
    stated = [predicate for predicate, value in ((v.CODE, term.code), (v.MAP_COLOR, term.map_color)) if value]
    return stated + [v.ONTOLOGY + quantity for quantity, _ in term.measurements]


def _hidden_name(term: Term) -> list[str]:
    return [as_words(term.name)] if name_key(term.name) != name_key(term.label) else []
