"""Applying shapes.ttl with pySHACL.

pySHACL is slow on large graphs, but the shapes see little of a node: its classes, whether its words are
text, the classes of what is broader than it, and the relation groups that it is a head or tail of. Nodes
that are alike in all this pass or fail together, so pySHACL checks one of each sort.
"""

from __future__ import annotations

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
from ..reader import Reading, node_name
from .problems import Problem, Severity

_SEVERITIES = {SH.Violation: Severity.ERROR, SH.Warning: Severity.WARNING, SH.Info: Severity.INFO}
_HIERARCHY = (v.TYPE, v.SUB_CLASS, v.SUB_PROPERTY)
_ROLES = (SH.targetSubjectsOf, SH.targetObjectsOf)

Roles = dict[Any, set[tuple[rdflib.URIRef, str]]]


def shape_problems(reading: Reading) -> Iterator[Problem]:
    shapes = rdflib.Graph().parse(rskg_data.SHAPES)
    roles = _roles(reading, {(role, str(group)) for role in _ROLES for group in shapes.objects(None, role)})
    alike = defaultdict(list)
    for node in reading.index.keys() | roles.keys():
        alike[_sort_of(node, reading), frozenset(roles.get(node, ()))].append(node)
    samples = {_to_rdflib(nodes[0]): nodes for nodes in alike.values()}

    data = rdflib.Graph()
    for sample, (node, *_) in samples.items():
        for role, group in roles.get(node, ()):
            for shape in list(shapes.subjects(role, rdflib.URIRef(group))):
                shapes.add((shape, SH.targetNode, sample))
    _copy_context([nodes[0] for nodes in samples.values()], reading, data)

    _, report, _ = pyshacl.validate(data, shacl_graph=shapes, inplace=True)
    for result in report.objects(report.value(None, RDF.type, SH.ValidationReport), SH.result):
        severity, shape, message, focus = (
            report.value(result, key) for key in (SH.resultSeverity, SH.sourceShape, SH.resultMessage, SH.focusNode)
        )
        cause, _, fix = str(message).partition(". ")
        for node in samples.get(focus, ()):
            name = node_name(node)
            for fact in _offending_facts(node, shape, shapes, reading) or [None]:
                stated = f"In '{fact}', '{name}' {cause}." if fact else f"'{name}' {cause}."
                yield Problem(_SEVERITIES[severity], name, local_name(str(shape)), stated, fix, fact)


def _offending_facts(node: Any, shape: Any, shapes: rdflib.Graph, reading: Reading) -> list[str | None]:
    """The facts that made the node a target of the shape."""
    as_head, as_tail = ({str(group) for group in shapes.objects(shape, role)} for role in _ROLES)
    facts: list[str | None] = []
    for fact in reading.mentions.get(node, ()) if as_head or as_tail else ():
        if relation := reading.graph.relations.get(fact.predicate.value):
            groups = {v.ROOT_GROUP, *relation.groups}
            if (fact.subject == node and groups & as_head) or (fact.object == node and groups & as_tail):
                facts.append(" ".join(map(node_name, fact)))
    return facts


def _roles(reading: Reading, targeted: set[tuple[rdflib.URIRef, str]]) -> Roles:
    """For each node, the targeted relation groups that it is a head or a tail of."""
    ends: dict[str, tuple[set[Any], set[Any]]] = {iri: (set(), set()) for iri in reading.graph.relations}
    for head, properties in reading.index.items():
        for iri in properties.keys() & ends.keys():
            ends[iri][0].add(head)
            ends[iri][1].update(properties[iri])
    roles: Roles = defaultdict(set)
    for iri, relation in reading.graph.relations.items():
        for role, nodes in zip(_ROLES, ends[iri], strict=True):
            played = {(role, group) for group in (v.ROOT_GROUP, *relation.groups)} & targeted
            for node in nodes:
                roles[node] |= played
    return roles


def _sort_of(node: Any, reading: Reading) -> tuple[Any, ...]:
    words = frozenset(
        (predicate, isinstance(text, ox.Literal) and bool(text.value.strip()))
        for predicate in v.WORDS
        for text in reading.objects(node, predicate)
    )
    hierarchy = tuple(frozenset(reading.objects(node, predicate)) for predicate in _HIERARCHY)
    broader = frozenset(frozenset(reading.classes(parent)) for parent in reading.objects(node, v.BROADER))
    return type(node), words, hierarchy, broader


def _copy_context(samples: list[Any], reading: Reading, data: rdflib.Graph) -> None:
    """Copy what the shapes read of the samples, and the place in the hierarchy of all that it names."""
    pending: list[tuple[Any, tuple[str, ...]]] = [(node, (*v.WORDS, v.BROADER, *_HIERARCHY)) for node in samples]
    copied = set(samples)
    for node, predicates in pending:
        for predicate in predicates:
            for value in reading.objects(node, predicate):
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
