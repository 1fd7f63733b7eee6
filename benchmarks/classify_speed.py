"""Classification beside transformers scripts on the same encoder, with an empty feature cache each time."""

import os
import subprocess
import tempfile
from pathlib import Path

import httpx2
from timing import DATA, RSKG, median_seconds, print_row, python, run

from rskg.imagery import DEFAULT_ENCODER, find_classes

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
import sys, torch, transformers
from PIL import Image
model = transformers.AutoModel.from_pretrained("{DEFAULT_ENCODER}")
processor = transformers.AutoProcessor.from_pretrained("{DEFAULT_ENCODER}")
with torch.inference_mode():
    prompts = processor(text=sys.argv[1].lower().split(","), padding="max_length", max_length=64, return_tensors="pt")
    texts = model.get_text_features(**prompts).pooler_output
    for start in range(2, len(sys.argv), 8):
        batch = processor(images=[Image.open(path) for path in sys.argv[start : start + 8]], return_tensors="pt")
        print((model.get_image_features(**batch).pooler_output @ texts.T).argmax(dim=1))
"""


def commands(cache):
    ours = [RSKG, "classify", "--labels", LABELS, "--device", "cpu"]
    run([*ours, IMAGES[0]])  # fetches and fingerprints the encoder
    for title, images, peer in (("pipeline", IMAGES[:1], PIPELINE), ("batched script", IMAGES, BATCHED)):
        (cache / "features.sqlite").unlink()
        one, other = run([*ours, *images]).seconds, run(python(peer, LABELS, *images)).seconds
        print_row(
            f"`rskg classify`, {len(images)} image(s)", f"{one:.1f} s", f"{title}: {other:.1f} s", f"{other / one:.1f}"
        )
    print_row(
        f"The same {len(IMAGES)} again, with other labels", f"{run([RSKG, 'classify', *IMAGES]).seconds:.1f} s", "", ""
    )


def requests(cache):
    import transformers

    (cache / "features.sqlite").unlink()
    images = iter(IMAGES)
    pipeline = transformers.pipeline("zero-shot-image-classification", DEFAULT_ENCODER, device="cpu")
    peer = median_seconds(lambda: pipeline(str(next(images)), candidate_labels=LABELS.split(",")), 5)
    with subprocess.Popen(
        [RSKG, "serve", "--port", "0"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Ready at")).split()[-1]
            client = httpx2.Client(base_url=address, timeout=60, trust_env=False)

            def post(is_new):
                image = next(images)
                category = f'{{"name": "site {image.stem}", "definition": "rafts in rows by {image.stem}"}}'
                form = {"labels": LABELS, "categories": category * is_new}
                client.post("/v1/classify", files={"image": image.read_bytes()}, data=form).raise_for_status()

            known, new = (median_seconds(lambda is_new=is_new: post(is_new), 21) for is_new in (False, True))
        finally:
            server.terminate()
    print_row("An HTTP request", f"{known:.2f} s", f"loaded pipeline: {peer:.2f} s", f"{peer / known:.1f}")
    print_row("The same with a category that is new", f"{new:.2f} s", "", "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RSKG_CACHE"] = folder
        print_row("20 labels", "rskg", "transformers", "Its time / ours")
        commands(Path(folder))
        requests(Path(folder))
