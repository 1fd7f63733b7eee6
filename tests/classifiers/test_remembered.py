"""A model is used with the bands, the stretch and the tile size that it was trained with."""

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from rskg.api.app import create_app
from rskg.api.live import LiveModels
from rskg.classifiers import (
    DanSettings,
    DkdSettings,
    LdGcnSettings,
    Student,
    StudentClassifier,
    Tagger,
    ZeroShotClassifier,
    evaluate_student,
    train_dan,
    train_dkd,
    train_ldgcn,
)
from rskg.encoders.pretrained import PretrainedEncoder
from rskg.imagery import Rendering
from rskg.imagery.folders import gather_classes
from rskg.imagery.images import read_image
from rskg.imagery.products import gather_scenes
from rskg.training.encoded_images import EncodedImages

TRAINED = {"bands": "4,3,2", "stretch": "0,3000"}


def deep_pixels(side, seed=0):
    return np.random.default_rng(seed).integers(1, 3000, (4, side, side), dtype=np.uint16)


@pytest.fixture(scope="module")
def quick(tiny_encoders):
    settings = DkdSettings(student=str(tiny_encoders["timm"]), size=32, epochs=1)
    return {"encoder": tiny_encoders["siglip"], "settings": settings, "device": "cpu"}


@pytest.fixture(scope="module")
def chips():
    return {name: [deep_pixels(32, 10 * len(name) + n) for n in range(3)] for name in ("beach", "forest")}


@pytest.fixture(scope="module")
def student(chips, quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "false-colour"
    train_dkd(chips, out=folder, **TRAINED, **quick)
    return folder


def test_classify_uses_what_the_student_was_trained_with(rskg, student, write_raster, tmp_path):
    classify = ["classify", write_raster("a.tif", deep_pixels(32)), "--model", student, "--json", "--preview"]
    outcome = rskg(*classify, tmp_path / "recalled")
    given = rskg(*classify, tmp_path / "given", "--bands", "4,3,2", "--stretch", "0,3000")
    assert outcome.json | {"notes": []} == given.json
    assert "the bands 4,3,2 and the stretch 0,3000" in outcome.err
    assert (tmp_path / "recalled/a.tif.preview.png").read_bytes() == (tmp_path / "given/a.tif.preview.png").read_bytes()


def test_what_the_user_gives_wins_and_the_rest_is_recalled(student):
    rendering = StudentClassifier(student).prepare(bands="1,2,3").rendering
    assert rendering.bands == ("1", "2", "3")
    assert rendering.stretch == (0, 3000)
    assert rendering.for_pictures == Rendering(("1", "2", "3"))


def test_uploads_get_the_models_bands(student, write_raster, tiny_encoders):
    files = {"image": write_raster("a.tif", deep_pixels(32)).read_bytes()}
    client = TestClient(
        create_app(LiveModels(models=[student], encoder=str(tiny_encoders["siglip"]))), base_url="http://127.0.0.1"
    )
    assert client.post("/v1/classify", files=files).json()["results"][0]["rendering"].startswith("bands 4,3,2")


def test_evaluate_uses_them(student, chips):
    assert "bands 4,3,2" in evaluate_student(StudentClassifier(student), chips).notes[0]


def test_pictures_are_left_as_they_are(student, scenes):
    assert StudentClassifier(student).classify(scenes / "beach/beach0.png")[0].rendering is None


def test_a_student_of_reordered_pictures_reorders_them(scenes, quick):
    classifier = StudentClassifier(train_dkd(scenes, bands="3,2,1", **quick).student)
    assert classifier.classify(scenes / "beach/beach0.png")[0].rendering.startswith("bands 3,2,1")


def test_a_student_that_recorded_nothing_fills_nothing_in(tiny_student):
    task = StudentClassifier(tiny_student).prepare()
    assert (task.rendering, task.tile, task.notes) == (Rendering(), None, [])


def test_a_dan_remembers_too(chips, tiny_encoders, tmp_path):
    settings = DanSettings(steps=5, batch_size=8, hidden=16, latent=8)
    train_dan(chips, out=tmp_path, encoder=tiny_encoders["siglip"], settings=settings, device="cpu", **TRAINED)
    (result,) = ZeroShotClassifier(model=tmp_path).classify(deep_pixels(32), "beach,forest")
    assert result.rendering.startswith("bands 4,3,2")


def test_a_tagger_remembers_too(scenes, scene_table, tiny_encoders, tmp_path):
    options = {"encoder": tiny_encoders["siglip"], "settings": LdGcnSettings(width=16, epochs=1), "device": "cpu"}
    train_ldgcn(scenes, scene_table, out=tmp_path, bands="3,2,1", **options)
    assert Tagger(model=tmp_path).tag(scenes / "beach/beach0.png")[0].rendering.startswith("bands 3,2,1")


@pytest.fixture
def distil(rskg, tiny_encoders, tmp_path):
    def run(images, *options):
        models = ["--encoder", tiny_encoders["siglip"], "--student", tiny_encoders["timm"], "--out", tmp_path / "m"]
        return rskg("train", "dkd", images, "--labels", "beach,forest", "--size", 32, "--epochs", 1, *models, *options)

    return run


def test_a_student_of_tiles_remembers_their_size(distil, write_raster, tmp_path):
    distil(write_raster("a.tif", deep_pixels(192)), "--tile", "128m", "--bands", "4,3,2")
    task = StudentClassifier(tmp_path / "m").prepare()
    assert task.tile == "128m"
    assert task.rendering.bands == ("4", "3", "2")


def test_a_folder_of_whole_scenes_is_tiled(distil, write_raster, tmp_path):
    write_raster("in/a.tif", deep_pixels(1024)[:3])
    assert "cut into tiles" in distil(tmp_path / "in").err
    assert Student.load(tmp_path / "m").manifest.training_data["images"] == 256
    assert StudentClassifier(tmp_path / "m").prepare().tile == "128m"


def test_large_photos_stay_whole_and_are_named(distil, tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(4):
        Image.new("RGB", (1500, 1000), (60 * number, 90, 20)).save(tmp_path / f"in/{number}.jpg")
    assert "4 large image(s)" in distil(tmp_path / "in").err
    assert Student.load(tmp_path / "m").manifest.training_data["images"] == 4


def test_two_encoders_that_take_the_same_pixels_never_share_a_checkpoint(tiny_encoders, scenes):
    images = gather_scenes([scenes / "beach/beach0.png"])
    encoders = [PretrainedEncoder(tiny_encoders[name], "cpu") for name in ("siglip", "vit")]
    one, other = (EncodedImages(encoder.dense(), images, finetune=True, progress=False) for encoder in encoders)
    assert one.digest != other.digest


def test_a_model_scales_one_chip_as_it_scaled_its_training_chips(write_raster, quick, tmp_path):
    for name, factor in (("beach", 1), ("forest", 0.3)):
        for number in range(2):
            chip = write_raster(f"{name}/{number}.tif", (factor * deep_pixels(32, number)[:3]).astype(np.uint16))
    classifier = StudentClassifier(train_dkd(tmp_path, **quick).student)
    assert (
        classifier.classify(chip)[0].rendering == StudentClassifier(classifier.student).classify(tmp_path)[0].rendering
    )
    assert (
        classifier.classify(chip)[0].rendering
        == read_image(gather_classes(tmp_path)["beach"][0]).info["rskg rendering"]
    )
