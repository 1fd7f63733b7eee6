import json
import shutil

import pytest

from rskg.classifiers import DanSettings, ZeroShotClassifier, train_dan
from rskg.classifiers.evaluation import splits as evaluation
from rskg.classifiers.evaluation.splits import random_splits, read_splits
from rskg.core import InputError

SMALL = DanSettings(steps=150, batch_size=32, hidden=32, latent=8)


def test_metrics_agree_with_classify_and_the_report_shows_text_as_text(rskg, scenes, tiny_dans, tmp_path):
    images = shutil.copytree(scenes, tmp_path / "images")
    (images / "desert").rename(images / "<b>dunes")
    options = ["--model", tiny_dans["siglip"], "--method", "text", "--json"]
    report = rskg("evaluate", images, *options, "--report", tmp_path / "report.html").json
    lines = rskg("classify", images, *options, "--labels", ",".join(report["classes"])).lines
    right = [f"/{line['predictions'][0]['label']}/" in line["image"] for line in lines]
    assert report["accuracy"] == pytest.approx(sum(right) / 24) and not all(right)
    assert report["record"]["command"].startswith("rskg evaluate") and report["record"]["encoder"]["fingerprint"]
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;dunes" in page and "<b>dunes" not in page and "data:image/jpeg" in page and "http" not in page


def test_examples_sharpen_and_are_left_out_of_the_measure(rskg, scenes, tiny_dans, tmp_path):
    examples = shutil.copytree(scenes, tmp_path / "examples", ignore=shutil.ignore_patterns("*[345].png"))
    (examples / "harbor").rename(examples / "Boat basin")
    options = [scenes, "--model", tiny_dans["siglip"], "--method", "text", "--json"]
    plain, sharpened = rskg("evaluate", *options).json, rskg("evaluate", *options, "--examples", examples).json
    assert sharpened["record"]["image_count"] == 12 and sharpened["accuracy"] > plain["accuracy"]
    assert rskg("classify", *options, "--labels", "lake,sea", "--examples", examples).status == 2


def test_a_dans_training_images_are_never_measured(rskg, scenes, tiny_dans):
    options = [scenes, "--model", tiny_dans["siglip"], "--json"]
    outcome = rskg("evaluate", *options)
    assert outcome.json["record"]["method"] == "text" and "these very images" in outcome.err
    assert "nothing to measure" in rskg("evaluate", *options, "--method", "dan").err


def test_splits_train_on_first_halves_of_seen_classes_and_test_on_second_halves(
    scenes, tiny_dans, tmp_path, monkeypatch
):
    trained = []
    fit = evaluation.fit_head
    monkeypatch.setattr(
        evaluation, "fit_head", lambda seen, *rest: trained.append([s.name for s in seen.images]) or fit(seen, *rest)
    )
    (tmp_path / "splits.json").write_text(json.dumps({"unseen": [["beach", "forest"], ["harbor", "desert"]]}))
    classifier = ZeroShotClassifier(model=tiny_dans["dinov2"])
    result = evaluation.evaluate_splits(classifier, read_splits(tmp_path / "splits.json", scenes), settings=SMALL)
    assert sorted(trained[1]) == [
        str(scenes / name / f"{name}{n}.png") for name in ("beach", "forest") for n in range(3)
    ]
    assert all(image.name[-5] in "345" for image in result.images)
    assert result.metrics["harmonic_mean"] == pytest.approx(sum(s["harmonic_mean"] for s in result.splits) / 2)
    with pytest.raises(InputError, match="two seen classes"):
        random_splits(scenes, 3, 1, seed=0)


@pytest.mark.parametrize("source", ["text", "both"])
def test_a_dan_on_other_class_vectors_saves_and_takes_new_categories(scenes, tiny_encoders, tmp_path, source):
    settings = DanSettings(steps=300, batch_size=32, hidden=32, latent=8, class_vectors=source, use_words=False)
    train_dan(scenes, encoder=tiny_encoders["clip"], settings=settings).head.save(tmp_path)
    new = [{"name": "moon base", "facts": [["moon base", "have", "gravel"]]}]
    results = ZeroShotClassifier(model=tmp_path).classify(scenes / "forest", "beach,forest", new, "dan")
    assert all(next(p.label for p in r.predictions if p.label != "moon base") == "forest" for r in results)
    with pytest.raises(InputError, match="no text tower"):
        train_dan(scenes, encoder=tiny_encoders["dinov2"], settings=settings)


def test_each_class_gets_its_accuracy_and_its_commonest_mistake(rskg, scenes, tiny_dans):
    options = [scenes, "--model", tiny_dans["siglip"], "--method", "text"]
    classes = sorted(folder.name for folder in scenes.iterdir() if folder.is_dir())
    lines = rskg("classify", *options, "--json", "--labels", ",".join(classes)).lines
    printed = [line.split() for line in rskg("evaluate", *options).out.splitlines()]
    for name in classes:
        answers = [line["predictions"][0]["label"] for line in lines if f"/{name}/" in line["image"]]
        wrong = sorted(answer for answer in answers if answer != name)
        mistake = max(wrong, key=wrong.count, default="-")
        assert [name, "6", f"{answers.count(name) / 6:.3f}", mistake] in printed
