"""Applying shapes.ttl with pySHACL.

pySHACL is slow on large graphs, but the shapes read only a node's signature: its classes, whether its words
are text, the classes of its broader entities, and the relation groups in which it is a head or a tail. Nodes
with the same signature pass or fail together, so pySHACL checks one sample of each.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pyoxigraph as ox
import pyshacl
import rdflib
from rdflib.namespace import RDF, SH

import rskg_data

from .. import vocabulary as v
from ..names import local_name
from ..reader import ParsedGraph, fact_text, node_name
from .problems import Problem, Severity
from .scope import Scope

_SEVERITIES = {SH.Violation: Severity.ERROR, SH.Warning: Severity.WARNING, SH.Info: Severity.INFO}
_HIERARCHY = (v.TYPE, v.SUB_CLASS, v.SUB_PROPERTY)
_TEXTS = (*v.WORDS, v.LOOK)
_ROLES = (SH.targetSubjectsOf, SH.targetObjectsOf)

Roles = dict[Any, set[tuple[rdflib.URIRef, str]]]


def shape_problems(scope: Scope) -> Iterator[Problem]:
    parsed = scope.parsed
    shapes = rdflib.Graph().parse(rskg_data.SHAPES)
    roles = _roles(scope, {(role, str(group)) for role in _ROLES for group in shapes.objects(None, role)})
    alike = defaultdict(list)
    for node in roles.keys() | scope.subjects:
        alike[_signature(node, parsed), frozenset(roles.get(node, ()))].append(node)
    samples = {_to_rdflib(nodes[0]): nodes for nodes in alike.values()}

    data = rdflib.Graph()
    for sample, (node, *_) in samples.items():
        for role, group in roles.get(node, ()):
            for shape in list(shapes.subjects(role, rdflib.URIRef(group))):
                shapes.add((shape, SH.targetNode, sample))
    _copy_context([nodes[0] for nodes in samples.values()], parsed, data)

    _, report, _ = pyshacl.validate(data, shacl_graph=shapes, inplace=True)
    for result in report.objects(report.value(None, RDF.type, SH.ValidationReport), SH.result):
        severity, shape, message, focus = (
            report.value(result, key) for key in (SH.resultSeverity, SH.sourceShape, SH.resultMessage, SH.focusNode)
        )
        cause, _, fix = str(message).partition(". ")
        for node in samples.get(focus, ()):
            name = node_name(node)
            for fact in _offending_facts(node, shape, shapes, scope) or [None]:
                stated = f"In '{fact}', '{name}' {cause}." if fact else f"'{name}' {cause}."
                yield Problem(_SEVERITIES[severity], name, local_name(str(shape)), stated, fix, fact)


def _offending_facts(node: Any, shape: Any, shapes: rdflib.Graph, scope: Scope) -> list[str | None]:
    """The facts that made the node a target of the shape."""
    as_head, as_tail = ({str(group) for group in shapes.objects(shape, role)} for role in _ROLES)
    if not as_head and not as_tail:
        return []
    graph = scope.parsed.graph
    entity = graph.entities.get(node.value) if isinstance(node, ox.NamedNode) else None
    whole = [ox.Triple(*map(ox.NamedNode, fact)) for fact in graph.facts_about(entity)] if entity else []
    facts: list[str | None] = []
    for fact in (*whole, *scope.broken_facts.get(node, ())):
        if relation := graph.relations.get(fact.predicate.value):
            groups = {v.ROOT_GROUP, *relation.groups}
            if (fact.subject == node and groups & as_head) or (fact.object == node and groups & as_tail):
                facts.append(fact_text(fact))
    return facts


def _roles(scope: Scope, targeted: set[tuple[rdflib.URIRef, str]]) -> Roles:
    """For each node, the targeted relation groups that it is a head or a tail of."""
    graph = scope.parsed.graph
    played = {
        (iri, is_head): {(role, group) for group in (v.ROOT_GROUP, *relation.groups)} & targeted
        for iri, relation in graph.relations.items()
        for is_head, role in zip((True, False), _ROLES, strict=True)
    }
    ends: dict[Any, set[tuple[str, bool]]] = defaultdict(set)
    for entity in scope.entities:
        facts = graph.facts_about(entity)
        as_head = {(fact.relation, True) for fact in facts if fact.head == entity.iri}
        ends[ox.NamedNode(entity.iri)] = as_head | {(fact.relation, False) for fact in facts if fact.tail == entity.iri}
    for fact in scope.parsed.broken_facts:
        for node, is_head in ((fact.subject, True), (fact.object, False)):
            if not isinstance(node, ox.NamedNode) or node.value not in graph.entities or node in ends:
                ends[node].add((fact.predicate.value, is_head))
    return {node: set().union(*(played.get(end, ()) for end in own)) for node, own in ends.items()}


def _signature(node: Any, parsed: ParsedGraph) -> tuple[Any, ...]:
    words = frozenset(
        (predicate, isinstance(text, ox.Literal) and bool(text.value.strip()))
        for predicate in _TEXTS
        for text in parsed.objects(node, predicate)
    )
    hierarchy = tuple(frozenset(parsed.objects(node, predicate)) for predicate in _HIERARCHY)
    broader = frozenset(frozenset(parsed.classes(parent)) for parent in parsed.objects(node, v.BROADER))
    return type(node), words, hierarchy, broader


def _copy_context(samples: list[Any], parsed: ParsedGraph, data: rdflib.Graph) -> None:
    """Copy the samples' triples that the shapes read, and the class hierarchy of every node in them."""
    pending: list[tuple[Any, tuple[str, ...]]] = [(node, (*_TEXTS, v.BROADER, *_HIERARCHY)) for node in samples]
    copied = set(samples)
    for node, predicates in pending:
        for predicate in predicates:
            for value in parsed.objects(node, predicate):
                data.add((_to_rdflib(node), rdflib.URIRef(predicate), _to_rdflib(value)))
                if value not in copied:
                    copied.add(value)
                    pending.append((value, _HIERARCHY))


def _to_rdflib(node: Any) -> rdflib.term.Identifier:
    if isinstance(node, ox.NamedNode):
        return rdflib.URIRef(node.value)
    if isinstance(node, ox.Literal):
        return rdflib.Literal(node.value)
    return rdflib.BNode(str(node))
