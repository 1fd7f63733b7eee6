"""Drawing a stratified random sample of a map's pixels."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...core import limits
from ...core.arrays import Indices
from ...core.errors import InputError, first_few
from ...core.files import FilePath
from ...core.notes import Note, NoteKind
from ...core.outputs import protecting
from ...core.progress import track
from ...kg.legends import LegendSource, load_legend
from ..outputs.key import UNKNOWN
from .burning import PixelShapes, examples_of
from .class_files import ClassFile, open_classes
from .classes import MapClasses
from .draws import Stratum, write_draw
from .records import Sample, SampledClass
from .sample_files import check_sample_path, write_sample

#: Olofsson et al. (2014) advise 50 to 100 points for a rare class.
_FLOOR = 50


def sample_map(
    path: FilePath,
    out: FilePath,
    count: int = 500,
    *,
    least: int | None = None,
    legend: LegendSource | None = None,
    examples: FilePath | None = None,
    seed: int = 0,
    force: bool = False,
    progress: bool = False,
) -> Sample:
    """Draw random points in each class of a map, for a person to label. `assess_map` then reads the file.

    The points come in a shuffled order, and the file doesn't show their class on the map.

    Args:
        path: A raster of class codes, from rskg or from any other program.
        out: The file of points: .gpkg, .geojson or .csv.
        count: The number of points.
        least: The fewest points for a class. By default 50, or less so that this takes at most half of the points.
            The others are shared out by area.
        legend: Names for the codes of a map that has none: a file, or a bundled legend's name.
        examples: A file of points or polygons to avoid, besides the examples that the map records.
        seed: The random seed.
        force: Replace a file that is not an unchanged sample.
        progress: Show a bar on a terminal.

    Example:
        >>> sample = sample_map("landcover.tif", "points.gpkg", count=100)
    """
    out = Path(out).expanduser()
    limits.check_limit(count, limits.SAMPLE_POINTS, "points in a sample")
    if count < 1 or (least is not None and least < 1):
        raise InputError("A sample needs at least one point, and so does each class.")
    with protecting(examples, legend, force=force), open_classes(path) as file:
        check_sample_path(out)
        named = None if legend is None else load_legend(legend)
        random = np.random.default_rng(seed)
        pools = _draw_pools(file, examples_of(file, examples), count, random, progress)
        classes = MapClasses(file, named, {code: (pool.pixels, pool.area) for code, pool in pools.items()})
        strata = [_Pool.joined([pools[code] for code in item.codes if code in pools]) for item in classes.items]
        sizes = allocate(count, [pool.area for pool in strata], [len(pool.keys) for pool in strata], least)
        if not sum(sizes):
            raise InputError(f"All of {file.path} was given as examples, so no pixel is left to check it with.")
        order = random.permutation(sum(sizes))
        places = np.concatenate([pool.places[:size] for pool, size in zip(strata, sizes, strict=True)])[order]
        owners = np.repeat(np.arange(len(strata)), sizes)[order].tolist()
        draws = [write_draw(point, Stratum(own, strata[own].area)) for point, own in enumerate(owners)]
        choices = [item.name for item in classes.items if item.name != UNKNOWN]
        write_sample(out, file.frame, *np.divmod(places, file.frame.width), draws, choices)
    sampled = [
        SampledClass(item.name, item.code, size, item.area if file.areas.is_on_earth else None)
        for item, size in zip(classes.items, sizes, strict=True)
        if item.pixels
    ]
    return Sample(str(out), sum(sizes), sampled, [*classes.notes, *_notes(count, sampled)])


def allocate(count: int, areas: Sequence[float], most: Sequence[int], least: int | None = None) -> list[int]:
    """Points for each stratum: in proportion to its area, but at least `least` and at most its own `most`."""
    usable = [number for number, room in enumerate(most) if room]
    floor = least or max(1, min(2, count // max(1, len(usable))), min(_FLOOR, count // max(1, 2 * len(usable))))
    sizes = [min(floor, room) for room in most]
    if sum(sizes) > count:
        raise InputError(
            f"{count:,} points are too few to give {floor:,} to each of the map's {len(usable):,} classes. "
            f"Ask for at least {sum(sizes):,}."
        )
    # Sainte-Laguë's method: each further point goes to the stratum that is furthest behind its share.
    queue = sorted((-areas[n] / (sizes[n] + 0.5), n) for n in usable if sizes[n] < most[n])
    for _ in range(min(count, sum(most)) - sum(sizes)):
        _, number = heapq.heappop(queue)
        sizes[number] += 1
        if sizes[number] < most[number]:
            heapq.heappush(queue, (-areas[number] / (sizes[number] + 0.5), number))
    return sizes


@dataclass
class _Pool:
    """The pixels of one class that have the lowest random keys so far, lowest first."""

    pixels: int = 0
    area: float = 0.0
    keys: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    #: Row times width, plus column.
    places: Indices = field(default_factory=lambda: np.empty(0, np.int64))

    def add(self, keys: NDArray[np.float64], places: Indices, most: int | None = None) -> None:
        keys, places = np.concatenate([self.keys, keys]), np.concatenate([self.places, places])
        lowest = np.argsort(keys)[:most]
        self.keys, self.places = keys[lowest], places[lowest]

    @classmethod
    def joined(cls, pools: Sequence["_Pool"]) -> "_Pool":
        whole = cls(sum(pool.pixels for pool in pools), sum(pool.area for pool in pools))
        for pool in pools:
            whole.add(pool.keys, pool.places)
        return whole


def _draw_pools(
    file: ClassFile, examples: PixelShapes, most: int, random: np.random.Generator, progress: bool
) -> dict[int, _Pool]:
    """One pass, by the method of Efraimidis and Spirakis (2006): a pixel's chance follows its ground area."""
    pools: dict[int, _Pool] = defaultdict(_Pool)
    for window in track(file.windows(), "Sampling", "part", show=progress):
        codes = file.read(window)
        if not codes.present:
            continue
        keys = random.standard_exponential(codes.positions.shape) / file.areas.within(window)
        own = [pools[code] for code in codes.present]
        bars = np.array([*(pool.keys[-1] if len(pool.keys) == most else np.inf for pool in own), -np.inf])
        rows, columns = np.nonzero((keys < bars[codes.positions]) & ~examples.touched(window))
        owners, keys = codes.positions[rows, columns], keys[rows, columns]
        places = (rows + window.row_off) * file.frame.width + columns + window.col_off
        pixels, areas = file.areas.totals(window, codes.positions, len(own))
        for position, pool in enumerate(own):
            pool.pixels += int(pixels[position])
            pool.area += float(areas[position])
            pool.add(keys[owners == position], places[owners == position], most)
    return dict(pools)


def _notes(count: int, classes: Sequence[SampledClass]) -> list[Note]:
    notes = []
    if (drawn := sum(item.count for item in classes)) < count:
        notes.append(Note(f"The map has only {drawn:,} pixels to draw from, so all are in the sample.", NoteKind.DATA))
    elif thin := [item.label for item in classes if item.count < 2]:
        text = f"Fewer than two points fall in {first_few(thin)}, which is too few to measure accuracy there."
        notes.append(Note(text, NoteKind.WARNING))
    return notes
