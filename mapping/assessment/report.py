"""An assessment as one HTML file that loads nothing from elsewhere."""

import base64
import datetime
import io
from importlib.metadata import version
from pathlib import Path

import jinja2
import numpy as np
import shapely
from PIL import Image, ImageColor

from ...core.errors import InputError
from ...core.outputs import check_output, mark, write_output
from ...kg.legends import Legend
from ..outputs.palette import choose_colours
from . import wording
from .class_files import ClassFile
from .comparison import Comparison
from .records import Assessment

_REPORT = "accuracy report"
_PICTURE_SIDE = 900
# More would hide the map.
_MOST_POINTS = 3_000


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page, so end its name in .html: {path.with_suffix('.html')}")
    check_output(path, _REPORT)


def write_report(
    path: Path, assessment: Assessment, file: ClassFile, comparison: Comparison, legend: Legend | None
) -> None:
    colours = _colours(file, comparison, legend)
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    page = templates.get_template("assessment.html").render(
        assessment=assessment,
        wording=wording,
        # A client has no use for the analyst's folders.
        map_name=Path(assessment.map).name,
        reference_name=Path(assessment.reference).name,
        colours=colours,
        frame=file.frame,
        picture=_picture(file, comparison, colours),
        points=_points(comparison),
        longest=max(max(c.mapped_share, min(1, c.estimated_share + c.margin_share)) for c in assessment.classes),
        today=datetime.date.today().isoformat(),
        version=version("rskg"),
        mark=mark(_REPORT),
    )
    write_output(path, _REPORT, page.encode(errors="replace"))


def _colours(file: ClassFile, comparison: Comparison, legend: Legend | None) -> dict[str, str]:
    """Each class's colour: the map's own, or else the legend's."""
    items, own = comparison.classes.items, file.colours()
    listed = [legend.find(item.name) if legend else None for item in items]
    fixed = [
        (own.get(item.codes[0]) if item.codes else None) or (entry.map_color if entry else None)
        for item, entry in zip(items, listed, strict=True)
    ]
    colours = choose_colours(fixed, [None] * len(items), [None] * len(items))
    return {item.name: f"#{bytes(colour).hex()}" for item, colour in zip(items, colours, strict=False)}


def _picture(file: ClassFile, comparison: Comparison, colours: dict[str, str]) -> str:
    """The map as a PNG in base 64, transparent where it has no data."""
    codes, classes = file.overview(_PICTURE_SIDE), comparison.classes
    palette = np.zeros((len(codes.present) + 1, 4), np.uint8)
    for position, code in enumerate(codes.present):
        if code in classes.positions:
            palette[position] = ImageColor.getcolor(colours[classes.items[classes.positions[code]].name], "RGBA")
    content = io.BytesIO()
    Image.fromarray(palette[codes.positions]).save(content, "PNG")
    return base64.b64encode(content.getvalue()).decode()


def _points(comparison: Comparison) -> list[tuple[float, float, bool]]:
    """Where each point or polygon is, and whether the map gets most of it right."""
    seen = comparison.seen
    if comparison.design == "census" or len(comparison.shapes) > _MOST_POINTS:
        return []
    _, units = np.unique(seen.units, return_inverse=True)
    is_right = np.bincount(units, np.where(seen.mapped == seen.actual, seen.counts, -seen.counts)) > 0
    x, y = shapely.get_coordinates(shapely.centroid(comparison.shapes)).round(1).T.tolist()
    return list(zip(x, y, is_right.tolist(), strict=True))
