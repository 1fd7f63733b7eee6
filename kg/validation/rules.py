"""The checks that SHACL shapes can't state."""

from __future__ import annotations

import graphlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyoxigraph as ox

from .. import vocabulary as v
from ..names import Term, local_name, name_key
from ..reader import Reading, node_name
from .problems import Problem, Severity


def _unknown_relations(reading: Reading) -> Iterator[Problem]:
    for fact in reading.broken_facts:
        if fact.predicate.value not in reading.graph.relations:
            fix = "Correct it, or add it with 'rskg kg define NAME --kind relation'."
            message, stated = reading.why_broken(fact), " ".join(map(node_name, fact))
            yield Problem(Severity.ERROR, node_name(fact.subject), "UnknownRelation", f"T{message[1:]}", fix, stated)


def _missing_kinds(reading: Reading) -> Iterator[Problem]:
    for node in reading.index:
        if (
            isinstance(node, ox.NamedNode)
            and node.value.startswith(v.ENTITY)
            and node.value not in reading.graph.entities
        ):
            name = node_name(node)
            message = f"'{name}' has no kind, so it is ignored.{reading.graph.entity_names.did_you_mean(name)}"
            yield Problem(
                Severity.ERROR, name, "NoKind", message, "Correct its name, or give it a kind with 'rskg kg define'."
            )


def _cycles(reading: Reading) -> Iterator[Problem]:
    graph = reading.graph
    part_of = {iri for iri, relation in graph.relations.items() if relation.is_part_of}
    hierarchies = {
        ("PartOfCycle", "part of"): [(f.head, f.tail) for f in graph.facts if f.relation in part_of],
        ("BroaderCycle", "broader than"): [(e.iri, parent) for e in graph.entities.values() for parent in e.broader],
    }
    for (rule, words), edges in hierarchies.items():
        for cycle in _cycle_of_each_knot(edges):
            names = [local_name(iri) for iri in cycle]
            message = f"'{names[0]}' is {words} itself: {' -> '.join([*names, names[0]])}."
            yield Problem(Severity.ERROR, names[0], rule, message, "Remove one link of the cycle.")


def _cycle_of_each_knot(edges: list[tuple[str, str]]) -> Iterator[list[str]]:
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for edge in edges:
        sorter.add(*edge)
    try:
        sorter.prepare()
    except graphlib.CycleError:
        import networkx as nx  # only now: importing it takes longer than checking a usual graph

        network = nx.DiGraph(edges)
        for knot in nx.strongly_connected_components(network):
            start = min(knot)
            if len(knot) > 1 or network.has_edge(start, start):
                yield [head for head, _ in nx.find_cycle(network.subgraph(knot), start)]


def _clashing_names(reading: Reading) -> Iterator[Problem]:
    for terms in (reading.graph.entities, reading.graph.relations):
        bearers: dict[str, dict[str, tuple[int, str, Term]]] = defaultdict(dict)
        for iri, bearer in terms.items():
            for rank, name in bearer.ranked_names():
                bearers[name_key(name)].setdefault(iri, (rank, name, bearer))
        for found in bearers.values():
            if len(found) == 1:
                continue
            (best, _, winner), *others = sorted(found.values(), key=lambda bearer: bearer[0])
            for rank, name, term in others:
                if rank == best:
                    message = f"'{name}' could mean '{term.name}' or '{winner.name}'."
                    fix = "Remove or change the name on one of them, or join them with 'rskg kg merge'."
                    yield Problem(Severity.ERROR, term.name, "AmbiguousName", message, fix)
                else:
                    message = f"'{term.name}' has the synonym '{name}', which is the name of '{winner.name}'."
                    fix = "Drop it with 'rskg kg define NAME --remove-synonym'."
                    yield Problem(Severity.WARNING, term.name, "ShadowedSynonym", message, fix)


def _look_alikes(reading: Reading) -> Iterator[Problem]:
    graph = reading.graph
    alike = defaultdict(list)
    for scene in graph.of_kind(v.Kind.SCENE):
        facts = frozenset(tuple(None if end == scene.iri else end for end in f) for f in graph.facts_about(scene))
        alike[facts, name_key(scene.definition or "")].append(scene.name)
    for (facts, definition), (first, *others) in alike.items():
        for name in others if facts or definition else ():
            message = (
                f"Nothing but their names tells '{name}' from '{first}': their facts and definitions are the same."
            )
            yield Problem(Severity.WARNING, name, "LookAlike", message, "Add a fact or a definition that only one has.")


def _orphans(reading: Reading) -> Iterator[Problem]:
    graph = reading.graph
    parents = {parent for entity in graph.entities.values() for parent in entity.broader}
    for entity in graph.entities.values():
        if not graph.facts_about(entity) and entity.iri not in parents:
            message = f"'{entity.name}' is in no fact, so it gets no graph vector."
            fix = (
                "It is classified by its words alone until you add one."
                if entity.kind == v.Kind.SCENE
                else "Add a fact about it, or remove it."
            )
            yield Problem(Severity.WARNING, entity.name, "Orphan", message, fix)


def _self_facts(reading: Reading) -> Iterator[Problem]:
    for fact in reading.graph.facts:
        if fact.head == fact.tail:
            head, relation, tail = reading.graph.named(fact)
            message = f"The fact '{head} {relation} {tail}' ties an entity to itself."
            yield Problem(Severity.WARNING, head, "SelfFact", message, "Remove it, or correct one end.")


RULES: Sequence[Callable[[Reading], Iterable[Problem]]] = (
    _unknown_relations,
    _missing_kinds,
    _cycles,
    _clashing_names,
    _look_alikes,
    _orphans,
    _self_facts,
)
