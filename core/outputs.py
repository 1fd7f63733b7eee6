"""The one rule for every file that rskg writes for a user.

An output never replaces an input or the active graph. It replaces another file only if that is the same kind of
rskg output, or with `force`. A file is known as such by a mark inside it. Files that people edit, such as tables and
graphs, carry no mark: the cache remembers their digests, so they are replaced only while they are unchanged.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import rskg_data

from .errors import InputError
from .files import atomic_path, cache_folder

_MARKED_BYTES = 2**20
_inputs: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())
_is_forced: ContextVar[bool] = ContextVar("force", default=False)

#: Tells whether a file is of a kind, for formats in which the mark can't be found by searching.
Recogniser = Callable[[Path], bool]


@contextmanager
def protecting(*inputs: object, force: bool = False) -> Iterator[None]:
    """Inside the block, no output replaces one of these inputs. Those that aren't paths are passed over.
    `force` lets outputs replace other files."""
    paths = [Path(os.path.expanduser(item)) for item in inputs if isinstance(item, str | os.PathLike)]  # noqa: PTH111
    inputs_before, force_before = _inputs.set((*_inputs.get(), *paths)), _is_forced.set(force or is_forced())
    try:
        yield
    finally:
        _inputs.reset(inputs_before)
        _is_forced.reset(force_before)


def is_forced() -> bool:
    return _is_forced.get()


def mark(kind: str) -> str:
    """The text to put in a file's metadata, within a MiB of its start or its end."""
    return f"rskg-output({kind})"


def has_mark(path: Path, kind: str) -> bool:
    with path.open("rb") as file:
        start = file.read(_MARKED_BYTES)
        file.seek(max(len(start), path.stat().st_size - _MARKED_BYTES))
        return mark(kind).encode() in start + file.read()


def check_output(path: Path, kind: str, recognise: Recogniser | None = None) -> None:
    """Raise if the output may not be written. Call it before long work."""
    check_not_input(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file's name.")
    if not path.is_file() or not path.stat().st_size or is_forced():
        return
    if not ((recognise(path) if recognise else has_mark(path, kind)) or _is_unchanged(path, kind)):
        raise InputError(
            f"{path} already exists, and is not an unchanged {kind} that rskg wrote. "
            "Choose another name, or replace it with --force (force=True in Python)."
        )


def check_not_input(path: Path) -> None:
    if rskg_data.FOLDER in path.resolve().parents and path.suffix == ".ttl":
        raise InputError(f"{path} is a bundled graph. Choose another name.")
    if not path.exists():
        return
    # A saved model is a folder, and is lost with its manifest.
    inputs = [item / "manifest.json" if os.path.isdir(item) else item for item in _inputs.get()]  # noqa: PTH112
    for item in [*inputs, Path(os.environ.get("RSKG_GRAPH", "")).expanduser()]:
        with suppress(OSError, ValueError):  # it is missing, or is text that only might have been a path
            if item.is_file() and path.samefile(item):
                raise InputError(f"{path} is an input or the active graph, and is never replaced. Choose another name.")


@contextmanager
def output_path(path: Path, kind: str, recognise: Recogniser | None = None) -> Iterator[Path]:
    """A path to write to. When the block ends, that file takes the place of `path`, if the rule allows it."""
    check_not_input(path)
    with atomic_path(path) as draft:
        yield draft
        digest = _digest(draft)
        if not (path.is_file() and path.stat().st_size == draft.stat().st_size and _digest(path) == digest):
            check_output(path, kind, recognise)
        needs_record = not has_mark(draft, kind)
    if needs_record:
        with suppress(OSError):  # without its record, the file is only protected more
            _record(path, kind).parent.mkdir(parents=True, exist_ok=True)
            _record(path, kind).write_bytes(digest)


def write_output(path: Path, kind: str, content: bytes) -> None:
    with output_path(path, kind) as draft:
        draft.write_bytes(content)


def write_outputs(contents: Mapping[Path, bytes], kind: str) -> None:
    """Files that belong together. If one may not be written, none is."""
    for path, content in contents.items():
        check_not_input(path)
        if not (path.is_file() and _digest(path) == hashlib.sha256(content).digest()):
            check_output(path, kind)
    for path, content in contents.items():
        write_output(path, kind, content)


def _is_unchanged(path: Path, kind: str) -> bool:
    record = _record(path, kind)
    return record.is_file() and record.read_bytes() == _digest(path)


def _record(path: Path, kind: str) -> Path:
    return cache_folder() / "outputs" / hashlib.sha256(os.fsencode(f"{kind} {path.resolve()}")).hexdigest()[:32]


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
