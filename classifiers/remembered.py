"""The bands and the stretch that a model was trained with, which it then uses unless others are given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..imagery.scenes import Rendering, Scene

RENDERING_SETTINGS = ("bands", "stretch", "renders_pictures")
_SCENES_CHECKED = 50


def rendering_settings(rendering: Rendering, scenes: Sequence[Scene], *, any_format: bool = False) -> dict[str, Any]:
    """What a manifest's settings keep of the way that these training scenes were rendered."""
    from ..imagery.headers import read_header  # loads GDAL, which a student at work may not need

    if not rendering.bands and not rendering.stretch:
        return {}
    headers = (read_header(scene, any_format=any_format) for scene in scenes[:: len(scenes) // _SCENES_CHECKED + 1])
    return {
        "bands": list(rendering.bands),
        "stretch": list(rendering.stretch or ()),
        "renders_pictures": any(header.is_picture for header in headers if header),
    }


def recall_rendering(settings: Mapping[str, Any], given: Rendering) -> tuple[Rendering, list[str]]:
    """The given rendering, with what it leaves out taken from a manifest's settings, and a note that says so."""
    trained = Rendering.parse(settings.get("bands"), settings.get("stretch"))
    recalled = []
    if trained.bands and not given.bands:
        recalled.append(f"bands {','.join(trained.bands)}")
    if trained.stretch and not given.stretch:
        recalled.append(f"stretch {trained.stretch[0]:g},{trained.stretch[1]:g}")
    if not recalled:
        return given, []
    is_borrowed = not settings.get("renders_pictures")
    rendering = Rendering(
        given.bands or trained.bands, given.stretch or trained.stretch, is_borrowed=is_borrowed, given=given
    )
    exception = ", except for 8-bit RGB images" if is_borrowed else ""
    return rendering, [f"Using the {' and the '.join(recalled)} that the model was trained with{exception}."]
