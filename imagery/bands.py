"""A scene's bands, what each measures, and which of them a model is shown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.errors import ImageError
from .sensors import sensor_roles

_COLOURS = ("red", "green", "blue")
_ROLES = (*_COLOURS, "coastal", "nir", "swir16", "swir22")


@dataclass(frozen=True)
class Band:
    #: Which of the scene's files holds it, and its number there.
    file: int
    number: int
    #: From its description or its file's name. It may be empty.
    name: str
    #: GDAL's colour interpretation, such as red, gray, palette, alpha or undefined.
    colour: str
    #: What it measures, such as `red` or `nir`, if that is known.
    role: str | None = None


def with_roles(bands: Sequence[Band], scene: str) -> list[Band]:
    """A role comes from a band's name, else from its number on a known sensor, else from its colour tag."""
    numbers = {role: number for number, role in sensor_roles(scene).items()}
    roles: dict[Band, str] = {}
    for role in _ROLES:
        named, numbered = ([band for band in bands if key in _keys(band.name)] for key in (role, numbers.get(role)))
        # GDAL calls any three bytes red, green and blue, so a name that says otherwise outweighs the tag.
        tagged = [band for band in bands if band.colour == role and not _is_telling(band)][:1]
        if matches := next((matches for matches in (named, numbered, tagged) if len(matches) == 1), None):
            roles.setdefault(matches[0], role)
    return [replace(band, role=roles.get(band)) for band in bands]


def choose_bands(bands: Sequence[Band], wanted: Sequence[str], scene: str) -> list[Band]:
    """Three bands, or one for grey or a palette. Where the file doesn't settle it, the user must."""
    if wanted:
        return [_find(bands, name, scene) for name in wanted]
    visible = [band for band in bands if band.colour != "alpha"] or list(bands)
    if len(visible) == 1:
        return visible
    coloured = [band for colour in _COLOURS for band in bands if band.role == colour]
    if len(coloured) == 3:
        return coloured
    if len(visible) == 3 and not any(map(_is_telling, visible)):
        return visible
    raise ImageError(
        scene,
        f"has {len(bands)} bands ({_listed(bands)}), and doesn't say which are red, green and blue. "
        "Name them in that order with --bands, such as --bands 3,2,1.",
    )


def _is_telling(band: Band) -> bool:
    """Whether its name says what it measures, and not merely where it stands."""
    is_position = bool(re.fullmatch(rf"(band|layer|channel)[ _]?0?{band.number}", band.name, re.IGNORECASE))
    telling = r"b\d+a?|red|green|blue|nir\d*|swir\d*|vv|vh|hh|hv"
    return not is_position and any(re.fullmatch(telling, key) for key in _keys(band.name))


def _find(bands: Sequence[Band], name: str, scene: str) -> Band:
    key = _key(name)
    if re.fullmatch(r"[0-9]{1,5}", name):
        has_numbered_files = bands[-1].file > 0 and all(re.fullmatch(r"b\d+a?", _key(band.name)) for band in bands)
        if has_numbered_files:
            key = f"b{int(name)}"  # among the files B2, B3 and B4, band 4 is B4
        elif 1 <= int(name) <= len(bands):
            return bands[int(name) - 1]
    by_name = [band for band in bands if key == _key(band.name)]
    by_word = [band for band in bands if key in _keys(band.name)]
    by_role = [band for band in bands if key == band.role]
    for matches in (by_name, by_word, by_role):
        if len(matches) == 1:
            return matches[0]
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
