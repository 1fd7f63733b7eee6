"""Finding everything that is wrong with a graph."""

from __future__ import annotations

from dataclasses import dataclass

from .problems import Problem, Severity
from .reader import Reading, node_name
from .sources import GraphSource, locate


@dataclass(frozen=True)
class Report:
    valid: bool
    problems: list[Problem]


def validate_graph(source: GraphSource = None) -> Report:
    from .shacl import shape_problems

    files = locate(source)
    reading = Reading(files.triples(), files.name)
    problems = list(shape_problems(reading))
    for fact in reading.broken_facts:
        if fact.predicate.value not in reading.graph.relations:
            problems.append(
                Problem(Severity.ERROR, node_name(fact.subject), "UnknownRelation", reading.why_broken(fact))
            )
    problems.sort(key=lambda problem: (problem.severity.rank, problem.entity, problem.message))
    return Report(all(problem.severity != Severity.ERROR for problem in problems), problems)
