"""Paths, PIL images and arrays give the same results, wherever images go in."""

import numpy as np
import pytest
from PIL import Image

from rskg import classifiers as c
from rskg.core import InputError
from rskg.imagery import find_classes, read_image
from rskg.mapping import Layout, distilling, make_map

LABELS = ["beach", "forest", "harbor"]
FORMS = {
    "text": str,
    "pil": Image.open,
    "array": lambda path: np.asarray(Image.open(path)),
    "bands first": lambda path: np.asarray(Image.open(path)).transpose(2, 0, 1),
}


@pytest.fixture(params=FORMS)
def form(request):
    return FORMS[request.param]


@pytest.fixture(scope="module")
def classifier(tiny_dans):
    return c.ZeroShotClassifier(model=tiny_dans["siglip"])


def test_a_task_takes_one_image(form, scenes, classifier, tiny_student, tiny_tagger):
    path = scenes / "forest/forest0.png"
    for task in (classifier.prepare(LABELS), c.StudentClassifier(tiny_student).prepare()):
        assert [r.predictions for r in task.classify(form(path))] == [r.predictions for r in task.classify([path])]
    tags = c.Tagger(model=tiny_tagger).prepare()
    assert [r.tags for r in tags.classify(form(path))] == [r.tags for r in tags.classify([path])]


def test_training_and_measuring_take_a_dict(form, scenes, classifier, tiny_encoders, tiny_student, tmp_path):
    given = {name: list(map(form, paths)) for name, paths in find_classes(scenes).items()}
    settings = c.DanSettings(steps=3, batch_size=16, hidden=8, latent=4)
    heads = [c.train_dan(images, encoder=tiny_encoders["dinov2"], settings=settings).head for images in (given, scenes)]
    np.testing.assert_array_equal(heads[0].projections.visual[0], heads[1].projections.visual[0])
    measured = [c.evaluate(classifier, images, method="text") for images in (given, scenes)]
    assert measured[0].metrics == measured[1].metrics
    c.write_report(measured[0], tmp_path / "report.html")
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text()
    student = c.StudentClassifier(tiny_student)
    assert c.evaluate_student(student, given).metrics == c.evaluate_student(student, scenes).metrics


def test_a_map_takes_them_too(form, scenes, tiny_student, tmp_path):
    result = make_map(form(scenes / "forest/forest0.png"), tmp_path / "map.csv", model=tiny_student, layout=Layout(24))
    assert (result.classes[0].label, result.classes[0].count) == ("forest", 4)


def test_a_map_keeps_every_image_of_a_generator(scenes, tiny_student, tmp_path):
    images = (Image.open(path) for path in sorted(scenes.rglob("*.png")))
    assert make_map(images, tmp_path / "map.csv", model=tiny_student).tiles == 24


def test_other_things_are_named(classifier, tiny_student, scenes, tmp_path):
    with pytest.raises(InputError, match="not bytes"):
        classifier.classify(b"\xff\xd8", LABELS)
    with pytest.raises(InputError, match="model="):
        make_map(scenes / "beach/beach0.png", tmp_path / "map.csv", str(tiny_student))
    with pytest.raises(InputError, match="prepare"):
        make_map(scenes / "beach/beach0.png", tmp_path / "map.csv", classifier)


def test_bands_reach_examples_and_evaluation_but_spare_plain_pictures(classifier, scenes, write_raster, tmp_path):
    plain = {name: paths[0] for name, paths in find_classes(scenes).items()}
    deep = {
        name: write_raster(f"{name}/chip.tif", np.tile(FORMS["bands first"](path)[::-1], (2, 1, 1)))
        for name, path in plain.items()
    }
    results = [classifier.classify(deep["beach"], list(plain), examples=e, bands="3,2,1")[0] for e in (plain, deep)]
    (streamed,) = classifier.prepare(list(plain), examples=deep, bands="3,2,1").classify(deep["beach"])
    assert results[0].predictions == results[1].predictions == streamed.predictions
    scores = c.evaluate(classifier, tmp_path, method="text", bands="3,2,1").scores
    np.testing.assert_array_equal(scores, c.evaluate(classifier, plain, method="text").scores)


def test_a_student_learns_from_a_sample_of_the_tiles_that_have_data(write_raster, monkeypatch):
    pixels = np.arange(1, 41, dtype=np.uint8).repeat(8)[None, None].repeat(8, axis=1).repeat(3, axis=0)
    pixels[..., :240] = 0
    monkeypatch.setattr(distilling, "MOST_TILES", 6)
    monkeypatch.setattr(
        "rskg.classifiers.distillation.training.train_dkd",
        lambda tiles, *_, **__: [np.array(read_image(t)) for t in tiles],
    )
    tiles = distilling.train_on_tiles(write_raster("strip.tif", pixels, nodata=0), LABELS, layout=Layout(8))
    values = {int(np.unique(tile).item()) for tile in tiles}
    assert len(tiles) == len(values) == 6 and values < set(range(31, 41))
