"""A map as a picture over its raster, and a preview of what the model will see."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from ...core.outputs import Recogniser, mark, output_path
from ...imagery.fonts import caption_font
from ...imagery.rasters import Raster
from ..areas import AreaReader, Areas, Tiles, draw_areas, open_raster
from ..grid import TileGrid
from .legend import MAP, MAP_MARK, PREVIEW, class_colours, is_map

_LONGEST_SIDE = 1_600
_SHORTEST_LONG_SIDE = 600
_OPACITY = 0.5
_LINE = 26
_SAMPLES = 6
_SAMPLE_SIDE = 224


def write_overlay(path: Path, raster: Raster, grid: TileGrid, answers: NDArray[Any], labels: Sequence[str]) -> None:
    picture, colours = _whole(raster, grid), class_colours(len(labels))
    rows, columns = (
        np.searchsorted(axis.edges, axis.start + (np.arange(side) + 0.5) * (axis.stop - axis.start) / side) - 1
        for axis, side in ((grid.rows, picture.height), (grid.columns, picture.width))
    )
    classes = answers["label"].reshape(len(grid.rows), -1)[np.ix_(rows, columns)]
    pixels = np.array(picture)
    is_mapped = (classes >= 0) & (pixels[..., 3] > 0)
    pixels[is_mapped, :3] = pixels[is_mapped, :3] * (1 - _OPACITY) + np.array(colours)[classes[is_mapped]] * _OPACITY
    pixels[:-1][classes[:-1] != classes[1:], :3] = pixels[:, :-1][classes[:, :-1] != classes[:, 1:], :3] = 255
    shares = np.bincount(classes[is_mapped], minlength=len(labels)) / max(is_mapped.sum(), 1)
    present = sorted(set(np.unique(answers["label"]).tolist()) - {-1}, key=lambda number: -shares[number])

    font, captions = caption_font(), [f"{labels[n][:60]}  {shares[n]:.1%}" for n in present]
    width = picture.width + 60 + int(max(map(font.getlength, captions), default=0))
    sheet = Image.new("RGBA", (width, max(picture.height, _LINE * len(present) + 20)), "white")
    sheet.alpha_composite(Image.fromarray(pixels))
    pen = ImageDraw.Draw(sheet)
    for line, (number, caption) in enumerate(zip(present, captions, strict=True)):
        left, top = picture.width + 16, 12 + _LINE * line
        pen.rectangle((left, top, left + 18, top + 18), colours[number])
        pen.text((left + 28, top), caption, "black", font)
    _save(path, sheet, MAP, is_map)


def write_preview(path: Path, areas: Areas, renderings: Mapping[str, str]) -> None:
    """The first raster in the colours that the model gets, with its tiles, above some areas as it gets them."""
    grid = areas.grids[0] if isinstance(areas, Tiles) else None
    with open_raster(areas, 0) as raster:
        picture, caption = _whole(raster, grid), renderings[raster.name]
    if grid and max(len(grid.rows), len(grid.columns)) <= 200:
        pen = ImageDraw.Draw(picture)
        for x in (grid.columns.edges[1:-1] - grid.columns.start) * picture.width / grid.extent.width:
            pen.line((x, 0, x, picture.height), "yellow")
        for y in (grid.rows.edges[1:-1] - grid.rows.start) * picture.height / grid.extent.height:
            pen.line((0, y, picture.width, y), "yellow")
    numbers = np.sort(draw_areas(areas, 4 * _SAMPLES))
    with closing(AreaReader(areas)) as read:
        samples = [chip.image for chip in read(numbers.tolist()) if chip.image]
    samples, step = samples[:: max(1, len(samples) // _SAMPLES)][:_SAMPLES], _SAMPLE_SIDE + 8
    sheet = Image.new("RGBA", (max(picture.width, step * len(samples)), _LINE + picture.height + step), "white")
    ImageDraw.Draw(sheet).text((4, 4), caption, "black", caption_font())
    sheet.alpha_composite(picture, (0, _LINE))
    for number, sample in enumerate(samples):
        sheet.paste(sample.resize((_SAMPLE_SIDE, _SAMPLE_SIDE)), (number * step, _LINE + picture.height + 8))
    _save(path, sheet, PREVIEW)


def _whole(raster: Raster, grid: TileGrid | None) -> Image.Image:
    """All that is mapped. The rest is transparent."""
    patch = raster.read(grid.extent if grid else None, _LONGEST_SIDE)
    valid = patch.valid
    if grid:
        valid = valid & grid.in_area(grid.extent, (valid.shape[0], valid.shape[1]))
    picture = Image.fromarray(np.dstack([patch.rgb, 255 * valid.astype(np.uint8)]))
    factor = max(1, _SHORTEST_LONG_SIDE // max(picture.size))
    return picture.resize((picture.width * factor, picture.height * factor), Image.Resampling.NEAREST)


def _save(path: Path, sheet: Image.Image, kind: str, recognise: Recogniser | None = None) -> None:
    text = PngInfo()
    text.add_text(MAP_MARK, "picture")
    text.add_text("rskg_output", mark(kind))
    with output_path(path, kind, recognise) as draft:
        sheet.convert("RGB").save(draft, "PNG", pnginfo=text)
