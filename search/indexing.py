"""Bringing an index up to date with some files, folders and STAC items."""

import logging
import os
import re
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ..core import limits
from ..core.errors import ImageError, InputError
from ..core.files import FilePath
from ..core.progress import track, work_bar
from ..encoders.interface import Encoded
from ..encoders.pretrained import EncoderSource, PretrainedEncoder, as_encoder, encoder_for
from ..imagery.folders import find_images
from ..imagery.products import gather_scenes, with_one_scaling
from ..imagery.rendering import Bands, Rendering, Stretch
from ..imagery.scenes import Scene, is_url
from ..imagery.stac import StacSearch, is_stac, stac_scenes
from ..mapping.areas import gdal_environment
from ..mapping.grid import Length
from ..mapping.positions import parse_crs, with_crs
from ..mapping.region import AreaSource, read_area
from ..mapping.remote import forget_downloads
from ..mapping.running import open_runner
from .manifest import IndexManifest, Settings, check_encoder, is_index, read_manifest
from .planning import Changes, Job, Planner
from .urls import without_secrets
from .windows import Windows
from .writing import Writer, check_destination, locked

_MOST_OVERLAP = 0.9

_log = logging.getLogger(__name__)


@dataclass
class IndexResult:
    """What `build_index` did. An image is a chip or a raster, which has a vector for each of its windows."""

    out: str
    #: The images that were encoded: new ones, changed ones, and those that a stopped run had begun.
    added: int = 0
    unchanged: int = 0
    #: The images whose files are gone.
    dropped: int = 0
    #: The vectors that this run encoded.
    encoded: int = 0
    #: All that the index now has.
    vectors: int = 0
    seconds: float = 0.0
    #: Why each unreadable image was left out.
    errors: list[str] = field(default_factory=list)


def build_index(
    paths: FilePath | Iterable[FilePath],
    out: FilePath,
    *,
    tiles: Length | Sequence[Length] | None = None,
    overlap: float | None = None,
    bands: Bands = None,
    stretch: Stretch = None,
    nodata: float | None = None,
    crs: str | int | None = None,
    search: StacSearch | None = None,
    area: AreaSource | None = None,
    encoder: EncoderSource = None,
    ray: str | None = None,
    device: str = "auto",
    progress: bool = False,
) -> IndexResult:
    """Encode what is new or has changed, and drop the images whose files are gone.

    Args:
        paths: Files, folders, URLs of COGs, STAC items or a STAC API.
        out: The index's folder. An index that is there already supplies the settings that are left out.
        tiles: The sizes of a raster's windows: pixels, or text such as '150m'. None suits each raster's resolution.
        overlap: The share of a window that the next one covers too. It starts as a half.
        bands, stretch, nodata, crs: As for `Layout`.
        search, area: Which STAC items to take. Each is indexed whole.
        encoder, device: As for `PretrainedEncoder`.
        ray: A cluster's address, or `local`.
        progress: Whether to show bars on a terminal.

    Example:
        >>> count = build_index(["tiles/", "scene.tif"], "my-index").vectors
    """
    started, folder = time.perf_counter(), Path(out)
    is_one = isinstance(paths, str | os.PathLike) or is_stac(paths)
    named: list[Any] = [paths] if is_one else list(paths)  # type: ignore[arg-type]
    check_destination(folder)
    known = read_manifest(folder) if is_index(folder) else None
    chosen = Rendering.parse(bands, stretch, nodata)
    given = _given_settings(tiles, overlap, chosen, crs)
    settings = (known.settings if known else Settings()).model_copy(update=given)
    scenes = _find_scenes(named, _rendering(settings, chosen), settings.crs, search, area)
    if not scenes and not known:
        raise InputError(f"No images in {', '.join(map(str, named)) or 'an empty list'}.")
    model = as_encoder(encoder_for(known.encoder, encoder) if known else encoder, device, progress=progress)
    result = IndexResult(str(folder))
    with locked(folder), gdal_environment():
        manifest = read_manifest(folder) if is_index(folder) else IndexManifest(encoder=model.record)
        check_encoder(folder, manifest, model.record)
        writer = Writer(folder, manifest.model_copy(update={"settings": settings, "encoder": model.record}))
        planner = Planner(writer, scenes, settings, given)
        changes, gone = _plan(planner, scenes, result, progress), planner.gone(named)
        writer.drop(changes.outdated + gone)
        writer.replace_sources(changes.renewed)
        result.unchanged, result.dropped = changes.unchanged, len(gone)
        try:
            _encode(changes.jobs, writer, model, result, ray, device, progress)
        except BaseException:
            with suppress(InputError, OSError):
                writer.save()
            raise
        writer.finish(manifest.settings if result.errors and not result.encoded else settings)
    return replace(result, vectors=len(writer), seconds=time.perf_counter() - started)


def _given_settings(
    tiles: Length | Sequence[Length] | None, overlap: float | None, rendering: Rendering, crs: str | int | None
) -> dict[str, Any]:
    listed = [tiles] if isinstance(tiles, int | str) else tiles or ()
    lengths = [part.replace(" ", "").lower() for tile in listed for part in str(tile).split(",")]
    for length in lengths:
        if length != "auto" and not re.fullmatch(r"(?=.*[1-9])(\d{1,9}(px)?|\d{1,9}(\.\d+)?k?m)", length):
            raise InputError(f"'{length}' is not a length. Give pixels, such as 256, or metres, such as 150m.")
    if overlap is not None and not 0 <= overlap <= _MOST_OVERLAP:
        raise InputError(f"The overlap is a share from 0 to {_MOST_OVERLAP}, not {overlap:g}.")
    given = {
        "tiles": sorted(set(lengths) - {"auto"}) if lengths else None,
        "overlap": None if overlap is None else float(overlap),
        "bands": rendering.bands or None,
        "stretch": rendering.stretch,
        "nodata": None if rendering.nodata is None else float(rendering.nodata),
        "crs": None if crs is None else parse_crs(crs),
    }
    return {name: value for name, value in given.items() if value is not None}


def _rendering(settings: Settings, chosen: Rendering) -> Rendering:
    """Bands and a stretch that are only remembered were chosen for other images, so they spare 8-bit pictures."""
    own = replace(chosen, nodata=settings.nodata)
    if (own.bands, own.stretch) == (settings.bands, settings.stretch):
        return own
    return own.filled_from(Rendering(settings.bands, settings.stretch).except_pictures())


def _find_scenes(
    named: list[Any], rendering: Rendering, crs: str | None, search: StacSearch | None, area: AreaSource | None
) -> list[Scene]:
    shape = area and read_area(area)
    if (area or search) and not any(is_stac(path, search) for path in named):
        raise InputError("An area, dates and the like choose among STAC items. To narrow a search, give it the area.")
    sources: dict[str, Any] = {}
    for path in named:
        if is_stac(path, search):
            sources |= {scene.name: scene for scene in stac_scenes(path, rendering, search, shape)}
        elif not isinstance(path, str | os.PathLike):
            raise InputError("An index remembers where its images are, so each must be a file or a URL.")
        elif is_url(path):
            sources[str(path)] = path
        else:
            sources |= {str(file.absolute()): file for file in find_images([path]).images}
    scenes = gather_scenes(sources.values(), rendering)
    return with_one_scaling([replace(with_crs(scene, crs), any_format=True) for scene in scenes])


def _plan(planner: Planner, scenes: list[Scene], result: IndexResult, progress: bool) -> Changes:
    forget_downloads(scenes)
    for scene in track(scenes, "Checking", "image", show=progress):
        try:
            planner.add(scene)
        except (ImageError, OSError, UnicodeError) as error:
            _fail(result, error if isinstance(error, ImageError) else ImageError(scene.name, f"{error}."))
    return planner.changes


def _fail(result: IndexResult, error: ImageError) -> None:
    _log.error("Error: %s", error)
    result.errors.append(str(error))


def _encode(
    jobs: list[Job],
    writer: Writer,
    encoder: PretrainedEncoder,
    result: IndexResult,
    ray: str | None,
    device: str,
    progress: bool,
) -> None:
    if not jobs:
        return
    windows, done = Windows([job.cut for job in jobs]), sum(job.first_number for job in jobs)
    limits.check_limit(len(windows), limits.TILES, "windows")
    if done:
        _log.info("Resuming a stopped run: %d windows of its last raster are done.", done)
    if ray:  # it forks only to start programs, which is safe
        warnings.filterwarnings("ignore", "lance is not fork-safe")
    starts = windows.starts.tolist()
    numbers = (range(starts[n] + job.first_number, starts[n + 1]) for n, job in enumerate(jobs))
    with (
        gdal_environment(windows.scenes),
        open_runner(windows, ray, device) as run,
        work_bar("Indexing", len(windows), done, show=progress) as advance,
    ):
        encoded = run(encoder, chain.from_iterable(numbers))
        for job in jobs:
            for _ in _store(job, islice(encoded, len(job.cut) - job.first_number), writer, result):
                advance(1)
        next(encoded, None)  # lets the runner end


def _store(job: Job, encoded: Iterator[Encoded], writer: Writer, result: IndexResult) -> Iterator[None]:
    """Each row waits for the next, so that the last one with data can mark its source as finished.
    Nothing is kept after a window that can't be read, so the next run goes on from there."""
    name = without_secrets(job.cut.scene.name) if is_url(job.cut.scene.name) else job.cut.scene.name
    shared = {
        "source_id": job.source_id,
        "image": name,
        "source": job.cut.source.model_dump_json(exclude_defaults=True),
    }
    waiting, error = None, None
    for number, one in enumerate(encoded, job.first_number):
        error = error or one.chip.error
        if one.features and not error:
            if waiting:
                writer.add(*waiting)
            own = {"id": job.source_id + number, "number": number, "valid": one.chip.valid, "is_last": False}
            waiting = shared | own | job.cut.place(number) | {"rendering": one.chip.rendering}, one.features.pooled
            result.encoded += 1
        yield
    if waiting:
        writer.add(waiting[0] | {"is_last": not error}, waiting[1])
    if error or not waiting:
        _fail(result, error or ImageError(name, "has no data: every pixel is nodata or transparent."))
    else:
        result.added += 1
