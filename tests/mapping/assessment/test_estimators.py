import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

from rskg.mapping.assessment.estimators import Observations, StratifiedEstimator

# Rows are map classes. The last is rare, and some of it hides in the others.
POPULATION = np.array([[0.50, 0.06, 0.02], [0.07, 0.26, 0.02], [0.01, 0.02, 0.04]])


def points(mapped, actual, weights=None, units=None):
    ones = np.ones(len(mapped), int)
    units = np.arange(len(mapped)) if units is None else units
    return Observations(units, mapped, actual, ones * 1.0 if weights is None else weights, ones)


def from_matrix(counts):
    return points(*np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), len(counts)))


def coverage(estimates, truth, factor=1.96):
    return np.mean([abs(e.value - truth) <= factor * e.standard_error for e in estimates])


@given(arrays(int, (3, 3), elements=st.integers(1, 40)), arrays(float, 3, elements=st.floats(1, 1e6)))
def test_points_give_the_equations_of_olofsson(counts, areas):
    estimator = StratifiedEstimator(from_matrix(counts), areas)
    weights, sizes = areas / areas.sum(), counts.sum(axis=1)
    rates = counts / sizes[:, None]
    spread = weights[:, None] ** 2 * rates * (1 - rates) / (sizes[:, None] - 1)
    shares = weights @ rates
    assert estimator.overall_accuracy() == pytest.approx((weights @ rates.diagonal(), spread.trace() ** 0.5))
    for k in range(3):
        found = weights[k] * rates[k, k] / shares[k]
        variance = (1 - found) ** 2 * spread[k, k] + found**2 * np.delete(spread[:, k], k).sum()
        assert estimator.area_share(k) == pytest.approx((shares[k], spread[:, k].sum() ** 0.5))
        assert estimator.users_accuracy(k) == pytest.approx((rates[k, k], spread[k, k] ** 0.5 / weights[k]))
        assert estimator.producers_accuracy(k) == pytest.approx((found, variance**0.5 / shares[k]))
        assert estimator.iou(k).value == pytest.approx(1 / (1 / found + 1 / rates[k, k] - 1))


@given(arrays(int, (4, 4), elements=st.integers(0, 2)).filter(np.any), arrays(float, 4, elements=st.floats(1, 99)))
def test_estimated_areas_add_up_to_the_map_however_few_the_points(counts, areas):
    estimator = StratifiedEstimator(from_matrix(counts), areas)
    assert sum(estimator.area_share(k).value for k in range(4)) == pytest.approx(1)


def test_intervals_cover_the_truth_in_a_stratified_sample():
    random, areas = np.random.default_rng(0), POPULATION.sum(axis=1)
    samples = [random.multinomial([280, 170, 50], POPULATION / areas[:, None]) for _ in range(1000)]
    estimators = [StratifiedEstimator(from_matrix(counts), areas) for counts in samples]
    assert 0.93 <= coverage([e.overall_accuracy() for e in estimators], POPULATION.trace()) <= 0.97
    for k in range(3):
        assert 0.93 <= coverage([e.area_share(k) for e in estimators], POPULATION[:, k].sum()) <= 0.97


def test_intervals_cover_the_truth_when_another_map_gave_the_strata():
    random = np.random.default_rng(0)
    mapped, actual = np.divmod(random.choice(9, 50_000, p=POPULATION.ravel()), 3)
    older = np.where(random.random(50_000) < 0.7, actual, 0)
    members, sizes = [np.flatnonzero(older == k) for k in range(3)], [200, 150, 150]
    weights = np.repeat([len(own) / size for own, size in zip(members, sizes, strict=True)], sizes)
    estimators = []
    for _ in range(500):
        drawn = np.concatenate([random.choice(own, size) for own, size in zip(members, sizes, strict=True)])
        estimators.append(StratifiedEstimator(points(mapped[drawn], actual[drawn], weights), np.bincount(mapped)))
    assert coverage([e.overall_accuracy() for e in estimators], np.mean(mapped == actual)) >= 0.93
    for k in range(3):
        assert coverage([e.area_share(k) for e in estimators], np.mean(actual == k)) >= 0.93


def test_intervals_cover_the_truth_only_if_a_polygon_is_one_unit():
    random = np.random.default_rng(0)
    by_polygon, by_pixel = [], []
    for _ in range(400):
        actual = np.repeat(random.integers(0, 2, 80), 30)
        is_right = random.random(80 * 30) < np.repeat(random.beta(0.8, 0.2, 80), 30)
        mapped = np.where(is_right, actual, 1 - actual)
        for estimates, units in ((by_polygon, np.repeat(np.arange(80), 30)), (by_pixel, None)):
            estimates.append(StratifiedEstimator(points(mapped, actual, units=units), np.ones(2)).overall_accuracy())
    assert coverage(by_polygon, 0.8) >= 0.92
    assert coverage(by_pixel, 0.8) < 0.5
