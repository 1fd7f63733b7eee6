"""Classification beside transformers scripts on the same encoder, with no features cached.
An argument names a student to time too."""

import os
import statistics
import sys
import tempfile
from functools import partial

from timing import DATA, RSKG, forget_features, median_seconds, print_row, python, run

from rskg.classifiers import Tagger
from rskg.encoders.files import DEFAULT_ENCODER
from rskg.encoders.interface import encode_chips
from rskg.encoders.pretrained import PretrainedEncoder
from rskg.imagery import find_classes
from rskg.imagery.scenes import as_scene

CLASSES = find_classes(DATA / "aid/images")
LABELS = ",".join(list(CLASSES)[:20])
IMAGES = [paths[n] for n in range(-10, 0) for paths in CLASSES.values()]

PIPELINE = f"""
import sys, transformers
classify = transformers.pipeline("zero-shot-image-classification", "{DEFAULT_ENCODER}", device="cpu")
for image in sys.argv[2:]:
    print(classify(image, candidate_labels=sys.argv[1].lower().split(","))[0])
"""
# The best that a careful script does: labels encoded once, and images in batches.
BATCHED = f"""
import sys, time, torch, transformers
from PIL import Image
model = transformers.AutoModel.from_pretrained("{DEFAULT_ENCODER}")
processor = transformers.AutoProcessor.from_pretrained("{DEFAULT_ENCODER}")
with torch.inference_mode():
    prompts = processor(text=sys.argv[1].lower().split(","), padding="max_length", max_length=64, return_tensors="pt")
    texts = model.get_text_features(**prompts).pooler_output
    started = time.perf_counter()
    for start in range(2, len(sys.argv), 8):
        batch = processor(images=[Image.open(path) for path in sys.argv[start : start + 8]], return_tensors="pt")
        print((model.get_image_features(**batch).pooler_output @ texts.T).argmax(dim=1))
print(time.perf_counter() - started)
"""


def commands():
    """Returns the batched script's start-up time, and its time an image."""
    ours, new = [RSKG, "classify", "--device", "cpu"], f"{LABELS},mussel rafts"

    def compare(title, labels, images, peer, precisions, repeats):
        rounds = []
        for _ in range(repeats):
            rounds.append([run(python(peer, labels, *images))])
            for precision in precisions:
                forget_features()
                rounds[-1].append(run(["env", f"RSKG_PRECISION={precision}", *ours, "--labels", labels, *images]))
        other, *own = (statistics.median(one.seconds for one in runs) for runs in zip(*rounds, strict=True))
        for precision, one in zip(precisions, own, strict=True):
            print_row(f"{title}, {precision}", f"{one:.1f} s", f"{other:.1f} s", f"{other / one:.1f}")
        return rounds[-1][0]

    compare("The very first image, which converts the image tower", LABELS, IMAGES[:1], PIPELINE, ["auto"], 1)
    compare("The very first new label, which converts the text tower", new, IMAGES[:1], PIPELINE, ["auto"], 1)
    run(["env", "RSKG_PRECISION=int8", *ours, IMAGES[0]])
    compare("One image, beside the pipeline", LABELS, IMAGES[:1], PIPELINE, ["auto", "float32"], 5)
    compare("The same, with a label that the graph lacks", new, IMAGES[:1], PIPELINE, ["auto", "float32"], 5)
    title = f"{len(IMAGES)} images, beside a batched script"
    theirs = compare(title, LABELS, IMAGES, BATCHED, ["float32", "int8", "auto"], 1)
    print_row(
        f"The same {len(IMAGES)} again, with other labels", f"{run([RSKG, 'classify', *IMAGES]).seconds:.1f} s", "", ""
    )
    working = float(theirs.output.splitlines()[-1])
    return theirs.seconds - working, working / len(IMAGES)


def with_student(student, peer_start, peer_each):
    folders = [DATA / "ucm/images", DATA / "aid/images"]
    ours = run([RSKG, "classify", *folders, "--model", student, "--json"])
    count = len(ours.output.splitlines())
    other = peer_start + peer_each * count
    print_row(
        f"A student, {count} images",
        f"{ours.seconds:.1f} s",
        f"at that rate: {other:.0f} s",
        f"{other / ours.seconds:.0f}",
    )


def tagging():
    """Beside the encoder alone, in turns."""
    forget_features()
    encoder = PretrainedEncoder(device="cpu")
    tagger, seconds = Tagger(encoder=encoder), [0, 0]
    actions = [lambda paths: list(encode_chips(encoder, map(as_scene, paths))), tagger.tag]
    for start in range(0, 120, 30):
        for number, action in enumerate(actions):
            seconds[number] += median_seconds(partial(action, IMAGES[start : start + 30]), 1) * (start > 0)
    print_row(
        "Tagging 90 images",
        f"{seconds[1]:.1f} s",
        f"the encoder alone: {seconds[0]:.1f} s",
        f"{seconds[0] / seconds[1]:.2f}",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RSKG_CACHE"] = f"{folder}/cache"
        print_row("20 labels", "rskg", "transformers", "Its time / ours")
        start, each = commands()
        for student in sys.argv[1:]:
            with_student(student, start, each)
        tagging()
