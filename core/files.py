"""Bounded reads, atomic writes, and where recomputable things are kept."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

FilePath = str | os.PathLike[str]

_DRAFT = ".unfinished"


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("RSKG_CACHE") or platformdirs.user_cache_dir("rskg")).expanduser()


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A path to write to, alone in a hidden folder. When the block ends, that file takes the place of `path`.
    So a crash or a full disk leaves the old file or the new one, never a part."""
    path = path.resolve()  # replace a link's target, not the link
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming(path), tempfile.TemporaryDirectory(_DRAFT, _draft_prefix(path), path.parent) as folder:
        draft = Path(folder) / path.name
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A full disk's error names no file, so the user couldn't tell which disk it is."""
    try:
        yield
    except OSError as error:
        if error.errno and (not error.filename or _DRAFT in str(error.filename)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise


def clear_drafts(paths: Iterable[Path]) -> None:
    """Delete what runs that were killed while writing these files have left."""
    wanted = {(path.parent, _draft_prefix(path)) for path in map(Path.resolve, paths)}
    for parent in {parent for parent, _ in wanted}:
        for folder in parent.glob(f".*{_DRAFT}"):
            if (parent, folder.stem.rpartition(".")[0] + ".") in wanted:
                shutil.rmtree(folder, ignore_errors=True)


def _draft_prefix(path: Path) -> str:
    return f".{path.name[:100]}."


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_path(path) as draft:
        draft.write_bytes(content)


def file_stamps(paths: Iterable[Path]) -> list[tuple[int, int, int, int] | None]:
    """They change when the files do."""
    stats = (path.stat() if path.exists() else None for path in paths)
    return [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) if stat else None for stat in stats]


def read_bytes(path: Path, limit: int) -> bytes:
    if path.stat().st_size > limit:
        raise InputError(f"{path} is larger than the limit of {limit >> 20} MiB.")
    return path.read_bytes()


def read_text(path: Path, limit: int) -> str:
    return as_text(read_bytes(path, limit), str(path))


def as_text(content: bytes, origin: str) -> str:
    """UTF-8 or UTF-16, with its line ends as '\\n'."""
    try:
        return content.decode(json.detect_encoding(content)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{origin}, line {line}: the text is not UTF-8. Save it as UTF-8 ('CSV UTF-8' in Excel)."
        ) from error
