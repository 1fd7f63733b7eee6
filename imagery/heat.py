"""Pictures of where in an image a model found something."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from ..core.arrays import Floats, softmax, unit
from ..core.outputs import mark, output_path
from .fonts import caption_font

Heat = list[list[float]]

_OUTPUT = "heat map"
_PANEL = 320
_CAPTION = 26
_PANELS_ACROSS = 4
_GLOW = np.array([255, 190, 0])
# Evidence this far below the strongest cell's is dark.
_SPAN = 2.0
_LIKENESS_SCALE = 6.0
_HOT = 0.5
_MOST_OF_IT = 0.6
_PLACES = (("top left", "top", "top right"), ("left", "centre", "right"), ("bottom left", "bottom", "bottom right"))


def as_heat(evidence: ArrayLike) -> Heat:
    """A grid of evidence, from 0 at its weakest to 1 at its strongest."""
    grid = np.asarray(evidence, dtype=np.float64)
    return list(((grid - grid.min()) / max(np.ptp(grid), 1e-9)).round(3).tolist())


def locate(evidence: Floats, grid: Floats | None) -> Heat:
    """Where a thing is, from evidence in standard deviations, and an encoder's features of the same cells if there are
    any. The scale is fixed, so that a thing that fills the image lights all of it."""
    values = evidence.ravel()
    if grid is not None and grid.shape[:2] == evidence.shape and values.size > 1:
        values = _like_cells(grid) @ values
    level = (1 - (values.max() - values) / _SPAN).clip(0, 1)
    return list(level.reshape(evidence.shape).astype(np.float64).round(2).tolist())


def _like_cells(grid: Floats) -> Floats:
    """A row of weights for each cell. One cell's evidence is noisy, and its mean over the cells like it is not."""
    # The first half of a transformer's channels are from its middle layer, which knows more of textures.
    cells = grid.reshape(-1, grid.shape[-1])[:, : grid.shape[-1] // 2].astype(np.float32)
    cells = unit(cells - cells.mean(axis=0))
    cosines = cells @ cells.T
    # A cell counts for itself no more than the one most like it does.
    np.fill_diagonal(cosines, -1)
    np.fill_diagonal(cosines, cosines.max(axis=1))
    return softmax(_LIKENESS_SCALE * cosines)


def name_place(heat: Heat) -> str:
    """`most of the image`, or else the ninth of it that is hottest, such as `top left`."""
    if np.mean(np.array(heat) >= _HOT) >= _MOST_OF_IT:
        return "most of the image"
    ninths = np.kron(heat, np.ones((3, 3))).reshape(3, len(heat), 3, -1).mean(axis=(1, 3))
    row, column = divmod(int(ninths.argmax()), 3)
    return _PLACES[row][column]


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
