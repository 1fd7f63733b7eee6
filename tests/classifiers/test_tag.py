import json

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image
from sklearn.metrics import average_precision_score

from rskg.classifiers import LdGcnHead, Tagger, evaluate_tags
from rskg.classifiers.tagging.fallback import fall_back
from rskg.classifiers.tagging.settings import LdGcnSettings
from rskg.classifiers.tagging.training import train_ldgcn
from rskg.encoders.interface import encode_chips
from rskg.encoders.pretrained import PretrainedEncoder
from rskg.imagery import read_image
from rskg.imagery.scenes import as_scene


def test_tags_hold_every_label_and_a_heat_map(rskg, tiny_tagger, scenes, tmp_path):
    (line,) = rskg("tag", scenes / "beach/beach0.png", "--model", tiny_tagger, "--json", "--heat-maps", tmp_path).lines
    assert {tag["label"]: tag["present"] for tag in line["tags"]} == {
        "sand": True,
        "water": True,
        "trees": False,
        "zorp": False,
    }
    assert all(np.shape(tag["heat"]) == (2, 2) and not tag["zero_shot"] for tag in line["tags"])
    assert Image.open(tmp_path / "beach0.png.heat.png").width > 900


def test_labels_that_the_head_lacks_are_marked_zero_shot(tiny_tagger, scenes):
    tagger, image = Tagger(model=tiny_tagger), scenes / "forest/forest0.png"
    (result,) = tagger.tag(image, "Tree,quarry", [{"name": "moon base", "definition": "domes"}], heat_maps=True)
    assert {tag.label: tag.zero_shot for tag in result.tags} == {"Tree": False, "quarry": True, "moon base": True}
    assert all(tag.heat for tag in result.tags) and "zero-shot" in " ".join(result.notes)
    assert next(tag.score for tag in result.tags if tag.label == "Tree") == tagger.tag(image)[0].tags[0].score


def test_evaluate_measures_what_tag_says(rskg, tiny_tagger, scenes, scene_table, tmp_path):
    table = tmp_path / "other.csv"
    table.write_text(scene_table.read_text().replace("beach1,1,0,1,0", "beach1,0,1,0,0"))
    outcome = rskg(
        "evaluate", scenes, "--table", table, "--model", tiny_tagger, "--json", "--report", tmp_path / "r.html"
    )
    results = Tagger(model=tiny_tagger).tag(scenes)
    truth = ["forest" in r.image or "beach1" in r.image for r in results]
    scores = [tag.score for r in results for tag in r.tags if tag.label == "trees"]
    assert outcome.json["labels"]["trees"]["average_precision"] == pytest.approx(average_precision_score(truth, scores))
    assert outcome.json["OR"] < 1 and "trained on 24" in outcome.err
    assert (tmp_path / "r.html").read_text().count('alt="beach1.png"') == 1


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(
    ("encoder", "options"),
    [
        ("timm", ["--preset", "paper", "--size", "64", "--learning-rate", "0.01"]),
        ("clip", ["--finetune"]),
        ("dinov2", ["--size", "56", "--without", "sem"]),
    ],
)
def test_training_on_any_encoder(rskg, tiny_encoders, scenes, scene_table, tmp_path, encoder, options, device):
    header, *rows = scene_table.read_text().splitlines()
    tables = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for n, table in enumerate(tables):
        table.write_text("\n".join([header, *rows[1 + n :: 2]]))
    common = ["--encoder", tiny_encoders[encoder], "--device", device, "--epochs", "25", "--json"]
    assert (
        rskg("train", "ldgcn", scenes, "--table", *tables, "--out", tmp_path / "m", *common, *options).json["images"]
        == 23
    )
    assert evaluate_tags(Tagger(model=tmp_path / "m", device=device), scenes, scene_table).metrics["mAP"] > 0.95
    tuned = LdGcnHead.load(tmp_path / "m").tuned
    before = PretrainedEncoder(tiny_encoders[encoder], "cpu").image_tower().state_dict()
    assert any((t != before[n.removeprefix("backbone.")].numpy()).any() for n, t in tuned.items()) == (
        encoder != "dinov2"
    )


@pytest.mark.parametrize("name", ["siglip", "vit"])
def test_a_grid_comes_with_the_pooled_vector_and_is_cached(
    tiny_encoders, scenes, name, empty_cache, monkeypatch, pooled
):
    encoder, path = PretrainedEncoder(tiny_encoders[name], "cpu"), scenes / "beach/beach0.png"
    (image,) = encode_chips(encoder.dense().keeping(), [as_scene(path)])
    np.testing.assert_allclose(image.features.pooled, pooled(encoder, [read_image(path)])[0], atol=5e-3)
    monkeypatch.setattr(PretrainedEncoder, "compute", lambda *_, **__: pytest.fail("It was computed again."))
    (again,) = encode_chips(encoder.dense(), [as_scene(path)])
    np.testing.assert_array_equal(again.features.grid, image.features.grid)


def test_zero_shot_tags_do_not_depend_on_the_heads_encoder(
    tiny_tagger, tiny_encoders, scenes, scene_table, monkeypatch
):
    settings = LdGcnSettings(width=16, epochs=1)
    other = train_ldgcn(scenes, scene_table, encoder=tiny_encoders["clip"], settings=settings).head
    taggers = [Tagger(model=tiny_tagger), Tagger(model=other)]
    monkeypatch.setenv("RSKG_ENCODER", str(tiny_encoders["siglip"]))
    results = [tagger.tag(scenes / "beach/beach0.png", "sand,quarry")[0] for tagger in taggers]
    one, another = (next(tag.score for tag in result.tags if tag.zero_shot) for result in results)
    assert one == pytest.approx(another)


def test_mistakes_get_one_message(rskg, tiny_tagger, tiny_dans, tiny_encoders, scenes, tmp_path):
    for arguments, words in [
        (["tag", scenes, "--model", tiny_dans["siglip"]], "'dan' model"),
        (["tag", scenes, "--model", tiny_tagger, "--encoder", tiny_encoders["clip"]], "other weights"),
        (["classify", scenes, "--model", tiny_tagger], "rskg tag"),
        (["export", tiny_tagger, "--out", tmp_path / "m.onnx"], "label graph"),
    ]:
        outcome = rskg(*arguments)
        assert outcome.status == 2 and words in outcome.err


def test_the_label_graph_exports(rskg, tmp_path):
    assert rskg("export", "bundled", "--out", tmp_path / "g.jsonld").status == 0
    assert "urn:rskg:label:trees" in {node["@id"] for node in json.loads((tmp_path / "g.jsonld").read_text())}


@pytest.mark.real
def test_the_bundled_head_tags_real_images(real_encoder, data):
    tagger = Tagger(encoder=real_encoder)
    harbor, airport = tagger.tag([data / "ucm/images/harbor/harbor00.jpg", data / "aid/images/Airport/airport_81.jpg"])
    assert {"ship", "water", "dock"} <= set(harbor.labels) and "pavement" in airport.labels
    (stadium,) = tagger.tag(data / "aid/images/Stadium/stadium_81.jpg", "stadium,glacier,wind turbine")
    assert stadium.labels == ["stadium"]


def test_a_heat_map_is_blank_exactly_where_the_tag_is_absent(tiny_tagger, scenes):
    tags = [tag for result in Tagger(model=tiny_tagger).tag(scenes, heat_maps=True) for tag in result.tags]
    assert {(tag.present, np.max(tag.heat)) for tag in tags} == {(True, 1), (False, 0)}


@given(score=st.floats(0, 1), logit=st.floats(-20, 20), likeness=st.floats(0, 1), threshold=st.floats(0.1, 0.9))
def test_the_fall_back_rises_with_the_words_and_leaves_familiar_images_alone(score, logit, likeness, threshold):
    scores, logits = np.full((1, 2), score, np.float32), np.array([[logit, logit + 1]])
    ((low, high),) = fall_back(scores, logits, np.array([likeness]), threshold)
    assert 0 <= low <= high <= 1
    np.testing.assert_array_equal(fall_back(scores, logits, np.array([0.9]), threshold), scores)


@pytest.mark.real
def test_open_sea_is_sea_or_water_and_no_field(real_encoder, data):
    images = sorted((data / "eurosat/images/SeaLake").iterdir())[-10:]
    found = [set(result.labels) for result in Tagger(encoder=real_encoder).tag(images)]
    assert sum(bool(labels & {"sea", "water"}) for labels in found) >= 8
    assert sum("field" in labels for labels in found) <= 2


@pytest.mark.real
def test_ship_lights_the_boats_and_not_the_open_water(real_encoder, data):
    image = data / "ucm/images/harbor/harbor05.jpg"
    tags = {tag.label: tag for tag in Tagger(encoder=real_encoder).tag(image, "ship,cranes", heat_maps=True)[0].tags}
    is_boat = np.asarray(read_image(image).convert("L").resize((7, 7), Image.Resampling.BOX)) > 128
    heat = np.array(tags["ship"].heat)
    assert heat[is_boat].mean() > 2 * heat[~is_boat].mean()
    assert not tags["cranes"].present
