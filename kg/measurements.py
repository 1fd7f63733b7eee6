"""Facts whose tail is a number: how large a thing is, and how it reflects infrared light."""

import math
import re
from typing import Any, NamedTuple

from ..core.errors import InputError
from .names import NameIndex
from .vocabulary import ONTOLOGY


class Range(NamedTuple):
    """From one number to another. A single number is both."""

    low: float
    high: float

    def __str__(self) -> str:
        return " to ".join(f"{end:.12g}" for end in dict.fromkeys(self))


class Quantity(NamedTuple):
    meaning: str
    allowed: Range
    example: str


SIZE = "size"
#: By the name that stands in a fact, in place of a relation.
QUANTITIES = {
    SIZE: Quantity("the typical length of one, in metres", Range(0.01, 1e7), "20 to 80"),
    "ndvi": Quantity("its vegetation index", Range(-1, 1), "0.6 to 0.9"),
    "nir": Quantity("the share of near-infrared light that it reflects", Range(0, 1), "0.2 to 0.5"),
    "swir": Quantity("the share of light at 1.6 micrometres that it reflects", Range(0, 1), "0 to 0.05"),
}
#: From each quantity's property to its name.
PROPERTIES = {ONTOLOGY + name: name for name in QUANTITIES}
#: Pairs of a quantity's name and its range, sorted.
Measurements = tuple[tuple[str, Range], ...]

_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) ?(km|m|%)?"
_RANGE = re.compile(rf"{_NUMBER}(?: ?(?:to|\.\.|-|\u2013) ?{_NUMBER})?")
_UNITS = {"m": 1.0, "km": 1000.0, "%": 0.01}


def quantity_named(name: str) -> str | None:
    """`rskg:size` is `size` too. It is for graphs that have a relation of their own called `size`."""
    return key if (key := name.strip().lower().removeprefix("rskg:")) in QUANTITIES else None


def measured_by(relation: str, relations: NameIndex[Any]) -> str | None:
    """The quantity that stands in a fact in place of a relation. A graph's own relation of that name comes first."""
    return None if relations.bearers(relation) else quantity_named(relation)


def parse_range(quantity: str, text: str) -> Range:
    """'40', '20 to 80 m', '2 km' or '0.6 to 0.9'."""
    meaning, allowed, example = QUANTITIES[quantity]
    match = _RANGE.fullmatch(" ".join(text.lower().replace("\u2212", "-").split())[:100])
    units = {unit for unit in match.group(2, 4) if unit} if match else set()
    if match and units <= ({"m", "km"} if quantity == SIZE else {"%"}):
        low = float(match[1]) * _UNITS.get(match[2] or match[4], 1)
        high = float(match[3]) * _UNITS.get(match[4] or match[2], 1) if match[3] else low
        if math.isfinite(high) and allowed.low <= low <= high <= allowed.high:
            return Range(float(f"{low:.12g}"), float(f"{high:.12g}"))
    raise InputError(
        f"'{text[:100]}' is no value for {quantity}, which is {meaning}. "
        f"Give a number or a range within {allowed}, such as '{example}'."
    )
