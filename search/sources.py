"""What an index remembers of each image or raster, so that it can read it again."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel, ValidationError

from ..core.errors import ImageError, InputError
from ..imagery.containers import Member
from ..imagery.rendering import Rendering
from ..imagery.scaling import Scaling
from ..imagery.scenes import Pixels, Product, Scene, is_url
from .manifest import damaged
from .urls import without_signature

MOVED = "was moved or deleted. Put it back, or run 'rskg index' on its new place."


class Scale(NamedTuple):
    """One size of window and the step between them, in pixels."""

    width: int
    height: int
    step_across: int
    step_down: int


class Part(BaseModel):
    """A file, relative to the index, or a URL."""

    path: str
    #: Its name in that archive or NetCDF file.
    member: str | None = None
    span: tuple[int, int] = (0, 0)


class Colours(NamedTuple):
    bands: tuple[str, ...]
    stretch: tuple[float, float] | None


class Places:
    """From the paths of this machine to those in an index, and back."""

    def __init__(self, folder: Path, earlier_folders: Sequence[str] = ()) -> None:
        self.folder = folder.resolve()
        self._bases = list(dict.fromkeys([str(self.folder), *earlier_folders]))

    def stored(self, part: Pixels) -> Part:
        if isinstance(part, Member):
            return Part(path=self.stored(part.container).path, member=part.name, span=part.span)
        if not isinstance(part, str | os.PathLike):
            raise InputError("An index remembers where its images are, so each must be a file or a URL.")
        if is_url(part):
            return Part(path=str(part))
        try:
            return Part(path=Path(os.path.relpath(os.path.abspath(part), self.folder)).as_posix())  # noqa: PTH100
        except ValueError:  # on another drive
            return Part(path=Path(part).absolute().as_posix())

    def locate(self, path: str) -> str:
        """Where the file is or, if it is gone, where it was."""
        if is_url(path):
            return path
        tries = [os.path.normpath(os.path.join(base, path)) for base in self._bases]  # noqa: PTH118
        return next(filter(os.path.exists, tries), tries[-1])

    def opened(self, part: Part, name: str) -> Pixels:
        if is_url(path := self.locate(part.path)):
            return path
        if not Path(path).exists():
            raise ImageError(name, f"{path} {MOVED}")
        return Path(path) if part.member is None else Member(Path(path), part.member, part.span)


class Source(BaseModel):
    """A scene, as it was when it was indexed."""

    parts: list[Part]
    #: It changes when the files do.
    stamp: str
    #: A digest of the settings that it was read with.
    settings: str
    bands: tuple[str, ...] = ()
    stretch: tuple[float, float] | None = None
    nodata: float | None = None
    #: What applies instead if it is an 8-bit RGB picture, for which the index's settings were not chosen.
    pictures: Colours | None = None
    band_names: tuple[str, ...] = ()
    identifier: str = ""
    reflectance: tuple[float, float] | None = None
    clouds: tuple[Part, str] | None = None
    crs: str | None = None
    #: These are set for a raster. A plain picture has none.
    scaling: Scaling | None = None
    size: tuple[int, int] | None = None
    #: Finest first. With none, the image is one row.
    scales: list[Scale] = []

    @classmethod
    def of(cls, scene: Scene, places: Places, stamp: str, settings: str) -> Self:
        rendering, product = scene.rendering, scene.product
        return cls(
            parts=list(map(places.stored, scene.parts)),
            stamp=stamp,
            settings=settings,
            bands=rendering.bands,
            stretch=rendering.stretch,
            nodata=rendering.nodata,
            pictures=Colours(own.bands, own.stretch) if (own := rendering.pictures) else None,
            band_names=product.band_names,
            identifier=product.identifier,
            reflectance=product.reflectance,
            clouds=product.clouds and (places.stored(product.clouds[0]), product.clouds[1]),
            crs=product.crs,
        )

    @property
    def rendering(self) -> Rendering:
        pictures = self.pictures and Rendering(self.pictures.bands, self.pictures.stretch, self.nodata)
        return Rendering(self.bands, self.stretch, self.nodata, self.scaling, pictures)

    @property
    def urls(self) -> list[str]:
        return [part.path for part in (*self.parts, *(self.clouds[:1] if self.clouds else ())) if is_url(part.path)]

    def scene(self, name: str, places: Places) -> Scene:
        """Raises if a file is gone."""
        clouds = self.clouds and (places.opened(self.clouds[0], name), self.clouds[1])
        product = Product(self.band_names, self.identifier, self.reflectance, clouds, crs=self.crs)
        parts = tuple(places.opened(part, name) for part in self.parts)
        return Scene(name, parts, self.rendering, product, any_format=True)

    def key(self, places: Places) -> tuple[str, str | None]:
        """The same for the same image, however it was named. A URL's signature expires, and is renewed."""
        first = self.parts[0]
        return without_signature(first.path) if is_url(first.path) else places.locate(first.path), first.member


def file_name(image: str) -> str:
    """Without its folders, or a URL's host and query."""
    return Path(image.partition("?")[0] if is_url(image) else image).name


def read_source(text: str, folder: Path) -> Source:
    try:
        return Source.model_validate_json(text)
    except ValidationError as error:
        raise damaged(folder, "the record of an image can't be read") from error


def stamp_of(scene: Scene) -> str:
    """Empty if nothing tells whether the scene has changed."""
    files = [part.container if isinstance(part, Member) else part for part in scene.parts]
    local = [Path(file) for file in files if isinstance(file, str | os.PathLike) and not is_url(file)]
    stamps: list[object] = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, local + _sidecars(local))]
    if len(local) < len(files) or local[0].suffix.lower() == ".vrt":
        from ..mapping.remote import remote_stamps

        if not all(remote := remote_stamps([scene])):
            return ""
        stamps += remote
    return digest(stamps)


def has_sidecar(path: Path) -> bool:
    return bool(_sidecars([path]))


def _sidecars(files: Sequence[Path]) -> list[Path]:
    """Those that place an image: world files and the like."""
    names = []
    for file in files:
        stem, end = os.path.splitext(file)  # noqa: PTH122
        endings = {f"{end[:2]}{end[-1:]}w", f"{end}w", ".wld", ".prj"}
        names += [f"{file}.aux.xml", *(stem + case(own) for own in sorted(endings) for case in (str.lower, str.upper))]
    return list(map(Path, filter(os.path.exists, names)))


def digest(value: object) -> str:
    """52 bits, which JSON holds exactly as a number."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:13]
