"""The one format of every saved model: a folder with `manifest.json` and safetensors weights.

The weights file is named after its content and the manifest is replaced last, so a save that is
interrupted leaves the previous model whole.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import ModelError, describe_invalid
from .files import FilePath, cache_folder, write_atomically
from .outputs import check_not_input, is_forced

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"

Tensors = Mapping[str, NDArray[Any]]


class EncoderRecord(BaseModel):
    """Which image encoder made the features. `fingerprint` covers its weights and preprocessing."""

    model_config = ConfigDict(frozen=True)

    name: str
    revision: str | None
    fingerprint: str
    preprocessing: dict[str, Any]

    @property
    def source(self) -> str:
        """What to open for these very weights."""
        return f"{self.name}@{self.revision}" if self.revision else self.name

    def mismatch(self, used: EncoderRecord, model: str) -> str | None:
        """Why a model that was trained on this encoder can't run on another."""
        if used.fingerprint == self.fingerprint:
            return None
        return f"The {model} was trained on '{self.name}', and '{used.name}' has other weights or preprocessing."


class Manifest(BaseModel):
    """What a saved model is, and how it was made."""

    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    kind: str
    seed: int | None = None
    graph_fingerprint: str | None = None
    vectors_fingerprint: str | None = None
    encoder: EncoderRecord | None = None
    settings: dict[str, Any] = {}
    training_data: dict[str, Any] = {}
    metrics: dict[str, float | None] = {}
    labels: list[str] = []
    entities: list[str] = []
    relations: list[str] = []


class StoredManifest(Manifest):
    weights_sha256: str


@dataclass(frozen=True)
class SavedModel:
    manifest: Manifest
    tensors: Tensors


def save_model(folder: FilePath, model: SavedModel) -> None:
    folder = Path(folder)
    check_destination(folder, model.manifest.kind)
    previous = None
    with suppress(ModelError):
        previous = read_manifest(folder).weights_sha256
    weights = safetensors.numpy.save({name: np.asarray(t, order="C") for name, t in model.tensors.items()})
    digest = hashlib.sha256(weights).hexdigest()
    manifest = model.manifest.model_dump(mode="json") | {"weights_sha256": digest}
    write_atomically(_weights_file(folder, digest), weights)
    write_atomically(folder / MANIFEST_FILE, (json.dumps(manifest, indent=1) + "\n").encode())
    if previous not in (None, digest):
        _weights_file(folder, str(previous)).unlink(missing_ok=True)


def check_destination(folder: FilePath, kind: str) -> None:
    """Refuse a destination where saving would destroy something else. Call it before long training."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise ModelError(f"{folder} is a file, and a model is saved as a folder. Choose another path.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ModelError(f"Can't save to {folder}: {nearest} is not a folder that can be written to.")
    manifest = folder / MANIFEST_FILE
    # What rskg itself keeps in the cache is replaced even if it is damaged.
    if not manifest.exists() or folder.parent in (cache_folder() / "vectors", cache_folder() / "checkpoints"):
        return
    try:
        if (found := read_manifest(folder).kind) == kind:
            return
        reason = f"{folder} holds a '{found}' model, not a '{kind}' one."
    except ModelError as error:
        reason = str(error)
    check_not_input(manifest)
    if not is_forced():
        raise ModelError(f"{reason} Choose another folder, or replace it with --force (force=True in Python).")


def load_model(folder: FilePath, kind: str) -> SavedModel:
    folder = Path(folder)
    stored = read_manifest(folder)
    if stored.kind != kind:
        raise ModelError(f"{folder} holds a '{stored.kind}' model, and a '{kind}' one is needed here.")
    weights_file = _weights_file(folder, stored.weights_sha256)
    weights = weights_file.read_bytes() if weights_file.is_file() else b""
    if hashlib.sha256(weights).hexdigest() != stored.weights_sha256:
        raise ModelError(f"{weights_file} is missing or damaged. Restore it, or train the model again.")
    manifest = Manifest.model_validate(stored.model_dump())
    return SavedModel(manifest, safetensors.numpy.load(weights))


def _weights_file(folder: Path, digest: str) -> Path:
    return folder / f"weights-{digest[:12]}.safetensors"


def read_manifest(folder: Path) -> StoredManifest:
    path = folder / MANIFEST_FILE
    if not path.is_file():
        raise ModelError(f"{folder} is not a saved rskg model: it has no {MANIFEST_FILE}.")
    try:
        content = json.loads(path.read_bytes())
        # Checked first: a later format may have other fields.
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ModelError(f"{folder} was saved by a later rskg (format {version}). Upgrade rskg.")
        return StoredManifest.model_validate(content)
    except ValueError as error:
        reason = describe_invalid(error.errors()) if isinstance(error, ValidationError) else error
        raise ModelError(f"{path} is damaged or is not an rskg manifest ({reason}).") from error
