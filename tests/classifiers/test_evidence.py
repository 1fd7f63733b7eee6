"""Examples, collections, hierarchy and metrics, on made-up features with known answers."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as npst
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import balanced_accuracy_score

from rskg.classifiers import exemplars
from rskg.classifiers.words.candidates import resolve_candidates
from rskg.classifiers.words.evidence import narrower_categories
from rskg.classifiers.zero_shot import collection
from rskg.classifiers.zero_shot.background import SceneVectors
from rskg.core.arrays import softmax, unit
from rskg.training import metrics

logit_rows = npst.arrays(np.float32, (5, 4), elements=st.floats(-50, 50, width=32))


def clusters(sizes, noise=2.0, seed=0):
    """Features in a cluster a class, and scores that are right on average."""
    random = np.random.default_rng(seed)
    truth = np.repeat(np.arange(len(sizes)), sizes)
    centres = 1.5 + random.normal(size=(len(sizes), 32))
    features = unit(centres[truth] + random.normal(0, 0.6, (len(truth), 32)))
    return (
        features,
        (4 * np.eye(len(sizes))[truth] + random.normal(0, noise, (len(truth), len(sizes)))).astype("f4"),
        truth,
    )


def accuracy(logits, truth):
    return np.mean(logits.argmax(axis=1) == truth)


@given(logit_rows, logit_rows)
def test_evidence_for_some_candidates_never_takes_an_image_from_the_others(logits, evidence):
    changed = exemplars.redistribute(logits, np.array([0, 2]), evidence[:, :2])
    np.testing.assert_array_equal(changed[:, [1, 3]], logits[:, [1, 3]])
    np.testing.assert_allclose(changed[:, [0, 2]].max(axis=1), logits[:, [0, 2]].max(axis=1), atol=1e-4)


def test_exemplars_vote_as_kernel_ridge_regression_does():
    features, _, truth = clusters([6, 6, 6])
    reference = KernelRidge(alpha=exemplars._RIDGE, kernel="rbf", gamma=exemplars._WIDE_GAMMA)
    votes = reference.fit(features[::2], np.eye(3)[truth[::2]]).predict(features)
    ours = exemplars.Exemplars(features[::2], truth[::2]).apply(np.zeros((18, 3), "f4"), features, 1.0)
    np.testing.assert_allclose(ours, votes - votes.max(axis=1, keepdims=True), atol=1e-3)


def test_examples_of_one_category_lift_it_only_where_it_is_needed():
    features, logits, truth = clusters([40, 40, 40], noise=0.5)
    assert np.abs(exemplars.Correction.fit(features[:5], truth[:5], 4 * logits[:5]).bonus(features)).max() < 0.01
    logits[:, 0] -= 4
    corrected = logits + exemplars.Correction.fit(features[:5], truth[:5], logits[:5]).bonus(features)
    assert accuracy(logits[5:40], 0) < 0.5 and accuracy(corrected[5:], truth[5:]) > 0.9


@pytest.mark.parametrize("sizes", [[60] * 8, [100] + [0] * 9, [95, 2, 2, 1] + [0] * 6], ids=["even", "one", "skewed"])
def test_a_collection_gains_whatever_the_class_shares(sizes):
    features, logits, truth = clusters(sizes)
    assert accuracy(collection.refine(features, logits), truth) > accuracy(logits, truth) + 0.02


def test_a_collection_ignores_order_and_copies_and_leaves_small_sets_alone():
    features, logits, _ = clusters([40, 40])
    rows = np.random.default_rng(1).permutation([*range(80), *[0] * 50])
    np.testing.assert_allclose(
        collection.refine(features[rows], logits[rows]), collection.refine(features, logits)[rows]
    )
    np.testing.assert_array_equal(collection.refine(features[:10], logits[:10]), logits[:10])


def test_a_narrower_category_counts_for_its_nearest_candidate_only(graph):
    candidates = resolve_candidates(graph, "water area,river,beach")
    water, river, _ = ({graph.entities[iri].name for iri in iris} for iris in narrower_categories(graph, candidates))
    assert "lake" in water and "stream" in river and not water & {"river", "stream", "beach"}
    scenes = [graph.entity(name).iri for name in ("water area", "river", "stream", "lake")]
    background = SceneVectors(graph, scenes, np.eye(4)).background(resolve_candidates(graph, "river"), np.eye(4)[1:2])
    assert (list(background.covered.argmax(axis=1)), list(background.others.argmax(axis=1))) == ([1, 2], [3])


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(npst.arrays(np.int64, (2, 12), elements=st.integers(0, 3)))
def test_mean_class_accuracy_matches_scikit_learn(rows):
    assert metrics.mean_class_accuracy(*rows) == pytest.approx(balanced_accuracy_score(*rows))


def test_calibration_and_zero_shot_metrics_on_a_worked_example():
    scores = np.array([[0.9, 0.1, 0], [0.9, 0.1, 0], [0.5, 0.3, 0.2], [0, 0.5, 0.5], [0, 0, 1]], "f4")
    truth = np.array([0, 1, 1, 1, 2])
    assert metrics.calibration_error(truth, scores) == pytest.approx((2 * 0.4 + 2 * 0 + 0) / 5)
    assert metrics.zero_shot_metrics(truth, scores, np.array([1, 2])) == pytest.approx(
        {"zsl_accuracy": 1, "seen_accuracy": 1, "unseen_accuracy": 2 / 3, "harmonic_mean": 0.8}
    )


@given(logit_rows)
def test_softmax_gives_shares(logits):
    np.testing.assert_allclose(softmax(logits * 100).sum(axis=1), 1, atol=1e-5)
