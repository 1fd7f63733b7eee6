"""A map as a picture to hand on: beside its imagery, with a legend and a scale bar."""

import math
from pathlib import Path, PurePath

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rasterio.windows import Window

from ...imagery.fonts import caption_font
from ...imagery.rasters import Raster
from ..grid import TileGrid
from ..ground import pixel_metres
from .class_raster import ClassRaster, windows_of
from .key import MapKey
from .marks import MAP, is_map
from .pictures import mapped_imagery, save_picture
from .summary import Summary, outline, rough_hectares, rough_share

_PANEL = 1_000
# A map that is this many times wider than high goes under its imagery, and is drawn larger.
_WIDE = 1.6
_MARGIN, _LINE, _SWATCH, _INDENT = 32, 30, 20, 22
_MOST_ROWS, _MOST_LETTERS = 60, 48
_INK, _FAINT = "#202020", "#666666"
_NOTE = "The mapped area has not been checked against the ground. 'rskg assess' gives its accuracy and margins."


def write_sheet(path: Path, raster: Raster, grid: TileGrid, source: ClassRaster, key: MapKey, summary: Summary) -> None:
    extent, metres = grid.extent, pixel_metres(raster)
    # In true proportions, which pixels in degrees don't have.
    across, down = np.multiply((extent.width, extent.height), metres or 1).tolist()
    is_wide = across > _WIDE * down
    scale = _PANEL * (1.4 if is_wide else 1) / max(across, down)
    width, height = max(1, round(across * scale)), max(1, round(down * scale))
    imagery = mapped_imagery(raster, grid)
    is_enlarged = width > 3 * imagery.width
    imagery = imagery.resize((width, height), Image.Resampling.NEAREST if is_enlarged else Image.Resampling.LANCZOS)
    classes = _paint(source, extent, key, width, height)
    panels = {"Imagery": imagery, "Classes": classes}

    legend, room = _legend(key, summary, has_gaps=not np.asarray(classes)[..., 3].all()), max(width, 320)
    top = _MARGIN + 2 * _LINE + 12
    places = [(_MARGIN, top), (_MARGIN, top + height + 44) if is_wide else (2 * _MARGIN + room, top)]
    left, bottom = places[1][0], places[1][1] + height
    size = (
        max(left + room + legend.width + 2 * _MARGIN, round(_font(15).getlength(_NOTE)) + 2 * _MARGIN),
        max(bottom + 2 * _LINE, top + legend.height) + _LINE + _MARGIN,
    )
    sheet = Image.new("RGBA", size, "white")
    pen = ImageDraw.Draw(sheet)
    pen.text((_MARGIN, _MARGIN - 6), _short(PurePath(raster.name.partition("?")[0]).name), _INK, _font(26))
    for (caption, panel), (x, y) in zip(panels.items(), places, strict=True):
        pen.text((x, y - 26), caption, _FAINT, _font(17))
        pen.rectangle((x - 1, y - 1, x + width, y + height), outline=_FAINT)
        sheet.alpha_composite(panel, (x, y))
    sheet.paste(legend, (left + room + _MARGIN, top - 26))
    if metres:
        _draw_scale_bar(pen, left, bottom + 16, scale, room / 3, is_rough=max(across, down) > 500_000)
    pen.text((_MARGIN, size[1] - _MARGIN - 12), _NOTE, _FAINT, _font(15))
    save_picture(path, sheet, MAP, is_map)


def _paint(source: ClassRaster, extent: Window, key: MapKey, width: int, height: int) -> Image.Image:
    """Each point takes the class at its middle, so the picture has only the legend's colours."""
    rows, columns = (
        start + ((np.arange(side) + 0.5) * (stop - start) / side).astype(np.intp)
        for (start, stop), side in zip(extent.toranges(), (height, width), strict=True)
    )
    classes = np.empty((height, width), np.int16)
    for window in windows_of(extent):
        down, across = (
            slice(*np.searchsorted(places, span))
            for places, span in zip((rows, columns), window.toranges(), strict=True)
        )
        chosen = np.ix_(rows[down] - window.row_off, columns[across] - window.col_off)
        classes[down, across] = source.read(window)[0][chosen]
    colours = np.array([*((*c.colour, 255) for c in key.with_unknown), (0, 0, 0, 0)], np.uint8)
    return Image.fromarray(colours[classes])


def _legend(key: MapKey, summary: Summary, *, has_gaps: bool) -> Image.Image:
    rows, font = list(outline(summary.classes, summary.parents)), _font(17)
    shown, colours = rows[:_MOST_ROWS], {c.label: c.colour for c in key.with_unknown}
    is_placed = any(row.square_metres for _, row in rows)
    names = max([130, *(depth * _INDENT + _SWATCH + 10 + font.getlength(_short(row.label)) for depth, row in shown)])
    hectares = names + (max([90, *(font.getlength(rough_hectares(row)) for _, row in shown)]) + 24 if is_placed else 0)
    right = round(hectares + 80)
    legend = Image.new("RGB", (right, _LINE * (len(shown) + 3) + 6), "white")
    pen = ImageDraw.Draw(legend)

    def write(y: float, left: float, cells: tuple[str, str, str], ink: str) -> None:
        for x, cell, anchor in zip((left, hectares, right), cells, ("la", "ra", "ra"), strict=True):
            pen.text((x, y), cell, ink, font, anchor)

    write(0, 0, ("Mapped area", "hectares" if is_placed else "", "share"), _FAINT)
    pen.line((0, 25, right, 25), _FAINT)
    for line, (depth, row) in enumerate(shown, 1):
        x, y = depth * _INDENT, _LINE * line + 6
        if colour := colours.get(row.label):
            pen.rectangle((x, y, x + _SWATCH, y + _SWATCH), colour, _FAINT)
            x += _SWATCH + 10
        write(y, x, (_short(row.label), rough_hectares(row), rough_share(row)), _INK if colour else _FAINT)
    y = _LINE * (len(shown) + 1) + 6
    if hidden := len(rows) - len(shown):
        write(y, 0, (f"and {hidden} more", "", ""), _FAINT)
        y += _LINE
    if has_gaps:
        pen.rectangle((0, y, _SWATCH, y + _SWATCH), "white", _FAINT)
        write(y, _SWATCH + 10, ("not mapped", "", ""), _FAINT)
    return legend


def _draw_scale_bar(pen: ImageDraw.ImageDraw, x: int, y: int, scale: float, room: float, *, is_rough: bool) -> None:
    """The longest round distance that fits. `scale` is in points a metre."""
    power = 10.0 ** math.floor(math.log10(room / scale))
    metres = power * max(step for step in (1, 2, 5) if step == 1 or step * power * scale <= room)
    length = metres * scale
    for half, fill in enumerate((_INK, "white")):
        pen.rectangle((x + half * length / 2, y, x + (half + 1) * length / 2, y + 8), fill, _INK)
    text = f"{metres / 1000:,g} km" if metres >= 1000 else f"{metres:g} m"
    pen.text((x + length + 10, y + 4), f"{text} at the map's middle" if is_rough else text, _INK, _font(17), "lm")


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _MOST_LETTERS else text[: _MOST_LETTERS - 1] + "…"


def _font(size: int) -> ImageFont.FreeTypeFont:
    return caption_font().font_variant(size=size)
