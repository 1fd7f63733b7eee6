"""Atomic writes, and where recomputable things are kept."""

from __future__ import annotations

import os
import secrets
import shutil
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("RSKG_CACHE") or platformdirs.user_cache_dir("rskg")).expanduser()


def write_atomically(path: Path, content: bytes) -> None:
    """Write so that a crash or a full disk leaves the old file or the new one, never a part."""
    path = path.resolve()  # replace a link's target, not the link
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
