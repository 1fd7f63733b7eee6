"""The bands and the stretch that a model was trained with, which it then uses unless others are given."""

from collections.abc import Sequence
from typing import Any

from ..core.notes import Note, NoteKind
from ..core.saved_model import Manifest
from ..imagery.rendering import Rendering
from ..imagery.scenes import Scene

RENDERING_SETTINGS = ("bands", "stretch", "renders_pictures")
_SCENES_CHECKED = 50


def rendering_settings(rendering: Rendering, scenes: Sequence[Scene]) -> dict[str, Any]:
    """What a manifest's settings keep of the way that these training scenes were rendered."""
    from ..imagery.headers import read_header  # loads GDAL, which a student at work may not need

    if not rendering.bands and not rendering.stretch:
        return {}
    headers = map(read_header, scenes[:: len(scenes) // _SCENES_CHECKED + 1])
    return {
        "bands": list(rendering.bands),
        "stretch": list(rendering.stretch or ()),
        "renders_pictures": any(header.is_picture for header in headers if header),
    }


def recall_rendering(manifest: Manifest, given: Rendering) -> tuple[Rendering, list[Note]]:
    """The given rendering, with what it leaves out taken from the manifest, and a note that says so."""
    settings = manifest.settings
    trained = Rendering(tuple(settings.get("bands", ())), tuple(settings.get("stretch", ())) or None)
    recalled = []
    if trained.bands and not given.bands:
        recalled.append(f"bands {','.join(trained.bands)}")
    if trained.stretch and not given.stretch:
        recalled.append(f"stretch {trained.stretch[0]:g},{trained.stretch[1]:g}")
    if not recalled:
        return given, []
    text = f"Using the {' and the '.join(recalled)} that the model was trained with"
    if not settings.get("renders_pictures"):
        trained, text = trained.except_pictures(), f"{text}, except for 8-bit RGB images"
    return given.filled_from(trained), [Note(f"{text}.", NoteKind.RENDERING)]
