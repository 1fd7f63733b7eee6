"""A preview of what the model will see."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from ...core.outputs import Recogniser, mark, output_path
from ...imagery.fonts import caption_font
from ...imagery.rasters import Raster
from ..areas import AreaReader, Areas, Tiles, draw_areas
from ..grid import TileGrid
from .marks import MAP_MARK, PREVIEW

_LONGEST_SIDE = 1_600
_SHORTEST_LONG_SIDE = 600
_LINE = 26
_SAMPLES = 6
_SAMPLE_SIDE = 224


def write_preview(
    path: Path,
    areas: Areas,
    renderings: Mapping[str, str],
    views: Areas | None = None,
    tone: Sequence[int] = range(256),
) -> None:
    """The first raster in the colours that the model gets, with its tiles, above some areas as it gets them.

    A map of pixels has `views` in place of tiles, and a `tone`: the level that each level is shown as.
    """
    grid = areas.grids[0] if isinstance(areas, Tiles) else None
    with areas.open(0) as raster:
        picture, caption = mapped_imagery(raster, grid), renderings[raster.name]
    picture = picture.point([*tone, *tone, *tone, *range(256)])
    factor = max(1, _SHORTEST_LONG_SIDE // max(picture.size))
    picture = picture.resize((picture.width * factor, picture.height * factor), Image.Resampling.NEAREST)
    if grid and not views and max(len(grid.rows), len(grid.columns)) <= 200:
        pen = ImageDraw.Draw(picture)
        for x in (grid.columns.edges[1:-1] - grid.columns.start) * picture.width / grid.extent.width:
            pen.line((x, 0, x, picture.height), "yellow")
        for y in (grid.rows.edges[1:-1] - grid.rows.start) * picture.height / grid.extent.height:
            pen.line((0, y, picture.width, y), "yellow")
    numbers = np.sort(draw_areas(views or areas, 4 * _SAMPLES))
    with closing(AreaReader(views or areas)) as read:
        samples = [chip.image for chip in read(numbers.tolist()) if chip.image]
    samples, step = samples[:: max(1, len(samples) // _SAMPLES)][:_SAMPLES], _SAMPLE_SIDE + 8
    sheet = Image.new("RGBA", (max(picture.width, step * len(samples)), _LINE + picture.height + step), "white")
    ImageDraw.Draw(sheet).text((4, 4), caption, "black", caption_font())
    sheet.alpha_composite(picture, (0, _LINE))
    for number, sample in enumerate(samples):
        sheet.paste(sample.resize((_SAMPLE_SIDE, _SAMPLE_SIDE)), (number * step, _LINE + picture.height + 8))
    save_picture(path, sheet, PREVIEW)


def mapped_imagery(raster: Raster, grid: TileGrid | None) -> Image.Image:
    """All that is mapped. The rest is transparent."""
    patch = raster.read(grid.extent if grid else None, _LONGEST_SIDE)
    valid = patch.valid
    if grid:
        valid = valid & grid.in_area(grid.extent, (valid.shape[0], valid.shape[1]))
    return Image.fromarray(np.dstack([patch.rgb, 255 * valid.astype(np.uint8)]))


def save_picture(path: Path, sheet: Image.Image, kind: str, recognise: Recogniser | None = None) -> None:
    text = PngInfo()
    text.add_text(MAP_MARK, "picture")
    text.add_text("rskg_output", mark(kind))
    with output_path(path, kind, recognise) as draft:
        sheet.convert("RGB").save(draft, "PNG", pnginfo=text, compress_level=3)
