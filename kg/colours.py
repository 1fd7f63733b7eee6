"""Map colours, as people and GIS programs write them."""

import re

from PIL import ImageColor

from ..core.errors import InputError


def parse_colour(text: str) -> str:
    """'#CC4DF2', 'cc4df2', '204-077-242', '204, 77, 242' or a CSS colour, as '#cc4df2'."""
    colour = text.strip()[:100]
    if levels := re.fullmatch(r"(\d{1,3})[-,; ]+(\d{1,3})[-,; ]+(\d{1,3})(?:[-,; ]+255)?", colour):
        colour = "rgb({},{},{})".format(*levels.groups())
    elif re.fullmatch(r"[\da-fA-F]{6}", colour):
        colour = f"#{colour}"
    try:
        return "#" + bytes(ImageColor.getrgb(colour)[:3]).hex()
    except ValueError as error:
        raise InputError(f"'{text[:100]}' is not a colour. Write it like #1f78b4, or 31,120,180.") from error


def is_colour(text: str) -> bool:
    try:
        parse_colour(text)
    except InputError:
        return False
    return True
