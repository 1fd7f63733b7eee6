"""The colours, fonts and saving of the figures of a graph and of its vectors."""

import io
import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..core.errors import InputError
from ..core.outputs import check_output, mark, write_output
from .vocabulary import Kind

# Tints of Okabe and Ito's colours, which people with any common colour blindness can tell apart.
FILLS = {Kind.SCENE: "#a9d6f5", Kind.ELEMENT: "#f7d48a", Kind.ATTRIBUTE: "#e6bcd4"}
LINES = {Kind.SCENE: "#0072b2", Kind.ELEMENT: "#b87f00", Kind.ATTRIBUTE: "#b0558a"}

_CJK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC", "WenQuanYi Zen Hei")
_MOST_PIXELS = 6_000


@contextmanager
def picture(path: Path, width: float, height: float, kinds: Iterable[Kind], output_kind: str) -> Iterator[Axes]:
    """Axes to draw on, sized in inches, which are saved as SVG or PNG with a legend of the kinds."""
    form = path.suffix.lower().lstrip(".")
    if form not in ("svg", "png"):
        raise InputError(f"Can't draw {path}: its extension must be .svg or .png.")
    check_output(path, output_kind)
    installed = {font.name for font in font_manager.fontManager.ttflist}
    fonts = ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)]
    style: Any = {"font.family": fonts, "svg.fonttype": "none", "svg.hashsalt": "rskg", "text.parse_math": False}
    with matplotlib.rc_context(style), warnings.catch_warnings(record=True, action="always") as caught:
        figure = Figure((width, height))
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        yield axes
        patches = [
            Patch(facecolor=FILLS[k], edgecolor=LINES[k], label=k) for k in sorted(set(kinds), key=list(Kind).index)
        ]
        if patches:
            axes.legend(handles=patches, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
        content = io.BytesIO()
        dpi = min(130, _MOST_PIXELS / max(width, height))
        metadata = {"Date": None, "Description": mark(output_kind)}
        figure.savefig(content, format=form, dpi=dpi, bbox_inches="tight", metadata=metadata)
    if form == "png" and any("missing from" in str(warning.message) for warning in caught or ()):
        logging.getLogger(__name__).warning(
            "No installed font has all these letters. Draw an SVG, or install Noto Sans CJK."
        )
    write_output(path, output_kind, content.getvalue())
