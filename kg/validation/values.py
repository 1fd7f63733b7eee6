"""Checks of codes, map colours and measurements."""

from collections import defaultdict
from collections.abc import Iterator

from ..names import local_name
from ..reader import node_name
from .problems import Problem, Severity
from .scope import Scope


def bad_values(scope: Scope) -> Iterator[Problem]:
    for node, reason in scope.parsed.bad_values:
        name = node_name(node)
        cause, _, fix = reason.rpartition(". ")
        yield Problem(Severity.ERROR, name, "BadValue", f"'{name}': {cause}.", fix, cause)


def shared_codes(scope: Scope) -> Iterator[Problem]:
    """Only among siblings, because a graph may hold several legends, each with its own numbering."""
    for parent in {parent for entity in scope.entities if entity.code for parent in entity.broader}:
        by_code = defaultdict(list)
        for entity in scope.narrower[parent]:
            if entity.code:
                by_code[entity.code].append(entity.name)
        for code, (first, *others) in by_code.items():
            for name in others:
                message = f"'{name}' and '{first}' are both kinds of '{local_name(parent)}' with the code '{code}'."
                fix = "Give one another code with 'rskg kg define NAME --code'."
                yield Problem(Severity.WARNING, name, "SharedCode", message, fix, code)


def unlike_parents(scope: Scope) -> Iterator[Problem]:
    """A hint, because a range gives only what is typical, and a narrower category may be the exception."""
    graph = scope.parsed.graph
    for entity in scope.entities:
        parents = [graph.entities[iri] for iri in entity.broader if iri in graph.entities]
        for parent in parents if entity.measurements else ():
            inherited = graph.measurements(parent)
            for quantity, own in entity.measurements:
                above = inherited.get(quantity, own)
                if own.high < above.low or own.low > above.high:
                    message = f"'{entity.name}' has the {quantity} {own}, and its broader '{parent.name}' has {above}."
                    fix = "If it is no exception, correct one of the two with 'rskg kg add'."
                    yield Problem(Severity.INFO, entity.name, "UnlikeParent", message, fix, quantity)
