"""Finding everything that is wrong with a graph."""

from __future__ import annotations

from dataclasses import dataclass

from ..reader import Reading
from ..sources import GraphSource, locate
from .problems import Problem, Severity


@dataclass(frozen=True)
class Report:
    #: Whether no problem is an error.
    valid: bool
    problems: list[Problem]

    def reaches(self, severity: Severity) -> bool:
        return any(problem.severity.rank <= severity.rank for problem in self.problems)


def validate_graph(source: GraphSource = None) -> Report:
    files = locate(source)
    problems = find_problems(Reading(files.triples(), files.name))
    return Report(all(problem.severity != Severity.ERROR for problem in problems), problems)


def find_problems(reading: Reading) -> list[Problem]:
    """The most severe first."""
    from .rules import RULES
    from .shacl import shape_problems

    problems = {problem for check in (shape_problems, *RULES) for problem in check(reading)}
    if not reading.graph.entities and not reading.graph.relations:
        problems.add(
            Problem(Severity.ERROR, "", "Empty", "This is not an rskg graph.", "Start one with 'rskg kg init'.")
        )
    return sorted(problems, key=lambda problem: (problem.severity.rank, problem.entity, problem.message))
