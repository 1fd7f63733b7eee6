"""Each image alone, as a collection and with examples: on whole sets, broad classes, other imagery and uneven sets.

It uses the bundled DAN, except on UCM, which that was trained on. Only the first run encodes the images.
"""

import csv
import sys

import numpy as np
from PIL import Image
from timing import DATA, print_row

from rskg.classifiers import ZeroShotClassifier
from rskg.encoders.interface import Features
from rskg.imagery.folders import gather_classes
from rskg.training.datasets import encode_classes, half
from rskg.training.metrics import mean_class_accuracy

BROAD = {
    "industry": "industrial storagetanks",
    "parking": "parking parkinglot",
    "residential": "denseresidential mediumresidential sparseresidential mobilehomepark",
    "agriculture": "farmland agricultural",
    "forest": "forest",
    "grass": "meadow",
    "water": "pond river",
}
#: The side of a chip, and the classes that fill enough chips.
CHIPS = {
    "dubai": (128, ["building", "bare land", "vegetation", "water"]),
    "whdld": (64, ["building", "vegetation", "bare soil", "water"]),
}
EXAMPLES, EXAMPLE_DRAWS, UNEVEN_DRAWS, CHIPS_A_CLASS = 5, 3, 60, 60

classifier = ZeroShotClassifier("default")


def chips(name):
    """Squares that one class fills three quarters of, or buildings half of."""
    (side, labels), source, found = CHIPS[name], DATA / "landcover" / name, {}
    with (source / "classes.csv").open() as file:
        codes = {row["name"]: int(row["code"]) for row in csv.DictReader(file)}
    for path in sorted((source / "images").iterdir()):
        rgb = np.asarray(Image.open(path).convert("RGB"))
        mask = np.asarray(Image.open(next((source / "masks").glob(f"{path.stem}.*"))))
        for row, column in np.ndindex(mask.shape[0] // side, mask.shape[1] // side):
            window = np.s_[row * side : (row + 1) * side, column * side : (column + 1) * side]
            for label in labels:
                if np.mean(mask[window] == codes[label]) >= (0.5 if label == "building" else 0.75):
                    found.setdefault(label, []).append(rgb[window])
                    break
    random = np.random.default_rng(0)
    kept = {label: np.sort(random.permutation(len(found[label]))[:CHIPS_A_CLASS]) for label in labels}
    return gather_classes({label: [Image.fromarray(found[label][n]) for n in kept[label]] for label in labels})


def draws(classes):
    """Examples of each class. No image is in two draws."""
    random = np.random.default_rng(0)
    shuffled = {label: [own[n] for n in random.permutation(len(own))] for label, own in classes.items()}
    starts = range(0, EXAMPLES * EXAMPLE_DRAWS, EXAMPLES)
    return [{label: own[start : start + EXAMPLES] for label, own in shuffled.items()} for start in starts]


def merged(classes):
    found = {
        broad: [image for label, own in classes.items() if label.lower() in folders.split() for image in own]
        for broad, folders in BROAD.items()
    }
    return {broad: own for broad, own in found.items() if own}


def figures(model, pooled, truth, collection=False):
    """Mean class accuracy, and the mean score minus the accuracy."""
    scores = model.score(Features(pooled), collection=collection).by_label
    best = scores.argmax(axis=1)
    gap = scores.max(axis=1).mean() - np.mean(best == truth)
    return 100 * np.array([mean_class_accuracy(truth, best), gap])


def prepared(name, classes):
    model = classifier.prepare(list(classes), method="text" if name == "ucm" else "fused").predictor
    return model, encode_classes(model.image_encoder(collection=True), classes)


def print_set(title, model, test, examples):
    results = [figures(model, test.features, test.targets, on) for on in (False, True)]
    by_draw = []
    for draw in examples:
        given = encode_classes(model.image_encoder(collection=True), draw)
        is_example = (test.features @ given.features.T).max(axis=1) > 2 - 1e-4
        taught = model.with_examples(given.features, given.targets)
        by_draw.append(figures(taught, test.features[~is_example], test.targets[~is_example]))
    print_row(title, *("{:.1f} ({:+.0f})".format(*row) for row in (*results, np.mean(by_draw, axis=0))))


def uneven_gains(model, test):
    """What `--collection` adds, on sets that might mislead it."""
    random, count = np.random.default_rng(0), len(test.labels)
    shapes = {
        "One class present": [50],
        "Three classes present": [50] * 3,
        "A third of the classes present": [50] * (count // 3),
        "One class, and one image each of five others": [50, 1, 1, 1, 1, 1],
        "A long tail of rare classes": [max(1, int(50 * 0.85**n)) for n in range(count)],
        "Five images a class": [5] * count,
    }

    def gain(sizes):
        pairs = zip(random.permutation(count), sizes, strict=False)
        rows = np.concatenate([random.permutation(np.flatnonzero(test.targets == c))[:n] for c, n in pairs])
        alone, together = (figures(model, test.features[rows], test.targets[rows], on) for on in (False, True))
        return together[0] - alone[0]

    gains = {title: [gain(sizes) for _ in range(UNEVEN_DRAWS)] for title, sizes in shapes.items()}
    return {title: f"{np.mean(own):+.1f}, {min(own):+.1f}" for title, own in gains.items()}


def main(names):
    print_row("Accuracy (mean score minus accuracy)", "Alone", "`--collection`", "`--examples`")
    whole = {}
    for name in names:
        if name in CHIPS:
            classes = chips(name)
            print_set(f"{name} chips", *prepared(name, classes), draws(classes))
            continue
        folders = gather_classes(DATA / name / "images")
        first, second = ({c: half(own, which) for c, own in folders.items()} for which in ("first", "second"))
        whole[name], examples = prepared(name, second), draws(first)
        print_set(name, *whole[name], examples)
        if name != "eurosat":
            pooled = merged({label: [image for draw in examples for image in draw[label]] for label in first})
            print_set(f"{name} in broad classes", *prepared(name, merged(second)), draws(pooled))
    if not whole:
        return
    columns = {name: uneven_gains(*pair) for name, pair in whole.items()}
    print_row("Gain of `--collection`: the mean, and the worst draw", *columns)
    for title in next(iter(columns.values())):
        print_row(title, *(column[title] for column in columns.values()))


if __name__ == "__main__":
    main(sys.argv[1:] or ["ucm", "aid", "eurosat", *CHIPS])
