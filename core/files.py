"""Bounded reads, atomic writes, and where recomputable things are kept."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import ConflictError, InputError

FilePath = str | os.PathLike[str]

_DRAFT = ".unfinished"
_DRAFT_LOCK = ".rskg-lock"
_STARTING_SECONDS = 60
# Listing a folder of more files for every write would take quadratic time, so it is cleared once.
_CROWDED = 2_000
_crowded_folders: set[Path] = set()


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("RSKG_CACHE") or platformdirs.user_cache_dir("rskg")).expanduser()


@contextmanager
def atomic_path(path: Path, expected: bytes | None = None) -> Iterator[Path]:
    """A path to write to, in a hidden folder. When the block ends, that file takes the place of `path`.
    So a crash or a full disk leaves the old file or the new one, never a part.

    With `expected`, the old file is replaced only if it still has that content.
    """
    import filelock

    path = path.resolve()  # replace a link's target, not the link
    path.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned_drafts(path.parent)
    with (
        naming(path),
        tempfile.TemporaryDirectory(_DRAFT, f".{path.name[:100]}.", path.parent) as folder,
        filelock.FileLock(Path(folder, _DRAFT_LOCK)),
    ):
        draft = Path(folder, path.name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        if expected is None:
            draft.replace(path)
        else:
            _replace_if_unchanged(path, draft, expected)


def _replace_if_unchanged(path: Path, draft: Path, expected: bytes) -> None:
    """A text editor takes no lock, and may save at any moment. A second name keeps the old file within reach, so
    that a save that lands during the swap can be put back."""
    conflict = ConflictError(f"Another program changed {path} during the edit, so nothing was written. Try again.")
    old = draft.with_name(f"{draft.name[:100]}.old")
    with suppress(OSError):  # some file systems have no hard links
        old.hardlink_to(path)
    stamps = file_stamps([path])
    if path.read_bytes() != expected or file_stamps([path]) != stamps:
        raise conflict
    draft.replace(path)
    if old.exists() and old.read_bytes() != expected:
        old.replace(path)
        raise conflict


def _clear_abandoned_drafts(parent: Path) -> None:
    """Delete what killed runs have left. A living writer holds its folder's lock, or is just about to."""
    import filelock

    if parent in _crowded_folders:
        return
    with suppress(OSError):
        names = os.listdir(parent)  # noqa: PTH208
        if len(names) > _CROWDED:
            _crowded_folders.add(parent)
        for folder in (parent / name for name in names if name.startswith(".") and name.endswith(_DRAFT)):
            with suppress(OSError):
                has_begun = any(file.name != _DRAFT_LOCK for file in folder.iterdir())
                if has_begun or time.time() - folder.stat().st_mtime > _STARTING_SECONDS:
                    with filelock.FileLock(folder / _DRAFT_LOCK, blocking=False):
                        shutil.rmtree(folder)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A full disk's error names no file, so the user couldn't tell which disk it is."""
    try:
        yield
    except OSError as error:
        if error.errno and (not error.filename or _DRAFT in str(error.filename)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise


def write_atomically(path: Path, content: bytes, expected: bytes | None = None) -> None:
    with atomic_path(path, expected) as draft:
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
