"""A scene's bands, what each measures, and which of them a model is shown."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from ..core.errors import ImageError
from .sensors import sensor_roles

_COLOURS = ("red", "green", "blue")
# These measure heat, or the air, or all colours at once.
_NOT_SPECTRAL = ("pan", "cirrus", "lwir", "lwir11", "lwir12")
_ROLES = (*_COLOURS, "coastal", "nir", "swir16", "swir22", *_NOT_SPECTRAL)
_SPECTRAL_NAME = re.compile(
    r"(b|layer|channel)?\d+(a|nm|um)?|(coastal|blue|green|yellow|red|rededge|re|nir|swir)\d*|(near|shortwave)?infrared.*"
)
# These outweigh a number in the same name, as in ST_B10.
_OTHER_NAME = re.compile(r"st|thermal|tirs?\d*|lwir\d*|temperature|mask|msk|cloud|qa|nd[a-z]{2}|dem|dsm")
# By the number of bands.
_USUAL_ORDERS = {
    4: {"3,2,1": "a file that starts with blue, as most satellites' do", "1,2,3": "one that starts with red"},
    **{count: {"3,2,1": "Landsat 4 to 7", "4,3,2": "Landsat 8 or 9"} for count in (6, 7)},
    8: {"6,4,2": "PlanetScope", "5,3,2": "WorldView"},
    **{count: {"4,3,2": "Sentinel-2 and Landsat 8 or 9"} for count in (11, 12, 13)},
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
    #: What it measures, such as `red` or `nir`, if that is known.
    role: str | None = None


def named(band: Band, outer_name: str) -> Band:
    """With the name that its file's name or its product gives it. Its own description or colour tag outranks that."""
    own = band.name if is_telling(band) else band.colour if band.colour in _COLOURS else ""
    if not outer_name or band_key(outer_name) in _keys(own):
        return band if band.name or not outer_name else replace(band, name=outer_name)
    if not own:
        return replace(band, name=outer_name)
    adds_a_number = _number(outer_name) and not _number(own)
    return replace(band, name=f"{outer_name} ({own})" if adds_a_number else own)


def with_roles(bands: Sequence[Band], path: str) -> list[Band]:
    """A role comes from a band's name, else from its colour tag, else from its number on a known sensor."""
    by_sensor = sensor_roles(path, [_number(band.name) for band in bands])
    is_whole_file = str(len(bands)) == max(by_sensor, default="")
    tests: list[Callable[[Band, str], bool]] = [
        lambda band, role: band.name.casefold() == role,  # Sentinel-2 has both nir and nir08
        lambda band, role: band_key(band.name) == role,
        lambda band, role: role in _keys(band.name),
        # GDAL calls any three bytes red, green and blue, so a name that says otherwise outweighs the tag.
        lambda band, role: band.colour == role and not is_telling(band),
        lambda band, role: by_sensor.get(_number(band.name)) == role,
        lambda band, role: is_whole_file and by_sensor.get(str(band.number)) == role,
    ]
    roles: dict[Band, str] = {}
    for test, role in product(tests, _ROLES):
        matches = [band for band in bands if band not in roles and test(band, role)]
        if len(matches) == 1 and role not in roles.values():
            roles[matches[0]] = role
    return [replace(band, role=roles.get(band)) for band in bands]


def is_spectral(band: Band) -> bool:
    """Whether it may hold the ground's reflectance, and not a mask, an index, a height or a temperature."""
    keys = _keys(band.name)
    if band.role in _NOT_SPECTRAL or any(map(_OTHER_NAME.fullmatch, keys)):
        return False
    is_numbered = bool(re.search(r"[\W_]\d+$", band.name))  # as R names the layers of a stack
    return bool(band.role) or not band.name or is_numbered or any(map(_SPECTRAL_NAME.fullmatch, keys))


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
    if len(visible) == 3 and not any(map(is_telling, visible)):
        return visible
    raise ImageError(
        scene,
        f"has {len(bands)} bands ({_listed(bands)}), and doesn't say which are red, green and blue. "
        f"Name them in that order with --bands. {_advice(bands)}",
    )


def _advice(bands: Sequence[Band]) -> str:
    """Only choices that this scene accepts."""
    numbers = {_number(band.name) for band in bands}
    if len(bands) < 3:
        return f"For one band in grey, give --bands {_number(bands[0].name).upper() or 1}."
    if numbers >= {"b2", "b3", "b4"} or numbers >= {"b1", "b2", "b3"}:
        usual = {"B4,B3,B2": "Sentinel-2 and Landsat 8 or 9", "B3,B2,B1": "Landsat 4 to 7"}
        usual = {names: sensor for names, sensor in usual.items() if set(names.lower().split(",")) <= numbers}
    elif any(map(is_telling, bands)):
        names = ",".join(band_key(band.name) or str(band.number) for band in bands[:3])
        return f"For false colours, give --bands {names}."
    else:
        usual = _USUAL_ORDERS.get(len(bands)) or _USUAL_ORDERS[4]
    return f"Give {', or '.join(f'--bands {names} for {sensor}' for names, sensor in usual.items())}."


def is_telling(band: Band) -> bool:
    """Whether its name says what it measures, and not merely where it stands."""
    is_position = bool(re.fullmatch(rf"(band|layer|channel)[ _]?0?{band.number}", band.name, re.IGNORECASE))
    telling = r"b\d+a?|red|green|blue|nir\d*|swir\d*|vv|vh|hh|hv"
    return not is_position and any(re.fullmatch(telling, key) for key in _keys(band.name))


def _find(bands: Sequence[Band], name: str, scene: str) -> Band:
    key = band_key(name)
    if re.fullmatch(r"[0-9]{1,5}", name):
        has_numbered_files = bands[-1].file > 0 and all(_number(band.name) for band in bands)
        if has_numbered_files:
            key = f"b{int(name)}"  # among the files B2, B3 and B4, band 4 is B4
        elif 1 <= int(name) <= len(bands):
            return bands[int(name) - 1]
    by_name = [band for band in bands if key == band_key(band.name)]
    by_word = [band for band in bands if key in _keys(band.name)]
    by_role = [band for band in bands if key == band.role]
    for matches in (by_name, by_word, by_role):
        if len(matches) == 1:
            return matches[0]
    raise ImageError(scene, f"has no band '{name}'. Its bands are: {_listed(bands)}.")


def _number(name: str) -> str:
    """'b4' for 'SR_B04', and nothing for 'red'."""
    return min((key for key in _keys(name) if re.fullmatch(r"b\d+a?", key)), default="")


def band_key(name: str) -> str:
    key = re.sub(r"[\W_]+", "", name.casefold())
    key = {
        "r": "red",
        "g": "green",
        "b": "blue",
        "nearinfrared": "nir",
        "nir08": "nir",
        "swir1": "swir16",
        "swir2": "swir22",
    }.get(key, key)
    return re.sub(r"^b(?:and)?0*(?=\d)", "b", key)


def _keys(name: str) -> set[str]:
    """'SR_B4 (red)' answers to 'B4' and to 'red'. 'Red edge' and 'coastal blue' are not colours."""
    words = {band_key(word) for word in re.split(r"[\W_]+", name) if len(word) > 1}
    return {band_key(name), *(words - set(_COLOURS) if words & {"edge", "coastal", "near", "infra"} else words)}


def _listed(bands: Sequence[Band]) -> str:
    if bands[-1].file > 0:
        return ", ".join(band.name or str(n) for n, band in enumerate(bands, 1))
    shown = [f"{n} {band.name}".strip() for n, band in enumerate(bands[:20], 1)]
    return ", ".join(shown + ["..."] * (len(bands) > 20))
