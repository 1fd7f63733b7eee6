"""A scene: what an image can be given as, with the way to render it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .bands import Band
from .containers import Member
from .rendering import Rendering
from .scaling import Scaling
from .spectra import Spectrum


@dataclass(frozen=True)
class ImageBytes:
    """An image file held in memory, such as an upload.

    Args:
        name: What results call it.
        content: The file's bytes.

    Example:
        >>> image = ImageBytes("a.jpg", open("tiles/a.jpg", "rb").read())
    """

    name: str
    content: bytes


Pixels = str | os.PathLike[str] | ImageBytes | Member | Image.Image | NDArray[Any]


@dataclass(frozen=True)
class Settled:
    """What takes a pass over a scene's pixels to find out."""

    masks: tuple[Band, ...]
    #: A value that marks gaps, although the file doesn't say so.
    fill: float | None
    scaling: Scaling
    #: Where a blank collar lies, on a coarse grid.
    collar: NDArray[np.bool_] | None = None
    #: What must stay decoded while a row of tiles is read.
    strip_bytes: int = 0
    #: Set only for a job that reads more bands than it shows.
    spectrum: Spectrum | None = None


@dataclass(frozen=True)
class Product:
    """What a provider's names and metadata say of a scene, beyond what its files do."""

    #: For each part, the name or the role of its one band, such as `B04` or `red`.
    band_names: tuple[str, ...] = ()
    #: Text that names the sensor, such as a product's identifier.
    identifier: str = ""
    #: The scale and the offset that turn a pixel value into reflectance.
    reflectance: tuple[float, float] | None = None
    #: The mask of clouds and their shadows, and its kind: one of those in `metadata.py`.
    clouds: tuple[Pixels, str] | None = None
    #: Files of its other spectral bands, each with the band's name. Only a job that uses them opens them.
    other_bands: tuple[tuple[Pixels, str], ...] = ()
    #: The coordinate system, for files that name none.
    crs: str | None = None


@dataclass(frozen=True)
class Scene:
    """One image, or the files that hold its bands, with the way to render it.

    Args:
        name: What results call it.
        parts: One image, or a file for each band.
        rendering: It is used whatever the job's own is.

    Example:
        >>> image = read_image(Scene("grey", ("scene.tif",), Rendering.parse("1")))
    """

    name: str
    parts: tuple[Pixels, ...]
    rendering: Rendering = field(default_factory=Rendering)
    #: @private
    product: Product = Product()
    #: Admit all that GDAL reads, such as a VRT, which may name other files. It is for the user's own files alone.
    any_format: bool = False
    #: @private What an earlier opening found out, so that every reader renders it alike.
    settled: Settled | None = None
    #: @private
    shared: "SharedScaling | None" = field(default=None, compare=False, repr=False)


@dataclass
class SharedScaling:
    """The scenes of one job, and the scaling that was fitted to those of each kind, once one needed it."""

    scenes: Sequence[Scene]
    fitted: dict[object, Scaling | None] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedScaling, ((), self.fitted)  # a worker gets scenes that are already settled


ImageSource = Pixels | Scene
#: Files, folders, PIL images or arrays: one, or many.
Images = ImageSource | Iterable[ImageSource]


def with_all_bands(scene: Scene) -> Scene:
    """With the product's other bands among its parts."""
    if not scene.product.other_bands:
        return scene
    parts, names = zip(*scene.product.other_bands, strict=True)
    product = replace(scene.product, band_names=(*scene.product.band_names, *names), other_bands=())
    return replace(scene, parts=(*scene.parts, *parts), product=product)


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.startswith(("http://", "https://", "s3://", "gs://", "az://"))


def image_name(source: ImageSource, position: int = 0) -> str:
    """What results and messages call an image."""
    if isinstance(source, ImageBytes | Scene):
        return source.name
    if isinstance(source, Member):
        return f"{source.container}/{source.name}"
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"image {position}"


def as_scene(source: ImageSource, rendering: Rendering | None = None, position: int = 0) -> Scene:
    """A scene that is given keeps its own rendering."""
    if isinstance(source, Scene):
        return source
    return Scene(image_name(source, position), (source,), rendering or Rendering())
