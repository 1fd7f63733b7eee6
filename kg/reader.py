"""From RDF triples to entities, relations and facts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any

import pyoxigraph as ox

from ..core.errors import InputError
from . import vocabulary as v
from .colours import parse_colour
from .graph import Entity, Fact, KnowledgeGraph, Relation
from .measurements import PROPERTIES, parse_range
from .names import as_words, local_name
from .sources import GraphSource, locate, parse_turtle


def load_graph(graph: KnowledgeGraph | GraphSource = None) -> KnowledgeGraph:
    """Read a graph. One that is already loaded is returned as it is.

    Args:
        graph: A Turtle file, `default` or `published`. Without one: `$RSKG_GRAPH`, else `default`.

    Example:
        >>> harbor = load_graph("my.ttl").entity("harbor")
    """
    if isinstance(graph, KnowledgeGraph):
        return graph
    parsed = parse_graph(graph)
    name = parsed.graph.source
    if not parsed.graph.entities and not parsed.graph.relations:
        raise InputError(f"{name} has no rskg entities. Start a graph with 'rskg kg init'.")
    # Leaving these out would silently give results for a graph other than the one the user wrote.
    if parsed.broken_facts:
        raise InputError(f"{name}: {parsed.why_broken(parsed.broken_facts[0])} 'rskg kg validate' lists every problem.")
    for node, reason in parsed.bad_values:
        raise InputError(f"{name}: '{node_name(node)}': {reason} 'rskg kg validate' lists every problem.")
    return parsed.graph


def parse_graph(graph: GraphSource) -> ParsedGraph:
    files = locate(graph)
    return ParsedGraph(parse_turtle(files.turtle(), files.name), files.name)


@cache
def default_graph() -> KnowledgeGraph:
    return load_graph("default")


class ParsedGraph:
    """RDF triples, the graph that they state, and the facts in them that use undefined names."""

    def __init__(self, triples: Sequence[ox.Triple], source: str = "") -> None:
        self.triples = triples
        #: Subject to predicate IRI to objects.
        self.index: dict[Any, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for triple in triples:
            self.index[triple.subject][triple.predicate.value].append(triple.object)
        self.index = dict(self.index)
        self._ancestors: dict[tuple[Any, str], tuple[str, ...]] = {}

        #: The entities whose colour or measurement can't be read, each with the reason.
        self.bad_values: list[tuple[ox.NamedNode, str]] = []
        entities = {}
        relations = {}
        for node in self.index:
            if isinstance(node, ox.NamedNode):
                classes = self.classes(node)
                if kind := next((kind for kind, iri in v.KIND_CLASSES.items() if iri in classes), None):
                    broader = sorted({o.value for o in self.objects(node, v.BROADER) if isinstance(o, ox.NamedNode)})
                    entities[node] = Entity(kind=kind, broader=tuple(broader), **self.words(node), **self.values(node))
                elif v.RELATION_CLASS in classes:
                    groups = self.ancestors(node, v.SUB_PROPERTY)
                    classes.update(*(self.classes(ox.NamedNode(group)) for group in groups))
                    relations[node.value] = Relation(groups=groups, classes=frozenset(classes), **self.words(node))

        facts = []
        self.broken_facts: list[ox.Triple] = []
        for head, properties in self.index.items():
            for relation, tails in properties.items():
                if relation in relations or relation.startswith(v.RELATION):
                    for tail in tails:
                        if relation in relations and head in entities and tail in entities:
                            facts.append(Fact(entities[head].iri, relation, entities[tail].iri))
                        else:
                            self.broken_facts.append(ox.Triple(head, ox.NamedNode(relation), tail))
        self.graph = KnowledgeGraph(entities.values(), relations.values(), facts, source)

    @cached_property
    def mentions(self) -> dict[Any, list[ox.Triple]]:
        """For each node, the triples that have it as subject or object."""
        found = defaultdict(list)
        for triple in self.triples:
            for node in {triple.subject, triple.object}:
                found[node].append(triple)
        return found

    def objects(self, node: Any, predicate: str) -> list[Any]:
        return self.index.get(node, {}).get(predicate, [])

    def classes(self, node: Any) -> set[str]:
        direct = [cls for cls in self.objects(node, v.TYPE) if isinstance(cls, ox.NamedNode)]
        return {iri for cls in direct for iri in (cls.value, *self.ancestors(cls, v.SUB_CLASS))}

    def ancestors(self, node: Any, predicate: str) -> tuple[str, ...]:
        """The IRIs reached by following the predicate, nearest first."""
        if (node, predicate) not in self._ancestors:
            reached = [node]
            for current in reached:
                parents = {p for p in self.objects(current, predicate) if isinstance(p, ox.NamedNode)}
                reached += sorted(parents.difference(reached), key=str)
            self._ancestors[node, predicate] = tuple(parent.value for parent in reached[1:])
        return self._ancestors[node, predicate]

    def why_broken(self, fact: ox.Triple) -> str:
        head, relation, tail = map(node_name, fact)
        stated = f"the fact '{head} {relation} {tail}'"
        if fact.predicate.value not in self.graph.relations:
            hint = self.graph.relation_names.did_you_mean(relation)
            return f"{stated} uses the relation '{relation}', which is not defined.{hint}"
        is_head_known = isinstance(fact.subject, ox.NamedNode) and fact.subject.value in self.graph.entities
        unknown = tail if is_head_known else head
        hint = self.graph.entity_names.did_you_mean(unknown)
        return f"{stated} names '{unknown}', which is not defined as an entity.{hint}"

    def words(self, node: ox.NamedNode) -> dict[str, Any]:
        labels, foreign_labels = self._texts(node, v.PREFERRED_LABEL, v.LABEL)
        synonyms, foreign_synonyms = self._texts(node, v.SYNONYM)
        hidden, foreign_hidden = self._texts(node, v.HIDDEN_NAME)
        definitions, foreign_definitions = self._texts(node, v.DEFINITION)
        return {
            "iri": node.value,
            "label": labels[0] if labels else as_words(local_name(node.value)),
            "synonyms": tuple(dict.fromkeys(labels[1:] + synonyms)),
            "hidden_names": tuple(hidden + foreign_labels + foreign_synonyms + foreign_hidden),
            "definition": "; ".join(definitions or foreign_definitions[:1]) or None,
        }

    def values(self, node: ox.NamedNode) -> dict[str, Any]:
        """Its looks, code, map colour and measurements."""
        stated = self.index[node]
        values: dict[str, Any] = {}
        if v.LOOK in stated:
            values["looks"] = tuple(text for texts in self._texts(node, v.LOOK) for text in texts)
        if v.CODE in stated:
            values["code"] = next(iter(self._texts(node, v.CODE)[0]), None)
        if v.MAP_COLOR in stated:
            values["map_color"] = self._only_value(node, v.MAP_COLOR, parse_colour)
        if properties := sorted(PROPERTIES.keys() & stated.keys()):
            ranges = {PROPERTIES[p]: self._only_value(node, p, partial(parse_range, PROPERTIES[p])) for p in properties}
            values["measurements"] = tuple((name, value) for name, value in ranges.items() if value)
        return values

    def _only_value(self, node: ox.NamedNode, predicate: str, parse: Callable[[str], Any]) -> Any:
        try:
            values = {parse(stated.value) for stated in self.objects(node, predicate)}
            if len(values) > 1:
                raise InputError(f"It has {len(values)} values for {local_name(predicate)}. Keep one.")
        except InputError as error:
            self.bad_values.append((node, str(error)))
            return None
        return values.pop()

    def _texts(self, node: ox.NamedNode, *predicates: str) -> tuple[list[str], list[str]]:
        """The texts in English or in no stated language, and those in other languages."""
        own: list[str] = []
        foreign: list[str] = []
        for predicate in predicates:
            for text in sorted(set(self.objects(node, predicate)), key=str):
                if isinstance(text, ox.Literal) and text.value.strip():
                    (own if is_english(text) else foreign).append(text.value.strip())
        return own, foreign


def is_english(text: ox.Literal) -> bool:
    """Text in no stated language counts as English."""
    return (text.language or "en").split("-")[0] == "en"


def node_name(node: Any) -> str:
    """What a message calls an RDF term."""
    if isinstance(node, ox.NamedNode):
        return local_name(node.value)
    return "[]" if isinstance(node, ox.BlankNode) else str(node)


def fact_text(fact: ox.Triple) -> str:
    return " ".join(map(node_name, fact))
