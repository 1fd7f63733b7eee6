"""What sampling and assessing give."""

from dataclasses import dataclass
from typing import Literal

from ...core.notes import Note


@dataclass(frozen=True)
class SampledClass:
    """One class of a map, as a stratum of a sample."""

    label: str
    code: int | None
    #: Points.
    count: int
    #: None where the map isn't placed on the Earth.
    mapped_square_metres: float | None


@dataclass(frozen=True)
class Sample:
    """The points that `sample_map` wrote."""

    out: str
    count: int
    classes: list[SampledClass]
    notes: list[Note]


@dataclass(frozen=True)
class ClassAccuracy:
    """One class of an assessed map. Accuracies and shares are from 0 to 1, and None where nothing was seen.

    Each margin is half the width of a 95% interval. Square metres are None where the map isn't placed on the Earth.
    """

    label: str
    #: Its pixel value. None for a class that only the reference has.
    code: int | None
    #: The reference's points, polygons or pixels that fall in it on the map.
    samples: int
    #: The share of what is mapped as this class that truly is.
    users_accuracy: float | None
    users_margin: float | None
    #: The share of this class on the ground that the map found.
    producers_accuracy: float | None
    producers_margin: float | None
    #: Intersection over union.
    iou: float | None
    mapped_share: float
    #: Adjusted for the map's errors.
    estimated_share: float
    margin_share: float
    mapped_square_metres: float | None
    estimated_square_metres: float | None
    margin_square_metres: float | None


@dataclass(frozen=True)
class Assessment:
    """A map's accuracy, and its classes' areas. `confusion` and `proportions` have a row for each class of the map
    and a column for each class of the reference, both in the order of `classes`."""

    map: str
    reference: str
    #: `stratified` for points from `sample_map`, `points` for others, `polygons`, or `census` for a reference that is
    #: counted pixel by pixel.
    design: Literal["stratified", "points", "polygons", "census"]
    #: The points, polygons or pixels that were used.
    samples: int
    #: The share of the area that has the right class.
    overall_accuracy: float
    overall_margin: float
    #: The share of the reference's own points or pixels that the map gets right, not weighted by area.
    agreement: float
    mean_iou: float
    #: The share of the map that the figures are about. It is under 1 for a census of a part.
    assessed_share: float
    classes: list[ClassAccuracy]
    #: Points or pixels.
    confusion: list[list[int]]
    #: Shares of the area.
    proportions: list[list[float]]
    #: The points or pixels that were left out because the map was taught with them.
    examples_left_out: int
    notes: list[Note]
