"""What validation finds."""

from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    """How serious a problem is, from most to least."""

    ERROR = "error"
    WARNING = "warning"
    INFO = "info"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


@dataclass(frozen=True)
class Problem:
    """One fault in a graph, with the rule that it breaks and its fix."""

    severity: Severity
    entity: str
    rule: str
    message: str
    fix: str
    #: The offending fact, where one entity can break a rule in several.
    fact: str | None = None

    @property
    def identity(self) -> tuple[str, str, str | None]:
        """Identifies the problem across an edit, which may change its message."""
        return self.rule, self.entity, self.fact


@dataclass(frozen=True)
class Report:
    """A graph's problems, the most severe first. It is `valid` if none is an error."""

    valid: bool
    problems: list[Problem]
