"""Telling whether a raster on a server has changed."""

import hashlib
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import rasterio
from rasterio.errors import RasterioError

from ..core.threads import without_warnings
from ..imagery.datasets import GDAL_SETTINGS, open_dataset
from ..imagery.scenes import Scene, is_url

_FIRST_BYTES = 2**18


def forget_downloads(scenes: Sequence[Scene]) -> None:
    """GDAL keeps what it has downloaded until the process ends, even if the file on the server changes."""
    # rasterio can't empty that cache, but under this setting GDAL drops a file's part of it on closing the file.
    with rasterio.Env(CPL_VSIL_CURL_NON_CACHED="/vsi", GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"), without_warnings():
        for source in _sources(scenes):
            with suppress(RasterioError):  # reading it will say what is wrong
                rasterio.open(source, driver="GTiff").close()


def remote_stamps(scenes: Sequence[Scene]) -> list[str | None]:
    """One for each remote file. It changes when the file does, or is None if nothing can tell."""
    return [_stamp(source.removeprefix("/vsicurl/")) for source in _sources(scenes)]


def _sources(scenes: Sequence[Scene]) -> Iterator[str]:
    """The URLs among the scenes, and what their VRTs read that is not a plain file."""
    for part in (part for scene in scenes for part in scene.parts):
        if isinstance(part, str):
            yield part
        elif isinstance(part, Path) and part.suffix.lower() == ".vrt":
            with suppress(RasterioError), open_dataset(part, True) as file:
                yield from (name for name in file.files if name.startswith("/vsi") or is_url(name))


def _stamp(url: str) -> str | None:
    if not url.startswith(("http://", "https://")):
        return None
    request = urllib.request.Request(url, headers={"Range": f"bytes=0-{_FIRST_BYTES - 1}"})
    try:
        with urllib.request.urlopen(request, timeout=GDAL_SETTINGS["GDAL_HTTP_TIMEOUT"]) as response:
            headers, start = response.headers, response.read(_FIRST_BYTES)
    except (OSError, ValueError, HTTPException):
        return None
    digest = hashlib.sha256(start).hexdigest()
    if headers["Content-Range"] == f"bytes 0-{len(start) - 1}/{len(start)}":  # the whole file
        return digest
    # A file that was written in this very second could be written again, and keep its time.
    modified = headers["Last-Modified"] if headers["Last-Modified"] != headers["Date"] else None
    version = headers["ETag"] or modified
    return f"{version} {headers['Content-Range']} {digest}" if version else None
