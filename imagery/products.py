"""Which files are one scene. A provider's product is its bands: its masks, angles and thumbnails are no scenes."""

import io
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ..core import limits
from ..core.errors import InputError
from .containers import Member, is_archive, is_netcdf, open_archive
from .headers import Header, netcdf_variables, read_header
from .images import SUFFIXES
from .metadata import METADATA_FILE, cloud_mask_kind, read_product
from .rendering import Rendering
from .scenes import ImageBytes, ImageSource, Pixels, Product, Scene, SharedScaling, as_scene, image_name, is_url
from .sensors import bands_in_name, product_identifier

_BAND_SUFFIXES = (".tif", ".tiff", ".jp2")
_RESOLUTION = re.compile(r"(?<=[_/\\])R?(\d+)m(?![A-Za-z\d])")
_ALL_BANDS_FILE = re.compile(r"_3B_(Analytic(?!.*udm)|Visual)")
_FEWEST_BANDS = 3


def gather_scenes(sources: Iterable[ImageSource], rendering: Rendering | None = None, start: int = 0) -> list[Scene]:
    """The scenes among some files, archives and images, in their order. A `Scene` that is given stays as it is."""
    scenes: dict[int, Scene] = {}
    files: dict[int, Scene] = {}
    metadata: dict[str | None, Pixels] = {}
    for position, source in enumerate(chain.from_iterable(map(_unpacked, sources)), start):
        scene = as_scene(source, rendering, position)
        is_file = isinstance(source, str | os.PathLike | ImageBytes | Member)
        if is_file and METADATA_FILE.search(scene.name):
            metadata[product_identifier(scene.name)] = scene.parts[0]
        elif isinstance(source, str | os.PathLike) and is_netcdf(scene.name) and Path(source).is_file():
            scenes[position] = _of_variables(scene, Path(source))
        else:
            (files if is_file else scenes)[position] = scene
    joined = _join_bands(files)
    products: dict[str, list[int]] = defaultdict(list)
    for position, scene in files.items():
        if identifier := product_identifier(_full_name(scene)):
            products[identifier].append(position)
    others = len(files)
    for identifier, positions in products.items():
        _keep_bands_only(files, positions, identifier, metadata.get(identifier))
    _drop_companions(files, [position for position in joined if position in files])
    if others := others - len(files):
        logging.getLogger(__name__).info("Note: leaving out %d mask(s), thumbnail(s) and copies of a scene.", others)
    return [scene for _, scene in sorted((scenes | files).items())]


def with_one_scaling(scenes: Sequence[Scene]) -> list[Scene]:
    """Files whose units are unknown are then scaled together, so that a dark chip stays darker than a pale one."""
    files = [scene for scene in scenes if isinstance(scene.parts[0], str | os.PathLike | ImageBytes | Member)]
    shared, identities = SharedScaling(files), set(map(id, files) if len(files) > 1 else ())
    return [
        replace(scene, shared=shared) if id(scene) in identities and not scene.shared else scene for scene in scenes
    ]


def _unpacked(source: ImageSource) -> Iterator[ImageSource]:
    name = image_name(source)
    if not is_archive(name) or not isinstance(source, str | os.PathLike | ImageBytes) or is_url(source):
        yield source
        return
    file = io.BytesIO(source.content) if isinstance(source, ImageBytes) else Path(source).open("rb")  # noqa: SIM115
    with file, open_archive(file, name) as (spans, read):
        wanted = sorted(own for own in spans if Path(own).suffix.lower() in SUFFIXES or METADATA_FILE.search(own))
        if not wanted:
            raise InputError(f"No images in {name}.")
        if isinstance(source, ImageBytes):
            limits.check_limit(
                sum(spans[own][1] for own in wanted), limits.UNPACKED_BYTES, "bytes in an uploaded archive"
            )
            yield from (ImageBytes(f"{name}/{own}", read(own)) for own in wanted)
        else:
            yield from (Member(Path(source), own, spans[own]) for own in wanted)


def _of_variables(scene: Scene, path: Path) -> Scene:
    names = netcdf_variables(path)
    return replace(scene, parts=tuple(Member(path, name) for name in names), product=Product(tuple(names)))


def _join_bands(files: dict[int, Scene]) -> list[int]:
    """Replace single-band files whose names differ only in the band, and in the resolution, with one scene."""
    families: dict[str, dict[int, str]] = defaultdict(dict)
    for position, scene in files.items():
        name = scene.name.partition("?")[0]
        if name.lower().endswith(_BAND_SUFFIXES):
            for band in bands_in_name(name):
                families[_RESOLUTION.sub("", f"{name[: band.start()]}*{name[band.end() :].lower()}")][position] = band[
                    0
                ]
    joined = []
    for family in sorted(families.values(), key=len, reverse=True):
        finest: dict[str, int] = {}
        members = [position for position in family if position in files and len(files[position].parts) == 1]
        for position in sorted(members, key=lambda n: [int(metres) for metres in _RESOLUTION.findall(files[n].name)]):
            finest.setdefault(family[position], position)
        if len(kept := sorted(finest.values())) < _FEWEST_BANDS:
            continue
        first, *rest = (read_header(files[position]) for position in kept)
        # 'tile_B1' and 'tile_B2' may just be neighbours.
        if first and all(header and header.bands == 1 and header.covers(first) for header in (first, *rest)):
            before, _, after = files[kept[0]].name.partition("?")[0].rpartition(family[kept[0]])
            parts, product = tuple(files[n].parts[0] for n in kept), Product(tuple(family[n] for n in kept))
            scene = replace(files[kept[0]], name=f"{before}*{after}", parts=parts, product=product)
            for position in members:
                del files[position]
            files[min(members)] = scene
            joined.append(min(members))
    return joined


def _keep_bands_only(files: dict[int, Scene], positions: list[int], identifier: str, metadata: Pixels | None) -> None:
    """Of one product's files. Sets of bands that cover other ground, such as chips that were cut from it, all stay."""
    own = {position: files[position] for position in positions}
    headers = {n: read_header(s) for n, s in own.items() if len(s.parts) > 1 or _ALL_BANDS_FILE.search(s.name)}
    kept: dict[int, Header] = {}
    # Masks have fewer bits than the bands that they are for.
    ranked = sorted(
        ((h.bits, h.longest_side, "_SR" in own[n].name, -n, h) for n, h in headers.items() if h), reverse=True
    )
    for *_, negated, header in ranked:
        if not any(map(header.covers, kept.values())):
            kept[-negated] = header
    if not kept:
        return
    masks = [(scene, kind) for scene in own.values() if (kind := cloud_mask_kind(scene.name.partition("?")[0]))]
    masks.sort(key=lambda mask: (mask[1] == "classi", mask[0].name))  # the finest scene classification first
    mask_headers = [read_header(scene) for scene, _ in masks]
    text = _metadata_text(metadata, next(iter(own.values())), identifier)
    for position, scene in own.items():
        if position not in kept:
            del files[position]
            continue
        fitting = (
            mask for mask, header in zip(masks, mask_headers, strict=True) if header and header.covers(kept[position])
        )
        clouds = next(((mask.parts[0], kind) for mask, kind in fitting), None)
        product = replace(
            read_product(identifier, scene.name, text), band_names=scene.product.band_names, clouds=clouds
        )
        files[position] = replace(scene, product=product)


def _drop_companions(files: dict[int, Scene], joined: Sequence[int]) -> None:
    """Of an unknown provider's bands: the other single-band files of the same name and the same ground."""
    stems = {files[n].name.partition("*")[0]: files[n] for n in joined if not files[n].product.identifier}
    for position, scene in list(files.items()) if stems else ():
        owners = (stems.get(scene.name[: cut.end()]) for cut in re.finditer(r"^|[_.\-/\\ ]", scene.name))
        if len(scene.parts) == 1 and (owner := next(filter(None, owners), None)):
            header, theirs = read_header(scene), read_header(owner)
            if header and theirs and header.is_georeferenced and header.bands == 1 and header.covers(theirs):
                del files[position]


def _full_name(scene: Scene) -> str:
    """From inside a product's folder, a relative path lacks the identifier."""
    return os.path.abspath(scene.name) if isinstance(scene.parts[0], os.PathLike) else scene.name  # noqa: PTH100


def _metadata_text(given: Pixels | None, scene: Scene, identifier: str) -> str:
    """A product on disk has its metadata beside its bands, or in a folder above them."""
    if isinstance(given, ImageBytes | Member):
        return (given.content if isinstance(given, ImageBytes) else given.read_bytes()).decode(errors="replace")
    if isinstance(part := scene.parts[0], str | os.PathLike):
        for folder in Path(part).absolute().parents:
            names = [f"{identifier}_MTL.txt", *["MTD_MSIL2A.xml", "MTD_MSIL1C.xml"] * (identifier in folder.name)]
            for path in (folder / name for name in names if (folder / name).is_file()):
                return path.read_text(errors="replace")
    return ""
