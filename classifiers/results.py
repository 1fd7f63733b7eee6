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
    #: The chance that it is right, if one of the candidates is.
    score: float


@dataclass(frozen=True)
class FactEvidence:
    fact: tuple[str, str, str]
    #: How well the fact's other end matches the image, in standard deviations above the usual.
    evidence: float
    supported: bool


@dataclass(frozen=True)
class Classification:
    image: str
    #: Best first.
    predictions: list[Prediction]
    #: From 0 to 1: how much better some other category fits the image than any candidate does.
    none_score: float
    none_of_these: bool
    #: The method that was used. `fused` becomes one of the others where only that one can work.
    method: Method
    #: How the labels and categories were understood, and what a method had to go without.
    notes: list[str]
    #: The best candidate's facts, best supported first, if they were asked for.
    explanation: list[FactEvidence] | None = None

    @property
    def label(self) -> str:
        return self.predictions[0].label
