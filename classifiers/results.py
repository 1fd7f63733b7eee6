"""What classification answers."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class Method(StrEnum):
    FUSED = "fused"
    DAN = "dan"
    TEXT = "text"


@dataclass(frozen=True)
class Prediction:
    label: str
    #: A share of 1 among the candidates.
    score: float


@dataclass(frozen=True)
class Classification:
    image: str
    #: Best first.
    predictions: list[Prediction]
    #: The method that was used. `fused` becomes one of the others where only that one can work.
    method: Method
    #: How the labels and categories were understood, and what a method had to go without.
    notes: list[str]

    @property
    def label(self) -> str:
        return self.predictions[0].label
