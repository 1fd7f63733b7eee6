"""Looks, measurements, borrowed words and sizes: from a request to the evidence."""

from types import SimpleNamespace
from zlib import crc32

import numpy as np
import pytest
import rasterio
from hypothesis import given, strategies as st

from rskg.classifiers import ZeroShotClassifier
from rskg.classifiers.words.candidates import resolve_candidates
from rskg.classifiers.words.evidence import text_evidence
from rskg.classifiers.words.prompts import all_prompts
from rskg.classifiers.words.sizes import for_pixel_size
from rskg.classifiers.zero_shot.background import SceneVectors
from rskg.core import InputError
from rskg.core.arrays import unit
from rskg.imagery.chips import read_whole
from rskg.imagery.scenes import as_scene

PIXELS = np.random.default_rng(0).integers(1, 256, (3, 32, 32), dtype=np.uint8)


def reader(same=None):
    """An encoder to which all texts are unrelated, except that it reads each key of `same` as its value."""

    def vector(text):
        for words, meaning in (same or {}).items():
            text = text.replace(f"of {words}.", f"of {meaning}.")
        return np.random.default_rng(crc32(text.encode())).normal(size=256)

    return SimpleNamespace(encode_texts=lambda texts: unit(list(map(vector, texts))))


def described(graph, *categories):
    return resolve_candidates(graph, None, categories).items[0]


@pytest.fixture(scope="module")
def classifier(tiny_dans):
    return ZeroShotClassifier(model=tiny_dans["siglip"])


def test_a_category_inherits_what_it_does_not_state(graph):
    farm = described(graph, {"name": "kelp farm", "broader": "sea", "facts": [["kelp farm", "ndvi", "0 to 0.5"]]})
    water = graph.entity("water")
    assert dict(farm.measurements) == dict(water.measurements) | {"ndvi": (0, 0.5)}
    assert (farm.map_color, farm.inherited_color) == (None, water.map_color)
    assert [graph.entities[iri].name for iri in farm.lineage] == ["sea", "water_area", "water"]
    assert farm.links == ()


def test_a_category_may_be_a_kind_of_a_later_one(graph):
    parent = {"name": "b", "broader": "forest", "map_color": "red", "facts": [["b", "size", "2 km"]]}
    child = described(graph, {"name": "a", "broader": "b", "code": 7}, parent)
    assert dict(child.measurements) == dict(graph.entity("forest").measurements) | {"size": (2000, 2000)}
    assert (child.code, child.inherited_color) == ("7", "#ff0000")


def test_a_described_synonym_is_a_kind_of_its_entity_and_a_bare_label_of_nothing(graph):
    assert described(graph, {"name": "pond", "definition": "mine"}).lineage[0] == graph.entity("lake").iri
    assert resolve_candidates(graph, "moon base").items[0].measurements == ()


def test_a_definition_replaces_the_graphs_looks_and_looks_add_to_them(graph):
    assert described(graph, {"name": "forest", "definition": "mine"}).looks == ()
    assert described(graph, {"name": "forest", "looks": ["mine"]}).looks == (*graph.entity("forest").looks, "mine")


@pytest.mark.parametrize(
    ("categories", "message"),
    [
        ([{"name": "a", "facts": [["a", "ndvi", "7"]]}], "Category 'a': '7' is no value for ndvi"),
        ([{"name": "a", "facts": [["b", "size", "7"]]}], "this category as its head"),
        ([{"name": "a", "facts": [["a", "size", "7"], ["a", "Size", "8"]]}], "2 values for size"),
        ([{"name": "a", "broader": "b"}, {"name": "b", "broader": "a"}], "each a kind of the other"),
    ],
)
def test_mistakes_in_a_category_are_named(graph, categories, message):
    with pytest.raises(InputError, match=message):
        resolve_candidates(graph, None, categories)


def test_an_unknown_broader_gets_a_note(graph):
    notes = resolve_candidates(graph, None, [{"name": "a", "definition": "b", "broader": "forrest"}]).notes
    assert "inherits nothing from it. Did you mean 'forest'" in notes[0]


def test_what_a_category_is_a_kind_of_is_not_something_else(graph):
    scenes = [graph.entity(name).iri for name in ("sea", "town", "forest", "desert", "harbor")]
    candidates = resolve_candidates(graph, None, [{"name": "kelp farm", "broader": "sea"}])
    background = SceneVectors(graph, scenes, np.eye(5)).background(candidates, unit([[0, 1, 3, 3, 3]]))
    assert list(background.others.argmax(axis=1)) == [1]


def test_a_candidate_matches_by_its_best_look(graph):
    categories = [{"name": "a", "definition": "green", "looks": ["white", "red"]}, {"name": "b", "definition": "blue"}]
    candidates, encoder = resolve_candidates(graph, None, categories), reader()
    images = encoder.encode_texts([f"a satellite image of {colour}." for colour in ("green", "white", "red", "blue")])
    assert list(text_evidence(encoder, graph, candidates).logits(images).argmax(axis=1)) == [0, 0, 0, 1]


@pytest.mark.parametrize("labels", ["forest,vegetation,moon base", "water,woody land"])
def test_looks_and_narrower_categories_bring_no_head_start(graph, labels):
    evidence = text_evidence(reader({"woody land": "forest"}), graph, resolve_candidates(graph, labels))
    np.testing.assert_allclose(evidence.logits(np.zeros((1, 256), "f4")), 0, atol=1e-5)


@pytest.mark.parametrize(
    ("labels", "categories", "borrowers"),
    [
        ("woody land,sea", None, ["woody land"]),
        ("woody land,forest", None, []),
        ("woody land,wooded land", None, ["woody land"]),
        ("non-forest,not forest,moon base", None, []),
        ("sea", [{"name": "woody land", "definition": "mine"}], []),
        ("sea", [{"name": "woody land", "facts": [["woody land", "color", "green"]]}], ["woody land"]),
    ],
)
def test_a_bare_label_borrows_from_a_free_category_of_the_same_meaning(graph, labels, categories, borrowers):
    encoder = reader(dict.fromkeys(["woody land", "wooded land", "non-forest", "not forest"], "forest"))
    evidence = text_evidence(encoder, graph, resolve_candidates(graph, labels, categories))
    assert [note.subject for note in evidence.notes if "words of 'forest'" in note] == borrowers


def test_borrowed_looks_match_images(graph):
    encoder, candidates = reader({"woody land": "forest"}), resolve_candidates(graph, "woody land,sea")
    look = encoder.encode_texts(all_prompts(resolve_candidates(graph, "forest").items)[-1:])
    ((borrower, other),) = text_evidence(encoder, graph, candidates).logits(look)
    assert borrower > other + 50


@given(st.floats(0.01, 1e4), st.floats(1, 100))
def test_coarser_pixels_never_add_a_candidate(graph, metres, factor):
    fine, coarse = (for_pixel_size(resolve_candidates(graph), size) for size in (metres, metres * factor))
    assert fine.left_out <= coarse.left_out
    assert "forest" in {item.label for item in coarse.items}


def test_with_no_labels_small_categories_are_left_out(classifier):
    task = classifier.prepare(pixel_metres=10)
    assert {"tennis court", "crosswalk", "stadium"} - set(task.labels) == {"tennis court", "crosswalk"}
    assert any("under 5 pixels of 10 m are left out" in note for note in task.notes)
    assert len(task.predictor.background.others) == 0


def test_naming_a_small_category_earns_a_note(classifier):
    task = classifier.prepare("tennis court,airport,water", pixel_metres=10)
    assert len(task.labels) == 3
    assert [note.subject for note in task.notes if "pixels" in note] == ["tennis court"]


@pytest.mark.parametrize("metres", [0, -1, float("nan"), float("inf")])
def test_a_pixel_size_must_be_a_length(classifier, metres):
    with pytest.raises(InputError, match="pixel size"):
        classifier.prepare(pixel_metres=metres)


def test_each_georeferenced_image_is_judged_by_its_own_pixels(classifier, write_raster):
    coarse = write_raster("coarse.tif", PIXELS, transform=rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000))
    found, plain = classifier.classify([coarse, PIXELS], method="text")
    (told,) = classifier.classify(coarse, method="text", pixel_metres=10)
    # Where a small thing is dropped afterwards, the scenes that contain it keep what it gave them.
    assert {p.label: p.score for p in found.predictions} == pytest.approx(
        {p.label: p.score for p in told.predictions}, rel=1e-3, abs=1e-4
    )
    assert found.notes == told.notes
    assert "tennis court" in {p.label for p in plain.predictions}


def test_the_command_tells_of_a_small_category_once(rskg, tiny_dans, write_raster):
    place = rasterio.Affine(30, 0, 500_000, 0, -30, 4_000_000)
    images = [write_raster(name, PIXELS, transform=place) for name in ("a.tif", "b.tif")]
    outcome = rskg("classify", *images, "--model", tiny_dans["siglip"], "--labels", "tennis court,forest")
    assert outcome.err.count("'tennis court' measures 24 to 45 m, under 5 pixels of 30 m") == 1


@pytest.mark.parametrize(
    ("crs", "step", "corner", "metres"),
    [
        ("EPSG:32633", 10, (500_000, 4_000_000), 10),
        ("EPSG:3857", 20, (0, 8_399_738), 10),  # at 60 degrees north, where lengths are doubled
        ("EPSG:4326", 1e-4, (0, 60), 7.9),  # 11.1 m by 5.6 m
        ("EPSG:2263", 10, (1_000_000, 200_000), 3),  # feet
        ("EPSG:4326", 1, (0, 500), None),
        (None, 10, (500_000, 4_000_000), None),
    ],
)
def test_a_chip_knows_its_pixel_size_on_the_ground(write_raster, crs, step, corner, metres):
    path = write_raster("a.tif", PIXELS, crs=crs, transform=rasterio.Affine(step, 0, corner[0], 0, -step, corner[1]))
    (chip,) = read_whole([as_scene(path)])
    assert (chip.error, chip.pixel_metres) == (None, metres)
