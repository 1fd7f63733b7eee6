"""Accuracy and area from a sample, with the map's classes as strata.

For points that are equally likely within each class, these are the estimators of Olofsson et al. (2014), "Good
practices for estimating area and assessing accuracy of land change", Remote Sensing of Environment 148, equations 1
to 11. They are written as ratios of weighted means, whose variance is found by linearisation. So they also hold for
points of unequal weight, and for polygons, where all the pixels of one polygon are one sampling unit.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Indices

Values = NDArray[np.float64]


class Estimate(NamedTuple):
    #: A share, from 0 to 1.
    value: float
    standard_error: float


@dataclass(frozen=True)
class Observations:
    """Each is a point, or those pixels of a polygon that have the same class on the map."""

    #: The number of its point or polygon.
    units: Indices
    #: Its class on the map, and in the reference.
    mapped: Indices
    actual: Indices
    #: Only their ratios within a class of the map count.
    weights: Values
    #: Points or pixels.
    counts: Indices


class StratifiedEstimator:
    """`areas` has the mapped area of each class. A class in `never_right` is wrong whether or not it was sampled."""

    def __init__(self, seen: Observations, areas: Values, never_right: int | None = None) -> None:
        self._seen = seen
        self._count = count = len(areas)
        self._shares = areas / areas.sum()
        _, self._units = np.unique(seen.units, return_inverse=True)
        #: For each stratum, the points or polygons that fall in it.
        self.sizes = np.bincount(np.unique(self._units * count + seen.mapped) % count, minlength=count)
        self._within = seen.weights / np.bincount(seen.mapped, seen.weights, count)[seen.mapped]
        self._unsampled = self._shares * (self.sizes == 0)
        # Under two units, a stratum gives no variance. It gets the most that it could have.
        self._doubts = (self._shares**2 / 4) * (self.sizes < 2)
        self._is_certain = np.arange(count) == never_right

    def proportions(self) -> Values:
        """The error matrix in shares of the map's area. A row is a class of the map, and a column a true class."""
        matrix = np.zeros((self._count, self._count))
        np.add.at(matrix, (self._seen.mapped, self._seen.actual), self._shares[self._seen.mapped] * self._within)
        return matrix

    def overall_accuracy(self) -> Estimate | None:
        is_right = self._seen.mapped == self._seen.actual
        wrong = float(self._unsampled[self._is_certain].sum())
        return self._ratio(is_right, np.ones_like(is_right), self._doubts[~self._is_certain].sum(), wrong)

    def users_accuracy(self, number: int) -> Estimate | None:
        """The share of what is mapped as the class that truly is."""
        if self._is_certain[number]:
            return Estimate(0.0, 0.0)
        is_mapped, is_actual = self._are(number)
        return self._ratio(is_mapped & is_actual, is_mapped, self._doubts[number])

    def producers_accuracy(self, number: int) -> Estimate | None:
        """The share of the class that the map found."""
        is_mapped, is_actual = self._are(number)
        return None if self._unsampled[number] else self._ratio(is_mapped & is_actual, is_actual, self._doubts.sum())

    def iou(self, number: int) -> Estimate | None:
        is_mapped, is_actual = self._are(number)
        if self._unsampled[number] or self._is_certain[number]:
            return None
        return self._ratio(is_mapped & is_actual, is_mapped | is_actual, self._doubts.sum())

    def area_share(self, number: int) -> Estimate:
        """A stratum with no sample keeps its mapped class."""
        _, is_actual = self._are(number)
        variance = self._variance(is_actual.astype(float)) + self._doubts.sum()
        return Estimate(self._mean(is_actual) + float(self._unsampled[number]), float(np.sqrt(variance)))

    def _are(self, number: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        return self._seen.mapped == number, self._seen.actual == number

    def _mean(self, values: NDArray[Any]) -> float:
        return float((self._shares[self._seen.mapped] * self._within * values).sum())

    def _ratio(self, part: NDArray[Any], whole: NDArray[Any], doubt: float, more: float = 0) -> Estimate | None:
        """`more` is a share of the map that counts in the whole, although no observation stands for it."""
        if not whole.any():
            return None
        total = self._mean(whole) + more
        ratio = self._mean(part) / total
        return Estimate(ratio, float(np.sqrt(self._variance(part - ratio * whole) + doubt)) / total)

    def _variance(self, values: Values) -> float:
        strata = self._seen.mapped
        residuals = values - np.bincount(strata, self._within * values, self._count)[strata]
        scales = self._shares * np.sqrt(self.sizes / np.maximum(self.sizes - 1, 1))
        variance = float((np.bincount(self._units, scales[strata] * self._within * residuals) ** 2).sum())
        return variance if variance > 1e-26 else 0.0  # less is only rounding
