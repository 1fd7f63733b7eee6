"""Mean class accuracy and calibration on the second half of each UCM, AID and EuroSAT class.

The DAN for UCM is trained on AID, and that for the others on UCM.
Features are cached, so only the first run encodes the images.
"""

import numpy as np
from sklearn.metrics import roc_auc_score
from timing import DATA, print_row

from rskg.classifiers import ZeroShotClassifier, train_dan
from rskg.core.arrays import softmax, unit
from rskg.encoders.interface import Features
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


def predictor(classifier, *arguments, **options):
    return classifier.prepare(*arguments, **options).predictor


def percent(truth, logits, rows=slice(None)):
    return 100 * mean_class_accuracy(truth[rows], logits[rows].argmax(axis=1))


def halves(encoder, name):
    folders = gather_classes(DATA / name / "images")
    return [encode_classes(encoder, {c: half(p, which) for c, p in folders.items()}) for which in ("first", "second")]


def baseline_vectors(classifier, labels):
    """A plain script: each class's name, properly spelt, in four prompts."""
    names = [as_words(c.names[0]) for c in predictor(classifier, labels, method="text").candidates]
    return unit(
        [classifier.encoder.encode_texts([p.format(name) for p in BASELINE_PROMPTS]).mean(axis=0) for name in names]
    )


def main_rows(classifier, test):
    model = predictor(classifier, test.labels)
    x, truth = test.features, test.targets
    images = Features(x)
    is_unseen = np.array([candidate.iri not in classifier.head.seen for candidate in model.candidates])[truth]
    runs = {
        "Baseline script": softmax(100 * x @ baseline_vectors(classifier, test.labels).T),
        "`--method text`": predictor(classifier, test.labels, method="text").score(images).by_label,
        "`--method dan`": predictor(classifier, test.labels, method="dan").score(images).by_label,
        "`fused`, the default": model.score(images).by_label,
    }
    for name, scores in runs.items():
        error = calibration_error(truth, scores)
        yield name, f"{percent(truth, scores):.1f} ({percent(truth, scores, is_unseen):.1f}), ECE {error:.3f}"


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
    _, test = halves(classifier.encoder, name)
    return dict([*main_rows(classifier, test), *none_rows(classifier, test)])


if __name__ == "__main__":
    on_aid, on_ucm = (
        ZeroShotClassifier("default", model=train_dan(DATA / name / "images", graph="default").head)
        for name in ("aid", "ucm")
    )
    columns = [column("ucm", on_aid), column("aid", on_ucm), column("eurosat", on_ucm)]
    print_row("All classes (those that the DAN never saw)", "UCM", "AID", "EuroSAT")
    for title in columns[0]:
        print_row(title, *(figures.get(title, "") for figures in columns))
