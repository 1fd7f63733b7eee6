"""The bands and the stretch that a model was trained with, which it then uses unless others are given."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter

from ..core.notes import Note, NoteKind
from ..core.saved_model import Manifest
from ..imagery.headers import read_header
from ..imagery.rendering import Rendering
from ..imagery.scaling import Scaling
from ..imagery.scenes import Scene

RENDERING_SETTINGS = ("bands", "stretch", "renders_pictures", "scaling")
_SCENES_CHECKED = 50


def rendering_settings(rendering: Rendering, scenes: Sequence[Scene]) -> dict[str, Any]:
    """What a manifest's settings keep of the way that these training scenes were rendered."""
    fitted = list(filter(None, scenes[0].shared.fitted.values())) if scenes and scenes[0].shared else []
    scaling = {"scaling": asdict(fitted[0])} if len(fitted) == 1 and not scenes[0].settled else {}
    if not rendering.bands and not rendering.stretch:
        return scaling
    headers = map(read_header, scenes[:: len(scenes) // _SCENES_CHECKED + 1])
    return scaling | {
        "bands": list(rendering.bands),
        "stretch": list(rendering.stretch or ()),
        "renders_pictures": any(header.is_picture for header in headers if header),
    }


def recall_rendering(manifest: Manifest, given: Rendering) -> tuple[Rendering, list[Note]]:
    """The given rendering, with what it leaves out taken from the manifest, and a note that says so."""
    settings = manifest.settings
    trained = Rendering(tuple(settings.get("bands", ())), tuple(settings.get("stretch", ())) or None)
    recalled = []
    if (fitted := settings.get("scaling")) and not given.stretch:
        trained = replace(trained, fitted=TypeAdapter(Scaling).validate_python(fitted))
        recalled.append("scaling")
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
