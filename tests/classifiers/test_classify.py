import json
import shutil

import numpy as np
import pytest
from PIL import Image
from pydantic import TypeAdapter

import rskg_data
from rskg.classifiers import Classification, DanHead, ZeroShotClassifier
from rskg.classifiers.dan.training import realign
from rskg.classifiers.words.candidates import resolve_candidates
from rskg.core import InputError, ModelError
from rskg.embeddings import EmbeddingSettings, GraphSpace, GraphVectors, embed_graph

LABELS = "beach,forest,harbor,desert"
DESCRIPTIONS = {
    "name": {},
    "synonyms": {"synonyms": ["lunar camp"]},
    "definition": {"definition": "domes on grey dust"},
    "facts": {"facts": [["moon base", "have", "gravel"], ["airlock", "in", "moon base"]]},
    "unknown elements": {"facts": [["airlock", "in", "moon base"]]},
}


@pytest.fixture(scope="module")
def with_words(tiny_dans):
    return ZeroShotClassifier(model=tiny_dans["siglip"])


@pytest.fixture(scope="module")
def without_words(tiny_dans):
    return ZeroShotClassifier(model=tiny_dans["dinov2"])


@pytest.fixture(scope="module")
def other_vectors(graph):
    return embed_graph(graph, EmbeddingSettings(dimensions=32, epochs=30, seed=5)).vectors


def scores(result):
    return {prediction.label: prediction.score for prediction in result.predictions}


def test_a_trained_dan_recognises_its_classes(without_words, scenes):
    results = without_words.classify(scenes, LABELS)
    assert len(results) == 24 and all(f"/{result.label}/" in result.image for result in results)
    assert results[0].method == "dan" and any("no text tower" in note for note in results[0].notes)


@pytest.mark.parametrize("method", ["fused", "dan", "text"])
@pytest.mark.parametrize("given", DESCRIPTIONS)
def test_a_new_category_works_with_every_method(with_words, scenes, method, given):
    image = scenes / "beach/beach0.png"
    (before,) = with_words.classify(image, LABELS, None, method)
    (result,) = with_words.classify(image, LABELS, [{"name": "moon base", **DESCRIPTIONS[given]}], method)
    ranked = [prediction.score for prediction in result.predictions]
    assert result.method == method and ranked == sorted(ranked, reverse=True) and sum(ranked) == pytest.approx(1)
    # The other labels keep their odds, once the flattening by `none_score` is undone.
    odds = [
        np.array([scores(one)[label] for label in scores(before)]) ** (1 + one.none_score) for one in (result, before)
    ]
    assert odds[0] / odds[0].sum() == pytest.approx(odds[1] / odds[1].sum(), abs=1e-4)
    assert any("words alone" in note for note in result.notes) == (method != "text" and given != "facts")


def test_facts_alone_carry_a_category(without_words, scenes, graph):
    def disguised(name, alias):
        entity = graph.entity(name)
        facts = [[alias if end == entity.name else end for end in graph.named(f)] for f in graph.facts_about(entity)]
        return {"name": alias, "facts": facts}

    images = [scenes / "beach/beach0.png", scenes / "forest/forest0.png"]
    for first, second in ("ab", "ba"):
        results = without_words.classify(images, None, [disguised("beach", first), disguised("forest", second)])
        assert [result.label for result in results] == [first, second]


def test_a_method_with_nothing_to_go_on_says_so(without_words):
    with pytest.raises(InputError, match="nothing to go on: no fact ties 'moon base'"):
        without_words.prepare("beach,moon base")
    with pytest.raises(InputError, match="'pond', 'lake' share"):
        without_words.prepare("pond,lake")
    with pytest.raises(InputError, match="no text tower"):
        without_words.prepare(LABELS, method="text")


def test_the_bundled_dan_never_runs_on_another_encoder(tiny_encoders):
    classifier = ZeroShotClassifier(encoder=tiny_encoders["clip"])
    task = classifier.prepare(LABELS)
    assert task.predictor.method == "text" and any("The DAN was trained on" in note for note in task.notes)
    with pytest.raises(ModelError, match="rskg train dan"):
        classifier.prepare(LABELS, method="dan")


def test_a_given_dan_refuses_other_vectors_and_encoders(tiny_dans, tiny_encoders, other_vectors):
    with pytest.raises(ModelError, match="other graph vectors"):
        ZeroShotClassifier(model=tiny_dans["siglip"], vectors=other_vectors)
    with pytest.raises(ModelError, match="other weights"):
        ZeroShotClassifier(model=tiny_dans["siglip"], encoder=tiny_encoders["clip"])


def test_realigning_keeps_each_categorys_place(graph, other_vectors):
    head = DanHead.load(rskg_data.DAN)
    old, new = (
        one.projections.place_classes(np.stack([one.vectors.by_entity[iri] for iri in head.manifest.entities]))
        for one in (head, realign(head, GraphSpace(graph, other_vectors)))
    )
    assert (old * new).sum(axis=1).mean() > 0.95


def test_an_edit_keeps_the_realigned_dan(other_vectors, tiny_encoders, append):
    options = {"vectors": other_vectors, "encoder": tiny_encoders["siglip"]}
    before, after = ZeroShotClassifier(**options), ZeroShotClassifier(append(":sea rel:near :park ."), **options)
    aligned = before._aligned_head
    after.follow(before)
    assert after._aligned_head is aligned


def test_an_edited_graph_is_used_at_once(tiny_dans, without_words, append):
    path = append(":desert rel:color :green, :dark_green ; rel:have :tree_canopy, :shadows ; rel:distribution :dense .")
    edited = ZeroShotClassifier(path, model=tiny_dans["dinov2"])
    before, after = (one.prepare("forest,desert") for one in (without_words, edited))
    old, new = (one.space.vector("forest") @ one.space.vector("desert") for one in (without_words, edited))
    assert new > old + 0.1
    expected = edited.head.projections.place_classes(edited.space.vector("desert")[None])[0]
    np.testing.assert_allclose(after.predictor.dan.places[1], expected, atol=1e-5)
    assert not np.allclose(before.predictor.dan.places[1], expected, atol=0.01)
    assert any("folded in: 'desert'" in note for note in after.notes)


def test_paths_pil_images_and_arrays_agree(with_words, scenes):
    path = scenes / "harbor/harbor1.png"
    with Image.open(path) as image:
        results = with_words.classify([str(path), image, np.asarray(image)], LABELS)
        results += with_words.classify(np.asarray(image), LABELS.split(","))
    assert all(result.predictions == results[0].predictions for result in results)


def test_bundled_models_were_built_from_the_bundled_graph(graph):
    from rskg.classifiers.words.prompts import all_prompts

    vectors, head = GraphVectors.load(rskg_data.VECTORS), DanHead.load(rskg_data.DAN)
    texts = json.loads((rskg_data.TEXT_VECTORS / "manifest.json").read_text())["labels"]
    assert vectors.manifest.graph_fingerprint == graph.fingerprint, "run 'make defaults'"
    assert head.vectors.fingerprint == vectors.fingerprint
    assert set(map(str.lower, all_prompts(resolve_candidates(graph).items))) <= set(texts), "run 'make defaults'"


def test_command_reports_bad_files_and_classifies_the_rest(rskg, tiny_dans, scenes, tmp_path):
    folder = shutil.copytree(scenes / "forest", tmp_path / "images")
    (folder / "bad.jpg").write_text("no image")
    (tmp_path / "new.json").write_text(json.dumps([{"name": "Moon Base", **DESCRIPTIONS["facts"]}]))
    options = ["--model", tiny_dans["siglip"], "--labels", "Forest, beach", "--categories", tmp_path / "new.json"]
    outcome = rskg("classify", folder, *options, "--json")
    assert outcome.status == 1 and outcome.err.count("bad.jpg") == 1
    assert [line["image"] for line in outcome.lines] == [str(folder / f"forest{n}.png") for n in range(6)]
    assert {p["label"] for p in outcome.lines[0]["predictions"]} == {"Forest", "beach", "Moon Base"}
    assert rskg("classify", folder / "bad.jpg", *options).status == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--categories", "absent.json"], "absent.json: No such file"),
        (["--graph", "absent.ttl"], "No graph file"),
        (["--model", "absent"], "not a saved rskg model"),
        (["--encoder", "./absent"], "not a folder"),
    ],
)
def test_command_mistakes_get_one_message(rskg, scenes, options, message):
    outcome = rskg("classify", scenes, *options)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1) and message in outcome.err


def test_none_of_these_is_serialised_and_in_the_schema():
    adapter = TypeAdapter(Classification)
    assert adapter.dump_python(Classification("a.jpg", [], 0.9, "student", []))["none_of_these"] is True
    assert "none_of_these" in adapter.json_schema(mode="serialization")["properties"]
