import numpy as np
import pytest

from rskg.classifiers.cascade import Cascade
from rskg.core.arrays import softmax


def world(sizes, noise=0.6, seed=0):
    """Classes that the large model always gets right, and their cheap features."""
    classes = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = np.random.default_rng(99).normal(size=(len(sizes), 8))
    points = centres[classes] + noise * np.random.default_rng(seed).normal(size=(len(classes), 8))
    return classes, np.tanh(points @ np.random.default_rng(98).normal(size=(8, 64)) / 3).astype(np.float16)


def scores(large):
    return np.pad(softmax(large), ((0, 0), (0, 1)))


def label(cascade, classes, small):
    asked = []

    def ask(rows):
        asked.extend(rows)
        return 8 * np.eye(10, dtype=np.float32)[classes[rows]]

    answers = cascade.label(small, ask)
    assert len(asked) == len(set(asked))
    return answers.argmax(axis=1), len(asked) / len(classes)


def test_few_are_asked_and_a_rare_class_is_kept():
    classes, small = world([1200, 800, 500, 470, 30], noise=0.4)
    found, share = label(Cascade(scores), classes, small)
    assert share < 0.15 and np.mean(found == classes) > 0.99 and np.mean(found[classes == 4] == 4) >= 0.95


def test_useless_features_fall_back_to_the_large_model():
    classes, _ = world([200] * 4)
    found, share = label(Cascade(scores), classes, np.random.default_rng(0).normal(size=(800, 64)))
    assert share > 0.9 and np.mean(found == classes) > 0.97


def test_a_later_block_asks_less_and_notices_a_new_class():
    cascade = Cascade(scores)
    _, first = label(cascade, *world([500] * 4, noise=0.4))
    classes, small = world([490, 490, 500, 500, 20], noise=0.4, seed=1)
    found, second = label(cascade, classes, small)
    assert second < first and np.mean(found[classes == 4] == 4) >= 0.9


@pytest.mark.parametrize("count", [1, 400])
def test_copies_are_asked_once(count):
    found, share = label(Cascade(scores), np.full(count, 3), np.ones((count, 5), np.float16))
    assert (found == 3).all() and share == 1 / count
