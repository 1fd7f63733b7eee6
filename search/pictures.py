"""Hits as pictures: thumbnails, and a contact sheet of them."""

import io
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, PngImagePlugin

from ..core.errors import ImageError
from ..core.outputs import mark, write_output
from ..core.threads import map_on_threads
from ..imagery.fonts import caption_font
from ..imagery.images import read_image
from ..imagery.scenes import Settled
from .index import Index
from .results import SHEET, Hit
from .snapshot import Snapshot
from .sources import read_source

SIDE = 224
_GAP = 8
_CAPTION = 42
_FEWEST_COLUMNS = 5


def thumbnails(index: Index, hits: Sequence[Hit], side: int = SIDE) -> list[Image.Image | None]:
    """A picture of each hit, in the colours that the encoder saw. None where its file can't be read.

    Args:
        index, hits: An index, and some hits from it.
        side: The most pixels that a picture has across and down.

    Example:
        >>> build_index("tiles/", "my-index")
        >>> index = Index("my-index")
        >>> pictures = thumbnails(index, index.search("harbor").hits)
    """

    def read(snapshot: Snapshot) -> list[Image.Image | None]:
        rows = snapshot.rows_with([int(hit.id.partition(":")[2]) for hit in hits], ["source", "image"])
        return list(map_on_threads(lambda pair: _thumbnail(snapshot, *pair, side), zip(hits, rows, strict=True)))

    return index.reading(read) if hits else []


def _thumbnail(snapshot: Snapshot, hit: Hit, row: dict[str, Any] | None, side: int) -> Image.Image | None:
    if not row:
        return None
    source = read_source(row["source"], snapshot.folder)
    try:
        scene = source.scene(row["image"], snapshot.places)
        if hit.window and source.scaling:
            from rasterio.windows import Window

            from ..imagery.rasters import Raster

            # With its scaling known, only the window is read.
            with Raster(replace(scene, settled=Settled((), None, source.scaling))) as raster:
                if (raster.width, raster.height) != source.size:
                    return None
                image = Image.fromarray(raster.read(Window(*hit.window), side).rgb)
        else:
            image = read_image(scene, least_side=side)
    except ImageError:
        return None
    image.thumbnail((side, side))
    return image


def write_sheet(path: Path, index: Index, hits: Sequence[Hit]) -> None:
    columns = max(1, min(len(hits), max(_FEWEST_COLUMNS, math.isqrt(len(hits)))))
    width, height = SIDE + _GAP, SIDE + _CAPTION + _GAP
    sheet = Image.new("RGB", (columns * width + _GAP, max(1, math.ceil(len(hits) / columns)) * height + _GAP), "white")
    draw, font = ImageDraw.Draw(sheet), caption_font()
    for number, (hit, image) in enumerate(zip(hits, thumbnails(index, hits), strict=True)):
        left, top = _GAP + number % columns * width, _GAP + number // columns * height
        draw.rectangle((left, top, left + SIDE - 1, top + SIDE - 1), "gainsboro")
        if image:
            scale = SIDE / max(image.size)
            sheet.paste(image.resize((math.ceil(image.width * scale), math.ceil(image.height * scale))), (left, top))
        else:
            draw.text((left + SIDE / 2, top + SIDE / 2), "The file can't be read", "black", font, "mm")
        verdict = "" if hit.fits else "  may not fit"
        draw.text(
            (left, top + SIDE + 2), f"{number + 1}.  {hit.score:.2f}{verdict}", "firebrick" if verdict else 0, font
        )
        name = " ".join(_caption(hit).split())[-80:]
        while font.getlength(name) > SIDE:
            name = f"…{name[2:]}"
        draw.text((left, top + SIDE + 21), name, "dimgray", font)
    content, text = io.BytesIO(), PngImagePlugin.PngInfo()
    text.add_text("Description", mark(SHEET))
    if path.suffix.lower() == ".png":
        sheet.save(content, "PNG", pnginfo=text, compress_level=1)
    else:
        sheet.save(content, "JPEG", comment=mark(SHEET), quality=90)
    write_output(path, SHEET, content.getvalue())


def _caption(hit: Hit) -> str:
    if hit.window and hit.longitude is not None:
        return f"{hit.longitude:.5f}, {hit.latitude:.5f}"
    return Path(hit.image).name + (" at {}, {}".format(*hit.window) if hit.window else "")
