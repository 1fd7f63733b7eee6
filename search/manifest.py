"""What makes a folder an index: the file that names its format and its encoder."""

import json
import os
import uuid
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from ..core.errors import InputError, ModelError, describe_invalid
from ..core.files import write_atomically
from ..core.saved_model import EncoderRecord

FORMAT_VERSION = 1
MANIFEST_FILE = "rskg-index.json"
TABLE_FOLDER = "vectors.lance"


class Settings(BaseModel):
    """How images are read and cut. A later run uses them unless it is given others."""

    tiles: list[str] = []
    overlap: float = 0.5
    bands: tuple[str, ...] = ()
    stretch: tuple[float, float] | None = None
    nodata: float | None = None
    crs: str | None = None


class IndexManifest(BaseModel):
    format_version: int = FORMAT_VERSION
    encoder: EncoderRecord
    #: It tells this index from another that is made in its place.
    identifier: str = Field(default_factory=lambda: uuid.uuid4().hex)
    settings: Settings = Settings()
    #: Where the index lay when it was written to. Paths are relative to it, so they hold if it moves with its images.
    earlier_folders: list[str] = []
    #: The vectors that it had when a run last ended. None while a run is under way, or after one was stopped.
    vectors: int | None = None


def is_index(path: object) -> bool:
    names = (MANIFEST_FILE, TABLE_FOLDER)
    return isinstance(path, str | os.PathLike) and any(os.path.exists(Path(path, name)) for name in names)  # noqa: PTH110


def read_manifest(folder: Path) -> IndexManifest:
    if not is_index(folder):
        what = "is not an index" if folder.exists() else "doesn't exist"
        raise InputError(f"{folder} {what}. Make one with 'rskg index PATH --out DIR' (build_index in Python).")
    try:
        content = json.loads((folder / MANIFEST_FILE).read_bytes())
        # Checked first: a later format may have other fields.
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"The index {folder} was made by a later rskg (format {version}). Upgrade rskg.")
        return IndexManifest.model_validate(content)
    except FileNotFoundError as error:
        raise damaged(folder, f"it has no {MANIFEST_FILE}") from error
    except ValueError as error:
        reason = describe_invalid(error.errors()) if isinstance(error, ValidationError) else error
        raise damaged(folder, f"{MANIFEST_FILE}: {reason}") from error


def write_manifest(folder: Path, manifest: IndexManifest) -> None:
    write_atomically(folder / MANIFEST_FILE, (json.dumps(manifest.model_dump(mode="json"), indent=1) + "\n").encode())


def check_encoder(folder: Path, manifest: IndexManifest, used: EncoderRecord) -> None:
    if used.fingerprint != manifest.encoder.fingerprint:
        raise ModelError(
            f"The index {folder} holds vectors of '{manifest.encoder.name}', and those of '{used.name}' can't be "
            "compared with them. Use the index's encoder, or make a new index."
        )


class DamagedIndexError(InputError):
    """An index's own files can't be read."""


def damaged(folder: Path, reason: str) -> DamagedIndexError:
    return DamagedIndexError(
        f"The index {folder} is damaged ({reason}). Restore it from a copy, or delete it and run 'rskg index' again."
    )
