"""The second encoder, the guards of a collection, scenes that contain things, and weighing words against facts."""

import pickle

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as npst
from PIL import Image

from rskg.classifiers import ZeroShotClassifier
from rskg.classifiers.words.candidates import resolve_candidates
from rskg.classifiers.words.containment import Containment, find_containment
from rskg.classifiers.zero_shot import collection
from rskg.core.arrays import softmax, unit
from rskg.encoders.paired import PairedEncoder
from rskg.imagery.tone import without_haze
from rskg.kg import load_graph

LABELS = "beach,forest,harbor,desert"
TEXTURE = np.random.default_rng(0).integers(0, 90, (32, 32, 3), dtype=np.uint8)


@pytest.fixture
def classifier(tiny_encoders):
    return ZeroShotClassifier(encoder=tiny_encoders["siglip"])


@given(st.tuples(*[st.integers(0, 65)] * 3))
def test_haze_of_any_colour_comes_off(haze):
    hazy = TEXTURE + np.array(haze, np.uint8)
    np.testing.assert_allclose(without_haze(hazy).astype(int), without_haze(TEXTURE), atol=1)


def test_removing_haze_does_not_blow_up_the_noise_of_calm_water():
    water = TEXTURE // 45 + np.array([22, 40, 66], np.uint8)
    assert np.ptp(without_haze(water)) < 10


def test_only_examples_and_collections_open_the_second_encoder(classifier, scenes):
    plain = classifier.prepare(LABELS).predictor
    assert plain.image_encoder() is classifier.encoder
    assert isinstance(plain.image_encoder(collection=True), PairedEncoder)
    assert isinstance(classifier.prepare(LABELS, examples=scenes).predictor.image_encoder(), PairedEncoder)


def test_the_second_encoder_changes_no_score_of_an_image_alone(classifier, scenes):
    """Under 30 images, a collection is encoded by both and learns nothing."""
    alone, together = (classifier.classify(scenes, LABELS, collection=on) for on in (False, True))
    np.testing.assert_allclose(*([one.predictions[0].score for one in run] for run in (alone, together)), atol=1e-4)


def test_a_paired_encoder_opens_again_in_another_process(classifier):
    encoder = classifier.prepare(LABELS).predictor.image_encoder(collection=True)
    reopened = pickle.loads(pickle.dumps(encoder.opener("cpu")))()
    first, second = (one.encode([one.preprocess(Image.fromarray(TEXTURE))])[0] for one in (encoder, reopened))
    np.testing.assert_array_equal(first.pooled, second.pooled)


def test_examples_tell_apart_what_only_the_second_encoder_can(classifier):
    predictor = classifier.prepare("beach,forest").predictor
    width, truth = predictor.text.members.shape[1], np.arange(10) % 2
    between = unit(predictor.text.own_vectors.sum(axis=0))
    pooled = np.hstack([np.tile(between, (10, 1)), np.eye(2, dtype=np.float32)[truth]])
    taught = predictor.with_examples(pooled, truth)
    np.testing.assert_array_equal(taught.logits(pooled).argmax(axis=1), truth)
    # Pixel maps and indexes have only the main encoder's vectors.
    np.testing.assert_allclose(
        taught.logits(pooled[:, :width]), predictor.with_examples(pooled[:, :width], truth).logits(pooled[:, :width])
    )


def test_examples_work_without_the_second_encoder(classifier, scenes, monkeypatch, caplog):
    monkeypatch.setattr("rskg.encoders.paired.PretrainedEncoder", _unavailable)
    results = classifier.classify(scenes, LABELS, examples=scenes)
    assert all(result.label in result.image for result in results)
    assert "one encoder alone" in caplog.text


def _unavailable(*_):
    from rskg.core.errors import EncoderUnavailableError

    raise EncoderUnavailableError("No network.")


@pytest.mark.parametrize("seed", range(5))
def test_a_collection_leaves_lone_images_their_own_labels(seed):
    random = np.random.default_rng(seed)
    truth = np.array([0] * 95 + [1, 2, 3, 4, 5])
    features = unit(1.5 + random.normal(size=(6, 64))[truth] + random.normal(0, 0.5, (100, 64)))
    logits = 2 * np.eye(10, dtype=np.float32)[truth]
    logits[95:, 0] = 1.8
    np.testing.assert_array_equal(collection.refine(features, logits).argmax(axis=1), truth)


def test_a_collection_mends_a_class_whose_words_fit_worse():
    random = np.random.default_rng(0)
    truth = np.repeat(np.arange(4), 50)
    features = unit(1.5 + random.normal(size=(4, 32))[truth] + random.normal(0, 0.6, (200, 32)))
    logits = (3 * np.eye(4)[truth] + random.normal(0, 1.5, (200, 4)) - [2.5, 0, 0, 0]).astype(np.float32)
    assert np.mean(logits[:50].argmax(axis=1) == 0) < 0.5
    assert np.mean(collection.refine(features, logits)[:50].argmax(axis=1) == 0) > 0.9


def contained(labels, categories=None):
    graph = load_graph("default")
    candidates = resolve_candidates(graph, labels, categories)
    found, names = find_containment(graph, candidates), [item.label for item in candidates.items]
    return {(names[scene], names[found.things[thing]]) for scene, thing in np.argwhere(found.holders)}


def test_the_graph_says_which_scenes_contain_which_things():
    assert contained("industry,parking,forest,water") == {("industry", "parking")}


def test_a_new_category_contains_what_its_facts_say():
    camp = {"name": "camp", "facts": [["camp", "have", "tennis court"], ["camp", "size", "500 m"]]}
    assert contained("tennis court,beach", [camp]) == {("camp", "tennis court")}


FIRST_HOLDS_SECOND = Containment(np.array([1]), np.array([[1], [0], [0]], np.float32))


@given(npst.arrays(np.float32, (4, 3), elements=st.floats(-40, 40, width=32)))
def test_a_thing_hands_its_probability_only_to_its_scene(logits):
    before, after = softmax(logits), softmax(FIRST_HOLDS_SECOND.apply(logits))
    np.testing.assert_allclose(after[:, 2], before[:, 2], atol=1e-4)
    assert (after[:, 0] >= before[:, 0] - 1e-4).all()


def test_a_scene_wins_a_close_race_with_its_thing_but_not_a_clear_one():
    assert FIRST_HOLDS_SECOND.apply(np.array([[0, 0.5, -9], [0, 4, -9]], np.float32)).argmax(axis=1).tolist() == [0, 1]


@pytest.mark.real
def test_the_dan_counts_for_more_only_where_words_say_nothing(real_encoder):
    classifier = ZeroShotClassifier(encoder=real_encoder)
    facts = [["class 1", "have", "tree"], ["class 1", "have", "lawn"]]

    def share(**category):
        return classifier.prepare("beach", [{"name": "class 1", "facts": facts} | category]).predictor.dan.facts_only

    assert share() == 0.5
    assert share(definition="a lawn with scattered trees") == 0
