"""What a pixel map settles about its rasters before any encoder runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from ...core.notes import Note, NoteKind
from ...imagery.rasters import Raster
from ...imagery.scenes import Scene
from ...imagery.spectra import Spectrum
from ...imagery.tone import fit_tone
from ..areas import Tiles

# The encoders know the ground best at this many metres a pixel or more. Finer imagery is shrunk.
_FINEST_METRES = 0.25
_MOST_SHRINK = 8
_TONE_WINDOWS = 64
_TONE_SIDE = 128


@dataclass(frozen=True)
class Survey:
    #: Each scene in them has the same spectral bands.
    tiles: Tiles
    #: The names of those bands. Empty for pictures.
    bands: list[str]
    #: Whether every scene's reflectance is in known units, and not estimated.
    has_units: bool
    #: For each mosaic. None if it isn't placed on the Earth.
    pixel_metres: list[float | None]
    #: For each mosaic, how many of its pixels along a side count as one.
    shrinks: list[int]
    #: The level that each 8-bit level is shown as.
    tone: NDArray[np.uint8]
    notes: list[Note]

    @property
    def pixels(self) -> int:
        """After shrinking."""
        extents = (grid.extent for grid in self.tiles.grids)
        return sum(e.width * e.height // shrink**2 for e, shrink in zip(extents, self.shrinks, strict=True))


def survey_rasters(tiles: Tiles) -> Survey:
    spectra = list(map(_spectrum, tiles.scenes))
    names = [spectrum.names if spectrum else [] for spectrum in spectra]
    shared = [name for name in dict.fromkeys(names[0]) if all(name in own for own in names)]
    notes = []
    if left_out := sorted({name for own in names for name in own}.difference(shared)):
        text = f"Not every raster has these bands, so the map does without them: {', '.join(left_out)}."
        notes.append(Note(text, NoteKind.DATA))
    if shared:
        own = iter(spectra)
        mosaics = [replace(m, scenes=[_with(scene, next(own), shared) for scene in m.scenes]) for m in tiles.mosaics]
        tiles = Tiles(mosaics, tiles.grids)
    has_units = all(spectrum and spectrum.has_units for spectrum in spectra)
    if shared:
        notes.append(Note(_bands_note(shared, has_units), NoteKind.RENDERING))
    metres = []
    for mosaic in tiles.mosaics:
        with Raster(mosaic.scenes[0]) as raster:
            metres.append(raster.pixel_metres)
    return Survey(tiles, shared, has_units, metres, list(map(_shrink, metres)), fit_tone(_colour_sample(tiles)), notes)


def _spectrum(scene: Scene) -> Spectrum | None:
    with Raster(scene) as raster:
        return raster.fit_spectrum()


def _with(scene: Scene, spectrum: Spectrum | None, names: Sequence[str]) -> Scene:
    assert scene.settled and spectrum
    return replace(scene, settled=replace(scene.settled, spectrum=spectrum.only(names)))


def _bands_note(names: Sequence[str], has_units: bool) -> str:
    text = f"The map uses the bands {', '.join(names)}."
    if "nir" not in names:
        return f"{text} None is described as nir, so the graph's spectral facts don't apply."
    return text if has_units else f"{text} Their reflectance is estimated from the darkest and brightest ground."


def _shrink(pixel_metres: float | None) -> int:
    steps = math.ceil(math.log2(_FINEST_METRES / pixel_metres)) if pixel_metres else 0
    return min(1 << max(steps, 0), _MOST_SHRINK)


def _colour_sample(tiles: Tiles) -> NDArray[np.uint8]:
    """From small windows that are spread over the job. An overview would mean decoding a whole large scene."""
    sizes = np.array([grid.extent.width * grid.extent.height for grid in tiles.grids], dtype=float)
    marks = (np.arange(_TONE_WINDOWS) + 0.5) / _TONE_WINDOWS
    owners, counts = np.unique(np.searchsorted(sizes.cumsum() / sizes.sum(), marks), return_counts=True)
    samples = []
    for owner, count in zip(owners.tolist(), counts.tolist(), strict=True):
        extent, across = tiles.grids[owner].extent, math.isqrt(count)
        height, width = min(2 * _TONE_SIDE, extent.height), min(2 * _TONE_SIDE, extent.width)
        places = (np.arange(across) + 0.5) / across
        with tiles.open(owner) as raster:
            for top in (places * (extent.height - height)).astype(int).tolist():
                for left in (places * (extent.width - width)).astype(int).tolist():
                    patch = raster.read(Window(extent.col_off + left, extent.row_off + top, width, height))
                    samples.append(patch.rgb[::2, ::2][patch.valid[::2, ::2]])
    return np.concatenate(samples)
