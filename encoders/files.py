"""A pretrained encoder's files: finding or downloading them, and telling one encoder from another."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import EncoderUnavailableError, ModelError, first_line
from ..core.files import cache_folder, write_atomically
from ..core.saved_model import EncoderRecord

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
# The bundled models were made on this commit, and any later edit of its config would change its fingerprint.
_DEFAULT_REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
#: It knows no words, but is better at telling which parts of a scene are alike.
DETAIL_ENCODER = "facebook/dinov2-small"
_REVISIONS = {DEFAULT_ENCODER: _DEFAULT_REVISION, DETAIL_ENCODER: "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
#: What the LD-GCN and DKD papers use.
RESNET_101 = "timm/resnet101.tv_in1k"

_ANSWER_SECONDS = 10
_SETTINGS_PATTERNS = ["*.json", "*.txt", "*.model"]
# In order of preference. Some well-known CLIP models are published only in the second form.
_WEIGHT_PATTERNS = ["model*.safetensors", "pytorch_model*.bin"]


@dataclass(frozen=True)
class EncoderFiles:
    folder: Path
    config: dict[str, Any]
    record: EncoderRecord

    @property
    def repair(self) -> str:
        if self.record.revision:
            return f"Delete {self.folder.parents[1]}, and it will be downloaded again."
        return f"Replace {self.folder}."

    @property
    def is_siglip(self) -> bool:
        return str(self.config.get("model_type")).startswith("siglip")

    @contextmanager
    def loading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # transformers passes on the errors of every model's own code
            raise ModelError(
                f"Can't load the encoder in {self.folder} ({first_line(error)}). "
                "It must be a whole image model in transformers' or timm's format."
            ) from error


def find_encoder(name: str | os.PathLike[str] | None = None) -> EncoderFiles:
    """The encoder in a folder, or of a Hugging Face name, which may end in `@revision`.
    The default is `$RSKG_ENCODER`, else SigLIP 2."""
    name = os.fspath(name or os.environ.get("RSKG_ENCODER") or DEFAULT_ENCODER)
    folder = Path(name).expanduser()
    if folder.is_dir():
        name, revision = str(folder.resolve()), None
    elif folder.is_absolute() or name.startswith(".") or folder.exists():
        raise ModelError(f"The encoder '{name}' is not a folder. Give a model's folder or its hub name.")
    else:
        name, _, wanted = name.partition("@")
        folder = _download(name, wanted or _REVISIONS.get(name, "main"))
        revision = folder.name
    weights = _weight_files(folder)
    config = read_settings(folder / "config.json")
    if not weights or not config:
        raise ModelError(f"'{name}' is not a transformers or timm model: it needs config.json and weights.")
    preprocessing = (
        read_settings(folder / "preprocessor_config.json")
        or read_settings(folder / "processor_config.json").get("image_processor")
        or config.get("pretrained_cfg", {})
    )
    identity = json.dumps([[_checked_digest(file) for file in weights], config, preprocessing], sort_keys=True)
    fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:32]
    record = EncoderRecord(name=name, revision=revision, fingerprint=fingerprint, preprocessing=preprocessing)
    return EncoderFiles(folder, config, record)


def _download(name: str, revision: str) -> Path:
    """The model's folder in the hub's cache. The network is used only until one download has finished."""
    # The hub's cache can't tell a finished download from an interrupted one without the network.
    key = hashlib.sha256(f"{name}@{revision}".encode()).hexdigest()[:32]
    finished = cache_folder() / "encoders" / f"{key}.download"
    with suppress(OSError, ValueError):
        folder = Path(os.fsdecode(finished.read_bytes()))
        if _weight_files(folder):
            return folder
    from huggingface_hub import repo_info, snapshot_download

    # The hub client raises its HTTP library's errors as well as its own.
    reason = None
    try:
        # The download would wait for good on a network that is silent.
        repo_info(name, revision=revision, timeout=_ANSWER_SECONDS)
    except Exception as error:
        reason = first_line(error)
    try:
        for pattern in _WEIGHT_PATTERNS:
            wanted = [*_SETTINGS_PATTERNS, pattern]
            folder = Path(
                snapshot_download(
                    name, revision=revision, allow_patterns=wanted, ignore_patterns="*/*", local_files_only=bool(reason)
                )
            )
            if _weight_files(folder):
                with suppress(OSError):
                    write_atomically(finished, os.fsencode(folder))
                return folder
    except Exception as error:
        reason = reason or first_line(error)
    reason = reason or "no transformers or timm weights arrived"
    raise EncoderUnavailableError(
        f"Can't download the encoder '{name}' ({reason}). Check the name and the network connection, "
        "or give the folder of a downloaded copy with --encoder or RSKG_ENCODER."
    )


def _weight_files(folder: Path) -> list[Path]:
    matches = (sorted(file for file in folder.glob(p) if file.is_file()) for p in _WEIGHT_PATTERNS)
    return next(filter(None, matches), [])


def read_settings(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError) as error:
        raise ModelError(f"{path} is damaged ({first_line(error)}). Download the encoder again.") from error


def _checked_digest(file: Path) -> str:
    """The hub's cache links to a blob that is named by its SHA-256. If older than its link, it is unchanged."""
    blob = file.resolve()
    if not (blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name)):
        return _digest(file)
    if blob.stat().st_mtime_ns > file.lstat().st_mtime_ns and _digest(file) != blob.name:
        raise ModelError(f"The encoder's weights are damaged. Delete {blob}, and they will be downloaded again.")
    return blob.name


def _digest(file: Path) -> str:
    """The file's SHA-256, remembered while the file is unchanged: weights run to gigabytes."""
    stat = file.stat()
    state = hashlib.sha256(os.fsencode(f"{file.resolve()} {stat.st_size} {stat.st_mtime_ns}")).hexdigest()
    memo = cache_folder() / "encoders" / f"{state[:32]}.sha256"
    with suppress(OSError):
        # It is stored twice, so that a damaged one is noticed.
        if len(twice := memo.read_bytes()) == 64 and twice[:32] == twice[32:] and len(set(twice)) > 1:
            return twice[:32].hex()
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").digest()
    with suppress(OSError):
        write_atomically(memo, 2 * digest)
    return digest.hex()
