"""How each point of a sample was drawn, in a form that tells nothing to the person who labels it.

A point's `draw` holds its stratum and that stratum's area. With them, a sample still gives unbiased estimates for
another map of the same place. A column survives any export of the file, which a layer's metadata would not.
"""

import hashlib
import re
import struct
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

DRAW_FIELD = "draw"
_LAYOUT = struct.Struct("<Hf2s")
_CHECK = b"rs"
# The letter keeps a spreadsheet from taking it for a number.
_FORM = re.compile(r"d([0-9a-f]{6})([0-9a-f]{16})")


class Stratum(NamedTuple):
    number: int
    #: In square metres, or in pixels.
    area: float


def write_draw(point: int, stratum: Stratum) -> str:
    salt = point.to_bytes(3, "big")
    return f"d{salt.hex()}{_masked(_LAYOUT.pack(*stratum, _CHECK), salt).hex()}"


def read_draw(text: str) -> Stratum | None:
    if not (found := _FORM.fullmatch(text)):
        return None
    number, area, check = _LAYOUT.unpack(_masked(bytes.fromhex(found[2]), bytes.fromhex(found[1])))
    return Stratum(number, area) if check == _CHECK and 0 < area < float("inf") else None


def design_weights(strata: Sequence[Stratum]) -> list[float]:
    """The area that each point stands for."""
    counts = Counter(strata)
    return [stratum.area / counts[stratum] for stratum in strata]


def _masked(content: bytes, salt: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(content, hashlib.sha256(salt).digest(), strict=False))
