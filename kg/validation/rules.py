"""Validating a graph: the SHACL shapes, and the checks that shapes can't state."""

import graphlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import pyoxigraph as ox

from .. import vocabulary as v
from ..graph import Entity
from ..names import Term, local_name, name_key
from ..reader import ParsedGraph, fact_text, node_name, parse_graph
from ..sources import GraphSource
from .contradictions import contradictions
from .problems import Problem, Report, Severity
from .scope import Scope, affected_nodes
from .spelling import misspelt_terms
from .values import bad_values, shared_codes, unlike_parents


def validate_graph(graph: GraphSource = None) -> Report:
    """Find every problem of a graph, each with its fix.

    Args:
        graph: A Turtle file, `default` or `published`. Without one: `$RSKG_GRAPH`, else `default`.

    Example:
        >>> problems = validate_graph("my.ttl").problems
    """
    problems = find_problems(parse_graph(graph))
    return Report(all(problem.severity != Severity.ERROR for problem in problems), problems)


def find_problems(parsed: ParsedGraph, nodes: Collection[Any] | None = None) -> list[Problem]:
    """Every problem or, with `nodes`, at least those that one of them has a part in."""
    from .shacl import shape_problems  # pySHACL is slow to import, and `init` and `fmt` never need it

    checks = (
        shape_problems,
        _undefined_terms,
        misspelt_terms,
        bad_values,
        _cycles,
        contradictions,
        _clashing_names,
        shared_codes,
        unlike_parents,
        _look_alikes,
        _orphans,
        _self_facts,
    )
    scope = Scope(parsed, nodes)
    problems = {problem for check in checks for problem in check(scope)}
    return sorted(problems, key=lambda problem: (problem.severity.rank, problem.entity, problem.message))


def new_problems(before: ParsedGraph, after: ParsedGraph, changed: Collection[ox.Triple]) -> list[Problem]:
    """The errors and warnings that came with an edit, which removed or added the `changed` triples."""
    nodes = affected_nodes(before, after, changed)
    problems = [problem for problem in find_problems(after, nodes) if problem.severity != Severity.INFO]
    if not problems:
        return []
    if nodes is not None:
        names = before.graph.entity_names
        nodes |= {ox.NamedNode(iri) for problem in problems for iri in names.bearers(problem.entity)}
    old = {problem.identity for problem in find_problems(before, nodes)}
    return [problem for problem in problems if problem.identity not in old]


def _undefined_terms(scope: Scope) -> Iterator[Problem]:
    parsed = scope.parsed
    graph = parsed.graph
    if not graph.entities and not graph.relations:
        yield Problem(Severity.ERROR, "", "Empty", "This is not an rskg graph.", "Start one with 'rskg kg init'.")
    for fact in parsed.broken_facts:
        if fact.predicate.value not in graph.relations:
            message = "The" + parsed.why_broken(fact).removeprefix("the")
            fix = "Correct it, or add it with 'rskg kg define NAME --kind relation'."
            yield Problem(Severity.ERROR, node_name(fact.subject), "UnknownRelation", message, fix, fact_text(fact))
    for node in scope.subjects:
        if isinstance(node, ox.NamedNode) and node.value.startswith(v.ENTITY) and node.value not in graph.entities:
            name = node_name(node)
            message = f"'{name}' has no kind, so it is ignored.{graph.entity_names.did_you_mean(name)}"
            fix = "Correct its name, or give it a kind with 'rskg kg define'."
            yield Problem(Severity.ERROR, name, "NoKind", message, fix)


def _cycles(scope: Scope) -> Iterator[Problem]:
    graph = scope.parsed.graph
    part_of = {iri for iri, relation in graph.relations.items() if relation.is_part_of}

    def wholes(entity: Entity) -> list[str]:
        return [f.tail for f in graph.facts_about(entity) if f.relation in part_of and f.head == entity.iri]

    hierarchies = {
        ("PartOfCycle", "part of"): _links_from(scope, wholes),
        ("BroaderCycle", "broader than"): _links_from(scope, lambda entity: entity.broader),
    }
    for (rule, words), edges in hierarchies.items():
        for cycle in _one_cycle_per_component(edges):
            names = [local_name(iri) for iri in cycle]
            message = f"'{names[0]}' is {words} itself: {' -> '.join([*names, names[0]])}."
            yield Problem(Severity.ERROR, names[0], rule, message, "Remove one link of the cycle.")


def _links_from(scope: Scope, above: Callable[[Entity], Iterable[str]]) -> list[tuple[str, str]]:
    """The links that lead up from the scope's entities, however far."""
    entities = scope.parsed.graph.entities
    reached = list(scope.entities)
    seen = {entity.iri for entity in reached}
    links = []
    for entity in reached:
        for iri in above(entity):
            links.append((entity.iri, iri))
            if iri not in seen and iri in entities:
                seen.add(iri)
                reached.append(entities[iri])
    return links


def _one_cycle_per_component(edges: list[tuple[str, str]]) -> Iterator[list[str]]:
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for edge in edges:
        sorter.add(*edge)
    try:
        sorter.prepare()
    except graphlib.CycleError:
        import networkx as nx  # only now: importing it takes longer than checking a usual graph

        network = nx.DiGraph(sorted(edges))
        for component in nx.strongly_connected_components(network):
            start = min(component)
            if len(component) > 1 or network.has_edge(start, start):
                yield [head for head, _ in nx.find_cycle(network.subgraph(component), start)]


def _clashing_names(scope: Scope) -> Iterator[Problem]:
    graph = scope.parsed.graph
    for terms, index in ((scope.entities, graph.entity_names), (graph.relations.values(), graph.relation_names)):
        shared = {
            name_key(name): name for term in terms for _, name in term.ranked_names() if len(index.bearers(name)) > 1
        }
        for key, spelling in shared.items():
            bearers: list[Term] = [index.get(iri) for iri in sorted(index.bearers(spelling))]
            found = [next((*n, term) for n in term.ranked_names() if name_key(n[1]) == key) for term in bearers]
            (best, _, winner), *others = sorted(found, key=lambda bearer: bearer[0])
            for rank, name, term in others:
                if rank == best:
                    message = f"'{name}' could mean '{term.name}' or '{winner.name}'."
                    fix = "Remove or change the name on one of them, or join them with 'rskg kg merge'."
                    yield Problem(Severity.ERROR, term.name, "AmbiguousName", message, fix)
                elif not (isinstance(winner, Entity) and term.iri in winner.broader):
                    message = f"'{term.name}' has the synonym '{name}', which is the name of '{winner.name}'."
                    fix = "Drop it with 'rskg kg define NAME --remove-synonym'."
                    yield Problem(Severity.WARNING, term.name, "ShadowedSynonym", message, fix)


def _look_alikes(scope: Scope) -> Iterator[Problem]:
    graph = scope.parsed.graph
    counts = {len(graph.facts_about(entity)) for entity in scope.entities}
    scenes = [scene for scene in graph.of_kind(v.Kind.SCENE) if len(graph.facts_about(scene)) in counts]
    words = {scene.iri: name_key(scene.definition or "") for scene in scenes}
    uses = Counter(words.values())
    wanted = {words[entity.iri] for entity in scope.entities if entity.iri in words}
    alike = defaultdict(list)
    for scene in scenes:
        if uses[words[scene.iri]] > 1 and words[scene.iri] in wanted:
            facts = frozenset(tuple(None if end == scene.iri else end for end in f) for f in graph.facts_about(scene))
            alike[facts, words[scene.iri], frozenset(scene.looks), scene.measurements].append(scene.name)
    for (facts, definition, *_), (first, *others) in alike.items():
        if not facts and not definition:
            continue
        for name in others:
            message = (
                f"Nothing but their names tells '{name}' from '{first}': their facts and definitions are the same."
            )
            yield Problem(Severity.WARNING, name, "LookAlike", message, "Add a fact or a definition that only one has.")


def _orphans(scope: Scope) -> Iterator[Problem]:
    graph = scope.parsed.graph
    for entity in scope.entities:
        if not (graph.facts_about(entity) or entity.broader or entity.iri in scope.narrower):
            message = f"'{entity.name}' is in no fact, so it gets no graph vector."
            fix = "Add a fact about it, or remove it."
            if entity.kind == v.Kind.SCENE:
                fix = "It is classified by its words alone until you add one."
            yield Problem(Severity.WARNING, entity.name, "Orphan", message, fix)


def _self_facts(scope: Scope) -> Iterator[Problem]:
    for fact in scope.facts:
        if fact.head == fact.tail:
            head, relation, tail = scope.parsed.graph.named(fact)
            message = f"The fact '{head} {relation} {tail}' ties an entity to itself."
            yield Problem(Severity.WARNING, head, "SelfFact", message, "Remove it, or correct one end.")
