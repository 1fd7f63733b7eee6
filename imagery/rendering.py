"""How a scene's bands become the colours that a model sees."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core.errors import InputError
from .scaling import Scaling

Bands = str | Sequence[str | int] | None
Stretch = str | Sequence[float] | None


@dataclass(frozen=True)
class Rendering:
    """What is left out is worked out from each scene. Public functions parse their `bands` and `stretch` into one."""

    #: Red, green and blue, or one band for grey. Each is a number from 1, a name, or a role such as `nir`.
    bands: tuple[str, ...] = ()
    #: The pixel values that become black and white.
    stretch: tuple[float, float] | None = None
    #: A value that marks gaps, besides any that the file names.
    nodata: float | None = None
    #: @private What a model's training images were scaled by, for scenes whose units are unknown.
    fitted: Scaling | None = None
    #: What applies to 8-bit RGB pictures instead, if they are an exception.
    pictures: Rendering | None = None

    @classmethod
    def parse(cls, bands: Bands, stretch: Stretch = None, nodata: float | None = None) -> Rendering:
        names = tuple(str(band).strip() for band in _parts(bands))
        if len(names) not in (0, 1, 3) or not all(names):
            raise InputError("Give three bands, for red, green and blue, or one for grey. For example: 4,3,2.")
        try:
            ends = [float(value) for value in _parts(stretch)]
        except ValueError:
            ends = [math.nan]
        if ends and not (len(ends) == 2 and -math.inf < ends[0] < ends[1] < math.inf):
            raise InputError("A stretch is the value for black and a higher one for white. For example: 0,3000.")
        return cls(names, (ends[0], ends[1]) if ends else None, nodata)

    @property
    def for_pictures(self) -> Rendering:
        return self.pictures or self

    def except_pictures(self) -> Rendering:
        """For images that it wasn't chosen for, such as examples. Those that are 8-bit RGB stay as they are."""
        return replace(self, pictures=Rendering())

    def filled_from(self, fallback: Rendering) -> Rendering:
        has_exception = self.pictures or fallback.pictures
        return Rendering(
            bands=self.bands or fallback.bands,
            stretch=self.stretch or fallback.stretch,
            nodata=fallback.nodata if self.nodata is None else self.nodata,
            fitted=self.fitted or fallback.fitted,
            pictures=self.for_pictures.filled_from(fallback.for_pictures) if has_exception else None,
        )


def _parts(value: str | Sequence[Any] | None) -> Sequence[Any]:
    return value.split(",") if isinstance(value, str) and value else value or ()
