import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from rskg.classifiers import DkdSettings, Student, StudentClassifier, ZeroShotClassifier, train_dkd
from rskg.classifiers.distillation.network import StudentNetwork
from rskg.classifiers.distillation.student import student_pixels
from rskg.core import InputError


def torch_scores(student, image):
    pixels = torch.tensor(student_pixels(image, student.size)).permute(2, 0, 1)[None].float()
    return StudentNetwork.of(student)(pixels).logits.softmax(dim=1)[0].detach().numpy()


def test_a_student_classifies_and_shows_where_it_looks(rskg, tiny_student, scenes, tmp_path):
    lines = rskg("classify", scenes, "--model", tiny_student, "--json", "--heat-maps", tmp_path).lines
    assert [line["predictions"][0]["label"] for line in lines] == [Path(line["image"]).parent.name for line in lines]
    assert len(list(tmp_path.glob("*/*.heat.png"))) == 24
    outcome = rskg("evaluate", scenes, "--model", tiny_student, "--json", "--report", tmp_path / "r.html")
    assert outcome.json["accuracy"] == 1 and "very images" in outcome.err


def test_labels_narrow_a_students_candidates(tiny_student, scenes):
    classifier = StudentClassifier(tiny_student)
    harbor, forest = classifier.classify(
        [scenes / "harbor/harbor0.png", scenes / "forest/forest0.png"], "Harbour,BEACH"
    )
    assert (harbor.label, harbor.none_of_these, forest.none_of_these) == ("Harbour", False, True)
    with pytest.raises(InputError, match="wasn't trained on 'quarry'"):
        classifier.prepare("beach,quarry")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_runtime_matches_torch(tiny_student, device):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(50, 70, 3), dtype=np.uint8))
    (result,) = StudentClassifier(tiny_student, device=device).classify(image)
    found = [p.score for p in sorted(result.predictions, key=lambda p: p.label)]
    np.testing.assert_allclose(found, torch_scores(Student.load(tiny_student), image), atol=0.02)


@pytest.mark.parametrize("shape", [(32, 32), (90, 61), (20, 25)])
def test_the_onnx_file_stands_alone(rskg, tiny_student, tmp_path, shape):
    import onnx
    import onnxruntime

    assert rskg("export", tiny_student, "--out", tmp_path / "m.onnx").status == 0
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    session, student = onnxruntime.InferenceSession(tmp_path / "m.onnx"), Student.load(tiny_student)
    images = np.random.default_rng(0).integers(256, size=(3, *shape, 3), dtype=np.uint8)
    wanted = [torch_scores(student, Image.fromarray(image)) for image in images]
    np.testing.assert_allclose(
        session.run(None, {"image": images})[0], wanted, atol=1e-5 if shape == (32, 32) else 0.01
    )
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == ["beach", "desert", "forest", "harbor"]
    assert b"site-packages" not in (tmp_path / "m.onnx").read_bytes()


def test_classifying_loads_neither_torch_nor_telemetry(tiny_student, scenes):
    program = f"""
import sys
from rskg.classifiers import open_classifier
open_classifier({str(tiny_student)!r}).classify({str(scenes)!r})
print([name for name in sys.modules if name in ("torch", "openvino_telemetry")])
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


def test_grad_cam_finds_the_half_that_has_the_class(tiny_student, scenes):
    student = Student.load(tiny_student)
    student.manifest.settings["size"] = 128  # the network takes any size, and its map is 1 x 1 at its own
    halves = np.hstack([Image.open(scenes / f"{name}/{name}0.png") for name in ("forest", "desert")])
    classifier = StudentClassifier(student)
    forest, desert = (np.array(classifier.heat_map(halves, name)) for name in ("forest", "desert"))
    assert forest[:, 0].mean() > forest[:, -1].mean() and desert[:, -1].mean() > desert[:, 0].mean()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_papers_recipe_runs(rskg, tiny_encoders, scenes, tmp_path, device):
    shutil.copytree(scenes, tmp_path / "in")
    (tmp_path / "in/beach/bad.png").write_text("not an image")
    options = ["--preset", "paper", "--size", 32, "--epochs", 12, "--batch-size", 8, "--validation", 0.2, "--json"]
    shutil.rmtree(shutil.copytree(scenes, tmp_path / "more") / "beach")
    options += ["--unlabelled", tmp_path / "more", "--encoder", tiny_encoders["timm"], "--device", device]
    outcome = rskg("train", "dkd", tmp_path / "in", "--out", tmp_path / "m", *options)
    assert outcome.status == 1 and "bad.png" in outcome.err and outcome.json["validation_accuracy"] == 1
    assert outcome.json["images"] == 24 - 5 + 18


@pytest.mark.real
def test_from_words_to_a_student_on_real_images(real_encoder, data, tmp_path):
    classes = {"harbor": "harbor", "forest": "forest", "parkinglot": "parking lot"}
    for name in classes:
        for number in range(0, 50, 5):
            shutil.copy(data / f"ucm/images/{name}/{name}{number:02}.jpg", tmp_path)
    run = train_dkd(tmp_path, classes.values(), encoder=real_encoder, settings=DkdSettings(size=96, epochs=25))
    new = [data / f"ucm/images/{name}/{name}{number}.jpg" for name in classes for number in range(50, 100, 5)]
    teacher = ZeroShotClassifier(encoder=real_encoder).classify(new, classes.values())
    student = StudentClassifier(run.student).classify(new)
    assert np.mean([ours.label == theirs.label for ours, theirs in zip(student, teacher, strict=True)]) >= 0.9


def test_a_students_own_label_keeps_its_commas(tiny_student):
    student = Student.load(tiny_student)
    student.manifest.labels[0] = "Beaches, dunes, sands"
    task = StudentClassifier(student).prepare("forest,Beaches, dunes, sands")
    assert task.labels == ["forest", "Beaches, dunes, sands"]
