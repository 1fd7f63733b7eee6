"""Map colours, as people and GIS programs write them."""

import re
from contextlib import suppress

from PIL import ImageColor

from ..core.errors import InputError


def parse_colour(text: str) -> str:
    """'#CC4DF2', 'cc4df2', '204-077-242', '(204, 77, 242)' or a CSS colour, as '#cc4df2'. Opacity is dropped."""
    colour = text.strip()[:100].lower()
    inside = re.sub(r"^(?:rgba?)?[(\[](.*)[)\]]$", r"\1", colour).strip()
    if match := re.fullmatch(r"(\d{1,3})[-,;:/\s]+(\d{1,3})[-,;:/\s]+(\d{1,3})(?:[-,;:/\s]+[\d.]{1,5})?", inside):
        if max(levels := [int(level) for level in match.groups()]) <= 255:
            return "#" + bytes(levels).hex()
    elif match := re.fullmatch(r"(?:#|0x)?([\da-f]{6})", colour):
        return f"#{match[1]}"
    else:
        with suppress(ValueError):
            return "#" + bytes(ImageColor.getrgb(colour.replace(" ", ""))[:3]).hex()
    raise InputError(f"'{text[:100]}' is not a colour. Write it like #1f78b4, or 31,120,180.")


def is_colour(text: str) -> bool:
    try:
        parse_colour(text)
    except InputError:
        return False
    return True
