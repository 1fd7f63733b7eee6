"""The default encoder and the bundled models, on real images from the second half of their classes."""

import json
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import numpy as np
import pytest
import torch
import transformers

from rskg.classifiers import ZeroShotClassifier
from rskg.embeddings import EmbeddingSettings, embed_graph
from rskg.encoders import files as encoder_files
from rskg.encoders.files import DEFAULT_ENCODER
from rskg.encoders.tokens import Tokenizer
from rskg.imagery import read_image
from rskg.imagery.folders import find_images

pytestmark = pytest.mark.real

AID_CLASSES = ["Airport", "Beach", "Desert", "Forest", "Mountain", "Parking", "Stadium", "Viaduct"]


def last_images(folder, count):
    return find_images([folder]).images[-count:]


@pytest.fixture(scope="module")
def classifier(real_encoder):
    return ZeroShotClassifier(encoder=real_encoder)


def aid_accuracy(classifier, data, method):
    images = [image for name in AID_CLASSES for image in last_images(data / "aid/images" / name, 4)]
    results = classifier.classify(images, AID_CLASSES, method=method)
    assert results[0].method == method
    return np.mean([result.label == image.parent.name for result, image in zip(results, images, strict=True)])


def test_features_match_transformers_own_recipe(real_encoder, data, pooled):
    image, text = read_image(data / "ucm/images/beach/beach70.jpg"), "a satellite image of beach."
    processor = transformers.AutoProcessor.from_pretrained(DEFAULT_ENCODER)
    inputs = processor(text=[text], images=[image], padding="max_length", max_length=64, return_tensors="pt")
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(DEFAULT_ENCODER)(**inputs)
    assert pooled(real_encoder, [image])[0] @ expected.image_embeds[0].numpy() > 0.998
    assert real_encoder.encode_texts([text.upper()])[0] @ expected.text_embeds[0].numpy() > 0.998
    assert real_encoder.compute_texts([text])[0].pooled @ expected.text_embeds[0].numpy() > 0.998


@pytest.mark.parametrize(("method", "least"), [("text", 0.85), ("fused", 0.85), ("dan", 0.7)])
def test_each_method_recognises_real_scenes(classifier, data, method, least):
    assert aid_accuracy(classifier, data, method) >= least


def test_the_bundled_dan_follows_new_vectors(real_encoder, graph, data):
    vectors = embed_graph(graph, EmbeddingSettings(seed=9)).vectors
    classifier = ZeroShotClassifier(encoder=real_encoder, vectors=vectors)
    assert any("realigned" in note for note in classifier.prepare(AID_CLASSES).notes)
    assert aid_accuracy(classifier, data, "dan") >= 0.7


def test_the_readmes_request_labels_real_images_on_a_real_server(real_encoder, data, graph):
    readme = (Path(__file__).parents[1] / "README.md").read_text()
    form = {key: re.search(rf"'{key}=(.*?)'", readme, re.DOTALL)[1] for key in ("labels", "categories")}
    (category,) = json.loads(form["categories"])
    assert graph.entity_names.find(category["name"]) is None
    expected = {"harbor": category["name"], "beach": "beach", "parkinglot": "parking lot"}
    images = [image for name in expected for image in last_images(data / "ucm/images" / name, 3)]

    command = [sys.executable, "-c", "from rskg.cli.main import main; main()", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Ready at")).split()[-1]
            assert address.startswith("http://127.0.0.1:")
            with httpx2.Client(base_url=address, timeout=120, trust_env=False) as client:
                for method in ("fused", "text", "dan"):
                    files = [("image", (image.name, image.read_bytes())) for image in images]
                    results = client.post("/v1/classify", files=files, data=form | {"method": method}).json()["results"]
                    labels = [result["predictions"][0]["label"] for result in results]
                    assert labels == [expected[image.parent.name] for image in images], method
        finally:
            server.terminate()


def test_an_image_of_no_candidate_is_flagged(classifier, data):
    images = [image for name in ("Desert", "Stadium") for image in last_images(data / "aid/images" / name, 4)]
    assert not any(result.none_of_these for result in classifier.classify(images, AID_CLASSES))
    assert all(result.none_of_these for result in classifier.classify(images, "forest,harbor,airport"))


def test_explanations_come_from_the_image(classifier, data):
    facts = [["site", "have", "parked cars"], ["site", "have", "dunes"]]
    images = [last_images(data / "aid/images" / name, 1)[0] for name in ("Parking", "Desert")]
    results = classifier.classify(images, None, [{"name": "site", "facts": facts}], explain=True)
    assert [[e.fact[2] for e in r.explanation if e.supported] for r in results] == [["parked cars"], ["dunes"]]


def test_known_categories_never_load_the_text_tower(real_encoder, data, empty_cache, monkeypatch):
    monkeypatch.setattr(real_encoder, "compute_texts", lambda texts: pytest.fail(f"encoded {texts}"))
    classifier, image = ZeroShotClassifier(encoder=real_encoder), last_images(data / "aid/images/Beach", 1)
    for labels in (None, *([folder.name for folder in (data / s / "images").iterdir()] for s in ("ucm", "aid"))):
        assert classifier.classify(image, labels, explain=True)[0].label.lower() == "beach"


def test_one_vague_fact_does_not_drown_a_good_name(classifier, data):
    images, labels = last_images(data / "aid/images/StorageTanks", 4), [*AID_CLASSES, "Industrial"]
    plain, with_fact = (
        [
            result.label
            for result in classifier.classify(images, labels, [{"name": "oil tank depot", "facts": facts}], "text")
        ]
        for facts in ([], [["oil tank depot", "color", "white"]])
    )
    assert with_fact == plain and "oil tank depot" in plain


def test_facts_alone_find_real_scenes_whatever_the_name(classifier, data):
    elements = {"qx1": ["dunes", "sand"], "qx2": ["parked cars", "asphalt"], "qx3": ["tree canopy"]}
    categories = [{"name": name, "facts": [[name, "have", e] for e in own]} for name, own in elements.items()]
    images = [last_images(data / p, 1)[0] for p in ("aid/images/Desert", "aid/images/Parking", "ucm/images/forest")]
    for method in ("fused", "text", "dan"):
        assert [result.label for result in classifier.classify(images, None, categories, method)] == list(elements)


def test_sentencepiece_gives_the_tokens_that_transformers_does(real_encoder, graph):
    import transformers

    files = encoder_files.find_encoder(DEFAULT_ENCODER)
    theirs, ours = transformers.AutoTokenizer.from_pretrained(files.folder), Tokenizer(files)
    definitions = [entity.definition.lower() for entity in graph.entities.values() if entity.definition]
    texts = [*definitions, " ".join(definitions[:20]), "", "  two  spaces\tand\na line ", "风电场 café 🛰️ 3.5 km²"]
    options = {"max_length": 64, "padding": "max_length", "truncation": True, "return_overflowing_tokens": True}
    assert np.concatenate([ours(text)[:, 0] for text in texts]).tolist() == theirs(texts, **options)["input_ids"]


def test_a_first_answer_with_a_new_label_imports_no_torch(real_encoder, data):
    real_encoder.load()
    program = f"""
import sys
from rskg.classifiers import ZeroShotClassifier
ZeroShotClassifier(device="cpu").classify({str(data / "ucm/images/beach/beach71.jpg")!r}, "beach,mussel rafts")
print([name for name in sys.modules if name in ("torch", "transformers", "openvino_telemetry")])
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
