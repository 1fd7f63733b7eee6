"""What classification answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated

from pydantic import GetPydanticSchema

from ..core.notes import Note

#: Above this `none_score`, an image probably shows none of the candidates.
NONE_THRESHOLD = 0.5
#: Each is a `Note`, and in JSON a plain string.
Notes = Sequence[Annotated[Note, GetPydanticSchema(lambda _, handler: handler(str))]]


class Method(StrEnum):
    """Which evidence to use. `fused` becomes one of the others where only that one can work."""

    FUSED = "fused"
    DAN = "dan"
    TEXT = "text"


@dataclass(frozen=True)
class Prediction:
    """One candidate of a classification."""

    label: str
    #: The chance that it is right, if one of the candidates is.
    score: float


@dataclass(frozen=True)
class FactEvidence:
    """A fact that names a part of a candidate, and whether the image shows that part."""

    fact: tuple[str, str, str]
    #: How well the part's words match the image's best cells, in standard deviations above the usual.
    evidence: float
    supported: bool
    #: If it is seen: `most of the image`, or where it shows best, such as `top left`.
    where: str | None = None
    #: If it is seen: rows of a grid over the whole image, from 0 to 1.
    heat: list[list[float]] | None = None


@dataclass(frozen=True)
class Classification:
    """The answer for one image."""

    image: str
    #: Best first.
    predictions: list[Prediction]
    #: From 0 to 1: how much better some other category fits the image than any candidate does.
    none_score: float
    # Pydantic leaves out a field that has neither an argument nor a default.
    none_of_these: bool = field(init=False, default=False)
    #: The method that was used. A `Method`, `student`, or `small` for the fast path's own answers.
    method: str
    #: How the labels and categories were understood, and what a method had to go without.
    notes: Notes
    #: The best candidate's facts that the image settles, best supported first, if they were asked for.
    explanation: list[FactEvidence] | None = None
    #: The same for each of the best five.
    explanations: dict[str, list[FactEvidence]] | None = None
    #: The bands and the scaling that made the colours, unless the image is a plain picture.
    rendering: str | None = None
    #: The graph vectors that were used: `bundled`, or their folder. None if they played no part.
    vectors: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "none_of_these", self.none_score > NONE_THRESHOLD)

    @property
    def label(self) -> str:
        return self.predictions[0].label

    @property
    def score(self) -> float:
        return self.predictions[0].score


@dataclass(frozen=True)
class Tag:
    """One label of a tagging."""

    label: str
    score: float
    #: Whether the score reaches the label's threshold.
    present: bool
    threshold: float
    #: Whether it comes from the graph's words, because the head lacks the label.
    zero_shot: bool
    #: Rows of a grid over the whole image, from 0 to 1, if they were asked for. All 0 if the label is absent.
    heat: list[list[float]] | None = None


@dataclass(frozen=True)
class Tagging:
    """What was found in one image."""

    image: str
    #: Every label, best first.
    tags: list[Tag]
    notes: Notes
    rendering: str | None = None

    @property
    def labels(self) -> list[str]:
        """Those that are present."""
        return [tag.label for tag in self.tags if tag.present]
