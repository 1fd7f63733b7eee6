"""Validating a graph: the SHACL shapes, and the checks that shapes can't state."""

import graphlib
from collections import defaultdict
from collections.abc import Iterator

import pyoxigraph as ox

from .. import vocabulary as v
from ..names import Term, local_name, name_key
from ..reader import ParsedGraph, fact_text, node_name, parse_graph
from ..sources import GraphSource
from .problems import Problem, Report, Severity


def validate_graph(graph: GraphSource = None) -> Report:
    """Find every problem of a graph, each with its fix.

    Args:
        graph: A Turtle file, `default` or `published`. Without one: `$RSKG_GRAPH`, else `default`.

    Example:
        >>> problems = validate_graph("my.ttl").problems
    """
    problems = find_problems(parse_graph(graph))
    return Report(all(problem.severity != Severity.ERROR for problem in problems), problems)


def find_problems(parsed: ParsedGraph) -> list[Problem]:
    from .shacl import shape_problems  # pySHACL is slow to import, and `init` and `fmt` never need it

    checks = (shape_problems, _undefined_terms, _cycles, _clashing_names, _look_alikes, _orphans, _self_facts)
    problems = {problem for check in checks for problem in check(parsed)}
    return sorted(problems, key=lambda problem: (problem.severity.rank, problem.entity, problem.message))


def _undefined_terms(parsed: ParsedGraph) -> Iterator[Problem]:
    graph = parsed.graph
    if not graph.entities and not graph.relations:
        yield Problem(Severity.ERROR, "", "Empty", "This is not an rskg graph.", "Start one with 'rskg kg init'.")
    for fact in parsed.broken_facts:
        if fact.predicate.value not in graph.relations:
            message = "The" + parsed.why_broken(fact).removeprefix("the")
            fix = "Correct it, or add it with 'rskg kg define NAME --kind relation'."
            yield Problem(Severity.ERROR, node_name(fact.subject), "UnknownRelation", message, fix, fact_text(fact))
    for node in parsed.index:
        if isinstance(node, ox.NamedNode) and node.value.startswith(v.ENTITY) and node.value not in graph.entities:
            name = node_name(node)
            message = f"'{name}' has no kind, so it is ignored.{graph.entity_names.did_you_mean(name)}"
            fix = "Correct its name, or give it a kind with 'rskg kg define'."
            yield Problem(Severity.ERROR, name, "NoKind", message, fix)


def _cycles(parsed: ParsedGraph) -> Iterator[Problem]:
    graph = parsed.graph
    part_of = {iri for iri, relation in graph.relations.items() if relation.is_part_of}
    hierarchies = {
        ("PartOfCycle", "part of"): [(f.head, f.tail) for f in graph.facts if f.relation in part_of],
        ("BroaderCycle", "broader than"): [(e.iri, parent) for e in graph.entities.values() for parent in e.broader],
    }
    for (rule, words), edges in hierarchies.items():
        for cycle in _one_cycle_per_component(edges):
            names = [local_name(iri) for iri in cycle]
            message = f"'{names[0]}' is {words} itself: {' -> '.join([*names, names[0]])}."
            yield Problem(Severity.ERROR, names[0], rule, message, "Remove one link of the cycle.")


def _one_cycle_per_component(edges: list[tuple[str, str]]) -> Iterator[list[str]]:
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for edge in edges:
        sorter.add(*edge)
    try:
        sorter.prepare()
    except graphlib.CycleError:
        import networkx as nx  # only now: importing it takes longer than checking a usual graph

        network = nx.DiGraph(edges)
        for component in nx.strongly_connected_components(network):
            start = min(component)
            if len(component) > 1 or network.has_edge(start, start):
                yield [head for head, _ in nx.find_cycle(network.subgraph(component), start)]


def _clashing_names(parsed: ParsedGraph) -> Iterator[Problem]:
    for terms in (parsed.graph.entities, parsed.graph.relations):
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


def _look_alikes(parsed: ParsedGraph) -> Iterator[Problem]:
    graph = parsed.graph
    alike = defaultdict(list)
    for scene in graph.of_kind(v.Kind.SCENE):
        facts = frozenset(tuple(None if end == scene.iri else end for end in f) for f in graph.facts_about(scene))
        alike[facts, name_key(scene.definition or "")].append(scene.name)
    for (facts, definition), (first, *others) in alike.items():
        if not facts and not definition:
            continue
        for name in others:
            message = (
                f"Nothing but their names tells '{name}' from '{first}': their facts and definitions are the same."
            )
            yield Problem(Severity.WARNING, name, "LookAlike", message, "Add a fact or a definition that only one has.")


def _orphans(parsed: ParsedGraph) -> Iterator[Problem]:
    graph = parsed.graph
    parents = {parent for entity in graph.entities.values() for parent in entity.broader}
    for entity in graph.entities.values():
        if not graph.facts_about(entity) and entity.iri not in parents:
            message = f"'{entity.name}' is in no fact, so it gets no graph vector."
            fix = "Add a fact about it, or remove it."
            if entity.kind == v.Kind.SCENE:
                fix = "It is classified by its words alone until you add one."
            yield Problem(Severity.WARNING, entity.name, "Orphan", message, fix)


def _self_facts(parsed: ParsedGraph) -> Iterator[Problem]:
    for fact in parsed.graph.facts:
        if fact.head == fact.tail:
            head, relation, tail = parsed.graph.named(fact)
            message = f"The fact '{head} {relation} {tail}' ties an entity to itself."
            yield Problem(Severity.WARNING, head, "SelfFact", message, "Remove it, or correct one end.")
