"""The font of captions and legends."""

from functools import cache
from pathlib import Path

from PIL import ImageFont


@cache
def caption_font() -> ImageFont.FreeTypeFont:
    """Pillow's own has only ASCII letters."""
    import matplotlib

    return ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf", 15)
