"""What validation finds."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    """From most to least severe."""

    ERROR = "error"
    WARNING = "warning"
    INFO = "info"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


@dataclass(frozen=True)
class Problem:
    severity: Severity
    entity: str
    rule: str
    message: str
    fix: str
    #: The offending fact, where one entity can break a rule in several.
    fact: str | None = None

    @property
    def identity(self) -> tuple[str, str, str | None]:
        """What makes it the same problem after an edit, which may change its wording."""
        return self.rule, self.entity, self.fact
