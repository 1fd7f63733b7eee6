"""Which of a scene's bands are its red, green and blue."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from ..core.errors import ImageError

_COLOURS = ("red", "green", "blue")
# A band's number means a colour only once the file's name tells the sensor.
_SENSORS = {
    r"L[CO]0?[89][_\d]": ("b4", "b3", "b2"),
    r"L(E0?7|T0?[45])[_\d]": ("b3", "b2", "b1"),
    r"S2[A-D]_|T\d\d[A-Z]{3}_\d{8}|HLS\.[LS]30": ("b4", "b3", "b2"),
}


@dataclass(frozen=True)
class Band:
    #: Which of the scene's files holds it, and its number there.
    file: int
    number: int
    #: From its description or its file's name. It may be empty.
    name: str
    #: GDAL's colour interpretation, such as red, gray, palette, alpha or undefined.
    colour: str


def choose_bands(bands: Sequence[Band], wanted: Sequence[str], scene: str) -> list[Band]:
    """Three bands, or one for grey or a palette. Where the file doesn't settle it, the user must."""
    if wanted:
        return [_find(bands, name, scene) for name in wanted]
    visible = [band for band in bands if band.colour != "alpha"] or list(bands)
    if len(visible) == 1:
        return visible
    if coloured := _by_colour(bands, scene):
        return coloured
    if len(visible) == 3 and not any(_is_telling(band) for band in visible):
        return visible
    raise ImageError(
        scene,
        f"has {len(bands)} bands ({_listed(bands)}), and doesn't say which are red, green and blue. "
        "Name them in that order with --bands, such as --bands 3,2,1.",
    )


def _by_colour(bands: Sequence[Band], scene: str) -> list[Band] | None:
    choices = [_COLOURS, *(keys for start, keys in _SENSORS.items() if re.match(start, PurePath(scene).name))]
    for keys in choices:
        found = [[band for band in bands if key in _keys(band.name)] for key in keys]
        if all(len(matches) == 1 for matches in found):
            return [matches[0] for matches in found]
    # GDAL calls any three bytes red, green and blue, so names that say otherwise outweigh it.
    tagged = [next((band for band in bands if band.colour == colour), None) for colour in _COLOURS]
    usable = [band for band in tagged if band and (not _is_telling(band) or band.colour in _keys(band.name))]
    return usable if len(usable) == 3 else None


def _is_telling(band: Band) -> bool:
    """Whether its name says what it measures, and not merely where it stands."""
    keys = _keys(band.name)
    is_position = bool(re.fullmatch(rf"(band|layer|channel)[ _]?0?{band.number}", band.name, re.IGNORECASE))
    return not is_position and any(
        re.fullmatch(r"b\d+a?|red|green|blue|nir\d*|swir\d*|vv|vh|hh|hv", key) for key in keys
    )


def _find(bands: Sequence[Band], name: str, scene: str) -> Band:
    key = _key(name)
    is_a_file_a_band = bands[-1].file > 0
    if re.fullmatch(r"[0-9]{1,5}", name):
        # Among files B2, B3 and B4, band 4 is B4.
        if not (is_a_file_a_band and all(re.fullmatch(r"b\d+a?", _key(band.name)) for band in bands)):
            if 1 <= int(name) <= len(bands):
                return bands[int(name) - 1]
        else:
            key = f"b{int(name)}"
    for matches in ([b for b in bands if key == _key(b.name)], [b for b in bands if key in _keys(b.name)]):
        if len(matches) == 1:
            return matches[0]
    if key in _COLOURS and (coloured := _by_colour(bands, scene)):
        return coloured[_COLOURS.index(key)]
    raise ImageError(scene, f"has no band '{name}'. Its bands are: {_listed(bands)}.")


def _key(name: str) -> str:
    key = re.sub(r"[\W_]+", "", name.casefold())
    key = {"r": "red", "g": "green", "b": "blue", "nearinfrared": "nir"}.get(key, key)
    return re.sub(r"^b(?:and)?0*(?=\d)", "b", key)


def _keys(name: str) -> set[str]:
    """'SR_B4 (red)' answers to 'B4' and to 'red'. 'Red edge' and 'coastal blue' are not colours."""
    words = {_key(word) for word in re.split(r"[\W_]+", name) if len(word) > 1}
    return {_key(name), *(words - set(_COLOURS) if words & {"edge", "coastal", "near", "infra"} else words)}


def _listed(bands: Sequence[Band]) -> str:
    if bands[-1].file > 0:
        return ", ".join(band.name or str(n) for n, band in enumerate(bands, 1))
    shown = [f"{n} {band.name}".strip() for n, band in enumerate(bands[:20], 1)]
    return ", ".join(shown + ["..."] * (len(bands) > 20))
