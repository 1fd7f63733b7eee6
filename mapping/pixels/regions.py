"""What the large encoder sees at the sampled pixels.

One token of the encoder is too noisy to read by words. The mean token of all the pixels that are alike is not, so the
sample is split into regions of like pixels, in several ways, and each region gets a vector in the space of the words.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans2, vq
from scipy.sparse import csr_array

from ...core.arrays import Floats, Indices, unit
from ...core.threads import without_warnings
from ...encoders.interface import dense
from ...encoders.pretrained import PretrainedEncoder
from .sample import Sample
from .storage import KeptFeatures
from .views import Level, Views

_REGION_COUNTS = (12, 16, 24, 32, 48, 64) * 2
_CLUSTERED = 4_000
_ROUNDS = 6


@dataclass(frozen=True)
class Windows:
    """The smallest windows that hold the sample."""

    #: Each window's pooled vector.
    pooled: Floats
    #: Its side on the ground. NaN where that isn't known.
    metres: Floats
    #: For each sampled pixel, the position of its window.
    of_pixel: Indices


@dataclass(frozen=True)
class Sight:
    windows: Windows
    #: A unit vector for each region.
    regions: Floats
    #: Shape (ways, pixels): each pixel's region, in each way of splitting the sample.
    of_pixel: Indices
    #: How many windows the encoder saw.
    seen: int

    def over_regions(self, values: Floats) -> Floats:
        """From a row a region to a row a pixel: the mean over the regions that it is in."""
        return np.asarray(sum(values[way] for way in self.of_pixel) / len(self.of_pixel), dtype=np.float32)


def look_at(
    sample: Sample,
    vectors: Floats,
    views: Views,
    pixel_metres: list[float | None],
    encoder: PretrainedEncoder,
    kept: KeptFeatures,
) -> Sight:
    """`vectors` are the sampled pixels' features."""
    numbers = np.stack([_windows_of(sample, levels) for levels in views.for_words.values()])
    # A small raster has the same window at several sizes.
    _, firsts, positions = np.unique(views.places[numbers.ravel()], axis=0, return_index=True, return_inverse=True)
    distinct, positions = numbers.ravel()[firsts], positions.reshape(numbers.shape)
    tower = encoder.dense("tokens") if encoder.has_regions else encoder
    pooled: Floats | None = None
    for position, features in enumerate(kept.windows(tower, distinct.tolist(), views.places)):
        if features is None:  # shrinking hid its few valid pixels
            continue
        if pooled is None:
            pooled = np.zeros((len(distinct), len(features.pooled)), np.float32)
            tokens = np.zeros((len(sample), pooled.shape[1]), np.float32)
        pooled[position] = features.pooled
        grid = dense(features) if encoder.has_regions else features.pooled[None, None]
        _, left, top, side = views.places[distinct[position]]
        for size in positions:
            inside = np.flatnonzero(size == position)
            cells = ((sample.places[inside, 1:] - [top, left] + 0.5) * len(grid) / side).astype(int)
            tokens[inside] += grid[cells[:, 0], cells[:, 1]]
    assert pooled is not None
    of_pixel, means = _regions(vectors, tokens / np.float32(len(positions)))
    owners, sides = views.places[distinct][:, [0, 3]].T
    metres = (np.array(pixel_metres, dtype=float)[owners] * sides).astype(np.float32)
    smallest, of_smallest = np.unique(positions[0], return_inverse=True)
    windows = Windows(pooled[smallest], metres[smallest], of_smallest)
    return Sight(windows, encoder.pool_tokens(means) if encoder.has_regions else unit(means), of_pixel, len(distinct))


def _windows_of(sample: Sample, levels: list[Level]) -> Indices:
    numbers = np.zeros(len(sample), np.int64)
    for owner in np.unique(sample.places[:, 0]).tolist():
        level, own = levels[owner], sample.places[:, 0] == owner
        _, rows, columns = sample.places[own].T
        numbers[own] = level.number(level.nearest(level.tops, rows), level.nearest(level.lefts, columns))
    return numbers


def _regions(vectors: Floats, tokens: Floats) -> tuple[Indices, Floats]:
    """Each pixel's region in each way of splitting, and each region's mean token."""
    random, ways, count = np.random.default_rng(0), [], 0
    for wanted in _REGION_COUNTS:
        some = vectors[random.permutation(len(vectors))[:_CLUSTERED]]
        with without_warnings():  # of regions that stay empty
            centres, _ = kmeans2(some, some[:wanted], _ROUNDS, minit="matrix", check_finite=False)
        used, regions = np.unique(vq(vectors, centres, check_finite=False)[0], return_inverse=True)
        ways.append(count + regions)
        count += len(used)
    of_pixel = np.stack(ways)
    pixels = np.tile(np.arange(len(vectors)), len(ways))
    members = csr_array((np.ones(len(pixels), np.float32), (of_pixel.ravel(), pixels)))
    return of_pixel, members @ tokens / members.sum(axis=1)[:, None]
