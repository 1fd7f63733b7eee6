"""The pixels that a map learns from. The large encoder sees only the windows that hold them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window
from scipy.cluster.vq import kmeans2, vq

from ...core.arrays import Floats, Indices
from ...core.threads import map_on_threads, without_warnings
from .features import Described, Describer, joined, picked
from .views import Views, numbers_in

_PIXELS = 20_000
_FEWEST_A_SIDE, _MOST_A_SIDE = 6, 256
_MOST_COMPARED = 4_000


@dataclass(frozen=True)
class Sample:
    #: Each pixel's mosaic, row and column.
    places: Indices
    described: Described

    def __len__(self) -> int:
        return len(self.places)


def draw_sample(views: Views, describer: Describer, most_windows: int) -> Sample | None:
    """From some of the smallest windows. None if no pixel has data."""
    numbers = numbers_in(views.for_words[min(views.for_words)])
    weights = np.ones(len(numbers))
    if len(numbers) > most_windows:
        numbers, weights = _varied_windows(views, describer, numbers, most_windows)
    counts = np.sqrt(_PIXELS * weights / weights.sum()).clip(min=_FEWEST_A_SIDE).astype(int)

    def draw(job: tuple[int, int]) -> Sample | None:
        # A thin strip of data can lie between the lines of a lattice.
        return _draw(views, describer, *job) or _draw(views, describer, job[0], None)

    parts = list(filter(None, map_on_threads(draw, zip(numbers.tolist(), counts.tolist(), strict=True))))
    if not parts:
        return None
    return Sample(np.concatenate([part.places for part in parts]), joined(part.described for part in parts))


def _draw(views: Views, describer: Describer, number: int, count: int | None) -> Sample | None:
    """On a lattice of `count` random rows and columns, or else on one that is laid over the window's data."""
    owner, window = _part_to_map(views, number)
    random = np.random.default_rng(views.places[number])
    rows, columns = (np.arange(*span) for span in window.toranges())
    around = describer.read(owner, rows, columns)
    wanted = around.is_valid(rows, columns) & views.tiles.grids[owner].in_area(window)
    if not wanted.any():
        return None
    # A pixel that is nearer to a neighbour's middle would cost that window too.
    level = views.for_words[min(views.for_words)][owner]
    is_own = level.number(level.nearest(level.tops, rows)[:, None], level.nearest(level.lefts, columns)) == number
    wanted = wanted & is_own if (wanted & is_own).any() else wanted
    down, across = np.flatnonzero(wanted.any(axis=1)), np.flatnonzero(wanted.any(axis=0))
    down, across = (_spread(line, count or _MOST_A_SIDE, random) for line in (down, across))
    rows, columns, wanted = rows[down], columns[across], wanted[np.ix_(down, across)]
    if not wanted.any():
        return None
    places = np.stack(np.broadcast_arrays(owner, rows[:, None], columns), axis=-1)[wanted]
    return Sample(places, picked(describer.describe(around, rows, columns), wanted))


def _part_to_map(views: Views, number: int) -> tuple[int, Window]:
    owner, left, top, side = views.places[number].tolist()
    return owner, Window(left, top, side, side).intersection(views.tiles.grids[owner].extent)


def _spread(line: Indices, count: int, random: np.random.Generator) -> Indices:
    """One from each of `count` equal runs."""
    return np.unique(line[((np.arange(count) + random.random(count)) * len(line) / count).astype(int)])


def _varied_windows(views: Views, describer: Describer, numbers: Indices, count: int) -> tuple[Indices, NDArray[Any]]:
    """The most typical window of each group of like ones, and its group's size. So a rare place is seen too."""
    cells = describer.cells[max(describer.cells)]

    def summary(number: int) -> Floats:
        owner, window = _part_to_map(views, number)
        rows, columns = (np.linspace(start, stop - 1, 8).astype(np.int64) for start, stop in window.toranges())
        return np.asarray(cells.at(owner, rows, columns).mean(axis=(0, 1)))

    random, found, kept = np.random.default_rng(0), [], []
    for number in random.permutation(numbers).tolist():
        if (vector := summary(number)).any():  # it is zero where no window has data
            found.append(vector)
            kept.append(number)
        if len(kept) == _MOST_COMPARED:
            break
    if len(kept) <= count:
        return np.sort(kept), np.ones(len(kept))
    summaries = np.stack(found)
    with without_warnings(), np.errstate(all="ignore"):  # of groups that stay empty
        centres, _ = kmeans2(summaries, count, minit="++", seed=0)
    groups, distances = vq(summaries, centres)
    by_distance = np.argsort(distances, kind="stable")
    _, firsts, sizes = np.unique(groups[by_distance], return_index=True, return_counts=True)
    chosen = np.array(kept)[by_distance[firsts]]
    return np.sort(chosen), sizes[np.argsort(chosen)].astype(float)
