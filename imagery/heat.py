"""Pictures of where in an image a model found something."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from ..core.outputs import mark, output_path
from .fonts import caption_font

Heat = list[list[float]]

_OUTPUT = "heat map"
_PANEL = 320
_CAPTION = 26
_PANELS_ACROSS = 4
_GLOW = np.array([255, 190, 0])
# Evidence this far below the strongest cell's is dark.
_SPAN = 1.8
_HOT = 0.5
_MOST_OF_IT = 0.55
_WIDE_SPREAD = 0.3
_PLACES = (("top left", "top", "top right"), ("left", "centre", "right"), ("bottom left", "bottom", "bottom right"))


def as_heat(evidence: ArrayLike) -> Heat:
    """A grid of evidence, from 0 at its weakest to 1 at its strongest."""
    grid = np.asarray(evidence, dtype=np.float64)
    return list(((grid - grid.min()) / max(np.ptp(grid), 1e-9)).round(3).tolist())


def as_heat_of(evidence: ArrayLike, is_present: bool = True) -> Heat:
    """Where a thing is, from evidence in standard deviations. The scale is fixed, so that a thing that fills the
    image lights all of it. An absent thing lights none."""
    grid = np.asarray(evidence, dtype=np.float64)
    return list((is_present * (1 - (grid.max() - grid) / _SPAN).clip(0, 1)).round(2).tolist())


def name_place(heat: Heat) -> str:
    """Where a map is hot, such as 'top left', 'most of the image' or 'several places'."""
    is_hot = np.array(heat) >= _HOT
    if is_hot.mean() >= _MOST_OF_IT:
        return "most of the image"
    places = (np.argwhere(is_hot) + 0.5) / is_hot.shape
    row, column = (3 * places.mean(axis=0)).astype(int)
    # Hot cells at opposite edges have their mean in the centre, where there may be nothing.
    is_split = not (np.floor(3 * places) == (row, column)).all(axis=1).any()
    return "several places" if is_split or np.hypot(*places.std(axis=0)) > _WIDE_SPREAD else _PLACES[row][column]


def write_heat_maps(path: Path, image: Image.Image, heats: Mapping[str, Sequence[Sequence[float]]]) -> None:
    """A PNG of the image, followed by a captioned copy for each heat map, lit where that is hot."""
    scale = _PANEL / max(image.size)
    image = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    panels = {"": image} | {caption: _lit(image, heat) for caption, heat in heats.items()}
    across, (width, height) = min(len(panels), _PANELS_ACROSS), (_PANEL + 6, image.height + _CAPTION)
    sheet = Image.new("RGB", (across * width, math.ceil(len(panels) / across) * height), "white")
    for number, (caption, panel) in enumerate(panels.items()):
        left, top = number % across * width + 3, number // across * height
        sheet.paste(panel, (left, top + _CAPTION))
        ImageDraw.Draw(sheet).text((left, top + 5), caption[:40], "black", caption_font())
    text = PngInfo()
    text.add_text("Description", mark(_OUTPUT))
    with output_path(path, _OUTPUT) as draft:
        sheet.save(draft, "PNG", pnginfo=text)


def _lit(image: Image.Image, heat: Sequence[Sequence[float]]) -> Image.Image:
    smooth = Image.fromarray(np.array(heat, dtype=np.float32)).resize(image.size, Image.Resampling.BICUBIC)
    level = np.asarray(smooth).clip(0, 1)[..., None]
    glow = 0.45 * level**2
    return Image.fromarray((np.asarray(image) * (0.3 + 0.7 * level) * (1 - glow) + glow * _GLOW).astype(np.uint8))
