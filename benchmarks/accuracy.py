"""Mean class accuracy and calibration on the second half of each UCM, AID and EuroSAT class.

The DAN for UCM is trained on AID, and that for the others on UCM.
Features are cached, so only the first run encodes the images.
"""

import numpy as np
from sklearn.metrics import roc_auc_score
from timing import DATA, print_row

from rskg.classifiers import ZeroShotClassifier, train_dan
from rskg.core.arrays import softmax, unit
from rskg.imagery.folders import gather_classes
from rskg.kg.names import as_words
from rskg.training.datasets import encode_classes, half
from rskg.training.metrics import calibration_error, mean_class_accuracy

BASELINE_PROMPTS = [
    "a satellite image of {}.",
    "an aerial photo of {}.",
    "an overhead view of {}.",
    "aerial view of {}",
]
BROAD = {
    "residential area": "denseresidential mediumresidential sparseresidential mobilehomepark",
    "transport facility": "airplane airport bridge freeway intersection overpass "
    "parking parkinglot railwaystation runway viaduct",
    "vegetation": "chaparral forest meadow",
    "water area": "pond river",
    "sports facility": "baseballdiamond baseballfield golfcourse playground stadium tenniscourt",
}


def predictor(classifier, *arguments, **options):
    return classifier.prepare(*arguments, **options).predictor


def percent(truth, logits, rows=slice(None)):
    return 100 * mean_class_accuracy(truth[rows], logits[rows].argmax(axis=1))


def halves(encoder, name):
    folders = gather_classes(DATA / name / "images")
    return [encode_classes(encoder, {c: half(p, which) for c, p in folders.items()}) for which in ("first", "second")]


def broad_truth(test):
    """Each image's position in `BROAD`, or -1."""
    groups = {folder: n for n, folders in enumerate(BROAD.values()) for folder in folders.split()}
    return np.array([groups.get(label.lower(), -1) for label in test.labels])[test.targets]


def baseline_vectors(classifier, labels):
    """A plain script: each class's name, properly spelt, in four prompts."""
    names = [as_words(c.names[0]) for c in predictor(classifier, labels, method="text").candidates]
    return unit(
        [classifier.encoder.encode_texts([p.format(name) for p in BASELINE_PROMPTS]).mean(axis=0) for name in names]
    )


def main_rows(classifier, first, test):
    random, model = np.random.default_rng(0), predictor(classifier, test.labels)
    x, truth = test.features, test.targets
    is_unseen = np.array([candidate.iri not in classifier.head.seen for candidate in model.candidates])[truth]
    draws = [
        np.concatenate(
            [random.choice(np.flatnonzero(first.targets == n), 5, replace=False) for n in range(len(first.labels))]
        )
        for _ in range(5)
    ]
    runs = {
        "Baseline script": [100 * x @ baseline_vectors(classifier, test.labels).T],
        "`--method text`": [predictor(classifier, test.labels, method="text").logits(x)],
        "`--method dan`": [predictor(classifier, test.labels, method="dan").logits(x)],
        "`fused`, the default": [model.logits(x)],
        "`--collection`": [model.logits(x, collection=True)],
        "`--examples`, 5 a class": [model.with_examples(first.features[d], first.targets[d]).logits(x) for d in draws],
    }
    for name, all_logits in runs.items():
        figures = [
            (percent(truth, one), percent(truth, one, is_unseen), calibration_error(truth, softmax(one)))
            for one in all_logits
        ]
        yield name, "{:.1f} ({:.1f}), ECE {:.3f}".format(*np.mean(figures, axis=0))


def collection_rows(classifier, test, whole):
    """What `--collection` adds to the default on sets that might mislead it. Those of few classes use both halves."""
    random, model, count = np.random.default_rng(0), predictor(classifier, test.labels), len(test.labels)

    def sample(sizes):
        data = whole if sizes[0] > 50 else test
        classes = random.permutation(count)
        drawn = [
            random.permutation(np.flatnonzero(data.targets == c))[:n] for c, n in zip(classes, sizes, strict=False)
        ]
        return data.features[np.concatenate(drawn)], data.targets[np.concatenate(drawn)]

    def gain(model, x, truth):
        return percent(truth, model.logits(x, collection=True)) - percent(truth, model.logits(x))

    shapes = {
        "one class present": [100],
        "three classes present": [100] * 3,
        "a third of the classes present": [100] * (count // 3),
        "95% in one class": [95, 1, 1, 1, 1, 1],
        "a long tail of rare classes": [max(1, int(50 * 0.85**n)) for n in range(count)],
        "five images a class": [5] * count,
        "ten images": [1] * 10,
    }
    for name, sizes in shapes.items():
        gains = [gain(model, *sample(sizes)) for _ in range(60)]
        yield f"Collection gain: {name}", f"{np.mean(gains):+.1f}, worst {min(gains):+.1f}"
    truth = broad_truth(test)
    yield (
        "Collection gain: five broad classes",
        f"{gain(predictor(classifier, list(BROAD)), test.features[truth >= 0], truth[truth >= 0]):+.1f}",
    )


def none_rows(classifier, test):
    """Half of the classes are candidates, in ten draws."""
    random, figures = np.random.default_rng(0), []
    for _ in range(10):
        kept = random.permutation(len(test.labels))[: len(test.labels) // 2]
        scores = predictor(classifier, [test.labels[n] for n in kept]).none_scores(test.features)
        is_absent = ~np.isin(test.targets, kept)
        figures.append([roc_auc_score(is_absent, scores), *(np.mean(scores[r] > 0.5) for r in (is_absent, ~is_absent))])
    yield "None of these", "AUROC {:.3f}; flags {:.0%} of absent, {:.0%} of present".format(*np.mean(figures, axis=0))


def column(name, classifier):
    first, test = halves(classifier.encoder, name)
    rows = [*main_rows(classifier, first, test), *none_rows(classifier, test)]
    if name != "eurosat":
        whole = encode_classes(classifier.encoder, gather_classes(DATA / name / "images"))
        rows += collection_rows(classifier, test, whole)
    return dict(rows)


if __name__ == "__main__":
    on_aid, on_ucm = (
        ZeroShotClassifier("default", model=train_dan(DATA / name / "images", graph="default").head)
        for name in ("aid", "ucm")
    )
    columns = [column("ucm", on_aid), column("aid", on_ucm), column("eurosat", on_ucm)]
    print_row("All classes (those that the DAN never saw)", "UCM", "AID", "EuroSAT")
    for title in columns[0]:
        print_row(title, *(figures.get(title, "") for figures in columns))
