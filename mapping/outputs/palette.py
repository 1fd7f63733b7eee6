"""Colours for a map's classes, which follow their meaning and can be told apart."""

import colorsys
from collections.abc import Sequence
from itertools import product

import numpy as np

Colour = tuple[int, int, int]

# Okabe and Ito's colours, then Tol's muted ones, for readers with any common colour blindness.
_FIRST = "0072b2 e69f00 009e73 cc79a7 56b4e9 d55e00 f0e442 332288 88ccaa 882255 999933 aa4499 117733 ddcc77 777777"
_GREYS = [(level, level, level) for level in (205, 60, 130, 20, 235)]
# The distance in CIELAB at which small patches of two colours are easy to tell apart.
_DISTINCT = 20
_PALETTE_CHOICES = 50
_SRGB_TO_XYZ_SHARES = np.array([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]])


def choose_colours(fixed: Sequence[str | None], own: Sequence[str | None], bases: Sequence[str | None]) -> list[Colour]:
    """Each class gets its fixed colour, or else its own, or a shade of its base, or one from the palette.

    An own colour is shaded too if another is much like it. One more colour comes last: a grey, for `unknown`.
    """
    colours = {n: _levels(colour) for n, colour in enumerate(fixed) if colour}
    taken = _lab(list(colours.values()))
    palette = _palette(len(fixed) + _PALETTE_CHOICES)
    for n in sorted(set(range(len(fixed))) - set(colours), key=lambda n: (not own[n], not bases[n], n)):
        if base := own[n] or bases[n]:
            colours[n] = _first_distinct(_shades(_levels(base)), taken, _DISTINCT / 2 if own[n] else _DISTINCT)
        else:
            colours[n] = _first_distinct(palette[:_PALETTE_CHOICES], taken)
            palette.remove(colours[n])
        taken = np.vstack([taken, _lab([colours[n]])])
    return [*(colours[n] for n in range(len(fixed))), _first_distinct(_GREYS, taken)]


def _first_distinct(choices: Sequence[Colour], taken: np.ndarray, enough: float = _DISTINCT) -> Colour:
    """Or, if none is distinct, the one that is most so."""
    distances = np.linalg.norm(_lab(choices)[:, None] - taken, axis=2).min(axis=1, initial=enough)
    return choices[int(distances.argmax())]


def _shades(base: Colour) -> list[Colour]:
    """The nearest first."""
    hue, lightness, saturation = colorsys.rgb_to_hls(*(level / 255 for level in base))
    steps = sorted(product(range(-6, 7), range(-2, 3)), key=lambda step: abs(step[0]) + 2.5 * abs(step[1]))
    return [
        _from_hls(hue + 0.035 * turn, lightness + 0.08 * lighter, saturation)
        for lighter, turn in steps
        if not lighter or 0.12 < lightness + 0.08 * lighter < 0.88
    ]


def _palette(count: int) -> list[Colour]:
    colours = list(map(_levels, _FIRST.split()))
    return colours + [_from_hls(n * 0.618034, (0.3, 0.55, 0.75)[n % 3], 0.7) for n in range(len(colours), count)]


def _from_hls(hue: float, lightness: float, saturation: float) -> Colour:
    red, green, blue = colorsys.hls_to_rgb(hue % 1, lightness, saturation)
    return round(255 * red), round(255 * green), round(255 * blue)


def _levels(colour: str) -> Colour:
    red, green, blue = bytes.fromhex(colour.removeprefix("#"))
    return red, green, blue


def _lab(colours: Sequence[Colour]) -> np.ndarray:
    """CIELAB, with sRGB's curve taken as a plain power. Shape (colours, 3)."""
    shares = (np.reshape(colours, (-1, 3)) / 255) ** 2.2 @ _SRGB_TO_XYZ_SHARES.T
    x, y, z = np.where(shares > 0.008856, np.cbrt(shares), 7.787 * shares + 4 / 29).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])
