"""From RDF triples to entities, relations and facts."""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

import pyoxigraph as ox

from ..core.errors import InputError
from . import vocabulary as v
from .colours import parse_colour
from .graph import Entity, Fact, KnowledgeGraph, Relation
from .measurements import PROPERTIES, QUANTITIES, parse_range
from .names import as_words, local_name
from .sources import GraphSource, locate, parse_turtle

#: The properties that have one value at most, each with the function that reads it.
VALUE_PARSERS: dict[str, Callable[[str], Any]] = {
    v.MAP_COLOR: parse_colour,
    **{iri: partial(parse_range, quantity) for iri, quantity in PROPERTIES.items()},
}


def load_graph(graph: KnowledgeGraph | GraphSource = None) -> KnowledgeGraph:
    """Read a graph. One that is already loaded is returned as it is.

    Args:
        graph: A Turtle file, `default` or `published`. Without one: `$RSKG_GRAPH`, else `default`.

    Example:
        >>> harbor = load_graph("my.ttl").entity("harbor")
    """
    if isinstance(graph, KnowledgeGraph):
        return graph
    return parse_graph(graph).whole_graph()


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
        self.index = _by_subject(triples)
        self._ancestors: dict[tuple[Any, str], tuple[str, ...]] = {}
        #: The entities whose colour or measurement can't be read, each with the reason.
        self.bad_values: list[tuple[ox.NamedNode, str]] = []
        self.broken_facts: list[ox.Triple] = []
        terms = [term for node in self.index if (term := self._term(node))]
        entities = {term.iri: term for term in terms if isinstance(term, Entity)}
        relations = {term.iri: term for term in terms if isinstance(term, Relation)}
        facts = self._facts(self.index, entities, relations)
        self.graph = KnowledgeGraph(entities.values(), relations.values(), facts, source)

    def whole_graph(self) -> KnowledgeGraph:
        """The graph. Raises if it leaves out something that the triples state."""
        name = self.graph.source
        if not self.graph.entities and not self.graph.relations:
            raise InputError(f"{name} has no rskg entities. Start a graph with 'rskg kg init'.")
        # Leaving these out would silently give results for a graph other than the one the user wrote.
        if self.broken_facts:
            raise InputError(f"{name}: {self.why_broken(self.broken_facts[0])} 'rskg kg validate' lists every problem.")
        for node, reason in self.bad_values:
            raise InputError(f"{name}: '{node_name(node)}': {reason} 'rskg kg validate' lists every problem.")
        return self.graph

    def edited(self, gone: Sequence[ox.Triple], new: Sequence[ox.Triple]) -> ParsedGraph:
        """The same with some triples gone and others new. Only their subjects are read again, where that is enough."""
        subjects = dict.fromkeys(triple.subject for triple in (*gone, *new))
        remaining = Counter(self.stated_about(subjects))
        remaining.subtract(gone)
        after = copy.copy(self)
        vars(after).pop("triples", None)
        after.index = dict(self.index)
        for subject in subjects:
            after.index.pop(subject, None)
        after.index |= _by_subject([*remaining.elements(), *new])
        after.bad_values = [(node, reason) for node, reason in self.bad_values if node not in subjects]
        after._ancestors = {}
        terms = {node.value: after._term(node) for node in subjects if isinstance(node, ox.NamedNode)}
        changed = {iri: term for iri, term in terms.items() if not isinstance(term, Relation)}
        if len(changed) < len(terms) or self.changes_ontology(after, subjects):
            return ParsedGraph(after.triples, self.graph.source)

        # A fact breaks when its tail goes, and is mended when its tail comes.
        lost = [self.graph.entities[iri] for iri in changed.keys() & self.graph.entities.keys() if not changed[iri]]
        subjects |= dict.fromkeys(ox.NamedNode(fact.head) for old in lost for fact in self.graph.facts_about(old))
        subjects |= dict.fromkeys(fact.subject for fact in self.broken_facts)
        heads = (self.graph.entities.get(node.value) for node in subjects if isinstance(node, ox.NamedNode))
        old_facts = {f for head in heads if head for f in self.graph.facts_about(head) if f.head == head.iri}
        after.broken_facts = []
        facts = set(after._facts(subjects, {**self.graph.entities, **changed}, self.graph.relations))
        after.graph = self.graph.edited(changed, old_facts - facts, facts - old_facts)
        return after

    def changes_ontology(self, after: ParsedGraph, subjects: Iterable[Any]) -> bool:
        """Whether an edit of these subjects touches a relation or a class, and so what other statements mean."""
        relations = {iri for relation in self.graph.relations.values() for iri in (relation.iri, *relation.groups)}
        return any(
            getattr(node, "value", None) in relations
            or any(self.objects(node, p) != after.objects(node, p) for p in (v.SUB_CLASS, v.SUB_PROPERTY))
            for node in subjects
        )

    @cached_property
    def triples(self) -> Sequence[ox.Triple]:
        return self.stated_about(self.index)

    def stated_about(self, subjects: Iterable[Any]) -> list[ox.Triple]:
        return [
            ox.Triple(subject, predicate, value)
            for subject in subjects
            for iri, values in self.index.get(subject, {}).items()
            for predicate in [ox.NamedNode(iri)]
            for value in values
        ]

    def _term(self, node: Any) -> Entity | Relation | None:
        if not isinstance(node, ox.NamedNode):
            return None
        classes = self.classes(node)
        if kind := next((kind for kind, iri in v.KIND_CLASSES.items() if iri in classes), None):
            broader = sorted({o.value for o in self.objects(node, v.BROADER) if isinstance(o, ox.NamedNode)})
            return Entity(kind=kind, broader=tuple(broader), **self.words(node), **self.values(node))
        if v.RELATION_CLASS in classes:
            groups = self.ancestors(node, v.SUB_PROPERTY)
            classes.update(*(self.classes(ox.NamedNode(group)) for group in groups))
            return Relation(groups=groups, classes=frozenset(classes), **self.words(node))
        return None

    def _facts(
        self, heads: Iterable[Any], entities: Mapping[str, Entity | None], relations: Mapping[str, Relation]
    ) -> list[Fact]:
        """The facts of these heads. Those that use an undefined name go to `broken_facts`."""
        facts = []
        for node in heads:
            head = isinstance(node, ox.NamedNode) and entities.get(node.value)
            for iri, tails in self.index.get(node, {}).items():
                if (relation := relations.get(iri)) or iri.startswith(v.RELATION):
                    for value in tails:
                        tail = isinstance(value, ox.NamedNode) and entities.get(value.value)
                        if head and relation and tail:
                            facts.append(Fact(head.iri, relation.iri, tail.iri))
                        else:
                            self.broken_facts.append(ox.Triple(node, ox.NamedNode(iri), value))
        return facts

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
            if relation in QUANTITIES:
                hint = f" A measurement is written rskg:{relation}."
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
        stated = self.index.get(node, {})
        values: dict[str, Any] = {}
        if v.LOOK in stated:
            values["looks"] = tuple(text for texts in self._texts(node, v.LOOK) for text in texts)
        if v.CODE in stated:
            values["code"] = next(iter(self._texts(node, v.CODE)[0]), None)
        if v.MAP_COLOR in stated:
            values["map_color"] = self._only_value(node, v.MAP_COLOR)
        if properties := sorted(PROPERTIES.keys() & stated.keys()):
            ranges = {PROPERTIES[p]: self._only_value(node, p) for p in properties}
            values["measurements"] = tuple((name, value) for name, value in ranges.items() if value)
        return values

    def _only_value(self, node: ox.NamedNode, predicate: str) -> Any:
        parse = VALUE_PARSERS[predicate]
        try:
            values = {parse(getattr(stated, "value", str(stated))) for stated in self.objects(node, predicate)}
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


def _by_subject(triples: Iterable[ox.Triple]) -> dict[Any, dict[str, list[Any]]]:
    index: dict[Any, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for triple in triples:
        index[triple.subject][triple.predicate.value].append(triple.object)
    return dict(index)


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
