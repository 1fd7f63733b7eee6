"""Files that hold several rasters: zip and tar archives, and NetCDF files with a variable a band."""

import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from ..core import limits
from ..core.errors import InputError, first_line

_TARS = (".tar", ".tar.gz", ".tgz")


@dataclass(frozen=True)
class Member:
    """A file in an archive, or a variable of a NetCDF file. GDAL reads it where it is.

    Args:
        container: The archive or the NetCDF file.
        name: Its path in the archive, or the variable's name.

    Example:
        >>> from pathlib import Path
        >>> band = Member(Path("product.zip"), "bands/B04.tif")
    """

    container: Path
    name: str
    #: Where it lies in a tar file, as a start and a size. GDAL can't look long names up there.
    span: tuple[int, int] = (0, 0)

    @property
    def gdal_path(self) -> str:
        path = self.container.absolute()
        if is_netcdf(path.name):
            return f'NETCDF:"{path}":{self.name}' if self.name else str(path)
        if not path.name.lower().endswith(_TARS):
            return f"/vsizip/{{{path}}}/{self.name}"
        tar = f"/vsigzip/{path}" if path.name.lower().endswith("gz") else path
        return f"/vsisubfile/{self.span[0]}_{self.span[1]},{tar}"

    def read_bytes(self) -> bytes:
        if is_netcdf(self.container.name):
            return self.container.read_bytes()
        with self.container.open("rb") as file, open_archive(file, self.container.name) as (_, read):
            return read(self.name)


def is_archive(name: str) -> bool:
    return name.lower().endswith((".zip", *_TARS))


def is_netcdf(name: str) -> bool:
    return name.lower().endswith((".nc", ".nc4"))


def is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX", "@eaDir"))


@contextmanager
def open_archive(file: IO[bytes], name: str) -> Iterator[tuple[dict[str, tuple[int, int]], Callable[[str], bytes]]]:
    """Its visible files with their starts and sizes, and a function that reads one."""
    try:
        if name.lower().endswith(_TARS):
            with tarfile.open(fileobj=file) as tar:
                entries = {entry.name.removeprefix("./"): entry for entry in tar if entry.isfile()}
                spans = {name: (entry.offset_data, entry.size) for name, entry in entries.items()}
                yield _visible(spans), lambda name: (tar.extractfile(entries[name]) or io.BytesIO()).read()
        else:
            with zipfile.ZipFile(file) as archive:
                spans = {entry.filename: (0, entry.file_size) for entry in archive.infolist() if not entry.is_dir()}
                yield _visible(spans), archive.read
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{name} can't be unpacked ({first_line(error)}). Download it again.") from error


def _visible(spans: dict[str, tuple[int, int]]) -> dict[str, tuple[int, int]]:
    limits.check_limit(len(spans), limits.ARCHIVE_FILES, "files in an archive")
    return {name: span for name, span in spans.items() if not any(map(is_hidden, PurePosixPath(name).parts))}
