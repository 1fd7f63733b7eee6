"""DKD's accuracy. Each class's images are shuffled once: the first 20 are for testing, and the next 20 of AID's
were used to choose the settings.

    distillation.py full ucm|aid        80% for training
    distillation.py ablation [paper]    20% of AID for training, and the 60% that is left for testing
    distillation.py unlabelled          the same, plus 20% without their labels
    distillation.py latency
    distillation.py convolutions        a training step on a CPU, with and without `quick_convolutions`
    distillation.py words ucm|aid       no labels: trained on first halves, and tested on second halves
"""

import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from timing import DATA, median_seconds, print_row

from rskg.classifiers import DkdSettings, Student, StudentClassifier, ZeroShotClassifier, evaluate_student, train_dkd
from rskg.classifiers.distillation.cpu_convolutions import quick_convolutions
from rskg.classifiers.distillation.encoder import StudentEncoder
from rskg.classifiers.distillation.network import StudentNetwork
from rskg.classifiers.distillation.onnx_graph import trace
from rskg.core.saved_model import Manifest
from rskg.core.threads import map_on_threads
from rskg.encoders.pretrained import PretrainedEncoder
from rskg.imagery import find_classes
from rskg.imagery.products import gather_scenes
from rskg.training.encoded_images import EncodedImages

ENCODER = PretrainedEncoder()
SCRATCH = tempfile.TemporaryDirectory()


def subset(name, positions, shuffle=True):
    """A folder of links to those images of each class."""
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    for number, (label, paths) in enumerate(find_classes(DATA / name / "images").items()):
        order = np.random.default_rng([0, number]).permutation(100) if shuffle else np.arange(100)
        (folder / label).mkdir()
        for position in order[positions]:
            (folder / label / paths[position].name).symlink_to(paths[position].resolve())
    return folder


def accuracy(run, test):
    return f"{100 * evaluate_student(StudentClassifier(run.student), test).metrics['accuracy']:.1f}"


def encoded(paths):
    return EncodedImages(ENCODER.dense(), gather_scenes(paths), finetune=False, progress=False)


def teacher_accuracy(run, test):
    classes = list(find_classes(test).values())
    images = encoded([path for paths in classes for path in paths]).eval()
    with torch.no_grad():
        found = torch.cat(
            [run.teacher(maps).logits.argmax(dim=1) for maps in images.batches(np.array(images.positions))]
        )
    return f"{100 * np.mean(found.numpy() == np.repeat(range(len(classes)), len(classes[0]))):.1f}"


def full(name, out=None):
    training, test = subset(name, slice(20, 100)), subset(name, slice(20))
    encoded(sorted(training.glob("*/*")))  # fills the cache
    started = time.perf_counter()
    run = train_dkd(training, encoder=ENCODER)
    minutes = (time.perf_counter() - started) / 60
    print_row(
        name, f"student {accuracy(run, test)}", f"teacher {teacher_accuracy(run, test)}", f"{minutes:.1f} minutes"
    )
    if out:
        run.student.save(out)


def ablation(student=DkdSettings.student):
    training, test = subset("aid", slice(80, 100)), subset("aid", np.r_[0:20, 40:80])
    whole = DkdSettings(student, size=112, epochs=15) if student == "paper" else DkdSettings(student)
    dropped = {"Alone": "da ss soft hint", "+ DA": "ss soft hint", "+ SS": "da soft hint", "+ DA + SS": "soft hint"}
    dropped |= {"+ soft scores": "hint"} | ({} if student == "paper" else {"+ hints (the default)": ""})
    for title, losses in dropped.items():
        run = train_dkd(training, encoder=ENCODER, settings=whole.without(*losses.split()))
        print_row(title, accuracy(run, test), run.student.manifest.training_data["parameters"])
    print_row("Teacher", teacher_accuracy(run, test))


def unlabelled():
    """As many steps as the ablation takes, over twice the images."""
    training, more, test = (subset("aid", part) for part in (slice(80, 100), slice(20, 40), np.r_[0:20, 40:80]))
    run = train_dkd(training, unlabelled=more, encoder=ENCODER, settings=DkdSettings(epochs=10))
    print_row("+ as many images again, unlabelled", accuracy(run, test))


def latency():
    """Of each student's network alone, whose speed doesn't depend on its weights."""
    for name, size in ((DkdSettings.student, 160), ("paper", 112)):
        graph = np.frombuffer(trace(StudentNetwork.pretrained(name, 30, size), size), np.uint8)
        run = StudentEncoder(Student(Manifest(kind="dkd", settings={"size": size}), {"onnx": graph})).encode
        batches = [[np.zeros((size, size, 3), np.uint8)] * 8] * 40
        seconds = median_seconds(lambda run=run, batches=batches: list(map_on_threads(run, batches)), 3)
        print_row(name, f"{1000 * seconds / 320:.1f} ms")


def convolutions():
    network = StudentNetwork.pretrained(DkdSettings.student, 30, 160).to(memory_format=torch.channels_last).train()
    for layer in network.early_layers():
        layer.requires_grad_(False)

    def step():
        with torch.autocast("cpu", torch.bfloat16):
            network(torch.rand(32, 3, 160, 160)).logits.sum().backward()

    for title, steering in (("torch's own", nullcontext()), ("rskg's", quick_convolutions(network, "cpu"))):
        with steering:
            print_row(title, f"{median_seconds(step, 7):.2f} s")


def words(name):
    training, test = subset(name, slice(50), shuffle=False), subset(name, slice(50, 100), shuffle=False)
    classes = find_classes(test)
    run = train_dkd(training, list(classes), encoder=ENCODER)
    results = ZeroShotClassifier(encoder=ENCODER).classify(test, list(classes))
    teacher = np.mean([result.label == Path(result.image).parent.name for result in results])
    print_row(name, f"student {accuracy(run, test)}", f"zero-shot teacher {100 * teacher:.1f}")


if __name__ == "__main__":
    jobs = (full, ablation, unlabelled, latency, convolutions, words)
    {job.__name__: job for job in jobs}[sys.argv[1]](*sys.argv[2:])
