"""LD-GCN's accuracy and ablation: trained on the train and val tables, and judged on the test table.

With `bundled`, the bundled head with and without its fall-back, zero-shot tags, and heat maps.
"""

import sys
from dataclasses import replace

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from timing import DATA, print_row

import rskg_data
from rskg.classifiers import LabelGraphSettings, LdGcnSettings, Tagger, evaluate_tags, train_ldgcn
from rskg.encoders.interface import encode_chips
from rskg.encoders.pretrained import PretrainedEncoder
from rskg.imagery.scenes import as_scene
from rskg.training.label_tables import read_label_tables
from rskg.training.metrics import mean_average_precision

# WHDLD's codes for the labels that it has masks of.
MASKS = {"buildings": [1], "pavement": [2, 3], "bare-soil": [5], "water": [6]}
SEEDS = (0, 1, 2)
PLAIN = LdGcnSettings(use_kernel=False, use_words=False, label_graph=LabelGraphSettings(graph_weight=0))
WITH_GRAPH = LdGcnSettings(use_kernel=False, use_words=False)
VARIANTS = {
    "The default": LdGcnSettings(),
    "+ LRGCN": replace(PLAIN, use_sem=False),
    "+ SEM": PLAIN,
    "+ graph similarity": WITH_GRAPH,
    **{f"{layers} layer(s), no kernel": replace(WITH_GRAPH, layers=layers) for layers in (1, 3, 4)},
}


def summary(labels, truth, runs):
    """mAP with its spread over the seeds, and mAP without the label that AID has only two images of."""
    each = 100 * np.array(
        [[average_precision_score(t, s) for t, s in zip(truth.T, run.T, strict=True)] for run in runs]
    )
    others = np.delete(each, labels.index("mobile-home"), axis=1)
    return f"{each.mean():.2f} +- {each.mean(axis=1).std():.2f}", f"{others.mean():.2f}"


def linear_head(encoder, training, test):
    """Logistic regression on the pooled vector, with its penalty chosen on every fifth training image."""
    known, new = (
        np.array(
            [one.features.pooled for one in encode_chips(encoder.dense().keeping(), map(as_scene, table.images))], float
        )
        for table in (training, test)
    )

    def scores(penalty, rows, features):
        models = [
            LogisticRegression(C=penalty, max_iter=500).fit(known[rows], column[rows]) if column[rows].any() else None
            for column in training.targets.T
        ]
        return np.stack([m.decision_function(features) if m else np.zeros(len(features)) for m in models], axis=1)

    held = np.arange(len(known)) % 5 == 0
    best = max(
        (3, 10, 30, 100, 300),
        key=lambda c: mean_average_precision(training.targets[held], scores(c, ~held, known[held])),
    )
    return scores(best, slice(None), new)


def measure(name, encoder):
    images, test_table = DATA / name / "images", DATA / name / "multilabel_test.csv"
    tables = [DATA / name / f"multilabel_{part}.csv" for part in ("train", "val")]
    test = read_label_tables(images, test_table)
    print_row(name, "mAP", "without mobile-home")
    linear = linear_head(encoder, read_label_tables(images, tables), test)
    print_row("Linear head", *summary(test.labels, test.targets, [linear]))
    for title, settings in VARIANTS.items():
        heads = [
            train_ldgcn(images, tables, encoder=encoder, settings=replace(settings, seed=seed)).head for seed in SEEDS
        ]
        results = [evaluate_tags(Tagger(model=head, encoder=encoder), images, test_table) for head in heads]
        print_row(title, *summary(test.labels, test.targets, [result.scores for result in results]))
        if settings == LdGcnSettings():
            print_row(*(f"{key} {100 * np.mean([r.metrics[key] for r in results]):.1f}" for key in results[0].metrics))


def bundled_taggers(encoder):
    default = Tagger(encoder=encoder)
    # A head with no label in common makes every label zero-shot.
    empty = replace(default.head, manifest=default.head.manifest.model_copy(update={"labels": [], "entities": []}))
    return {
        "The default": default,
        "Its head alone": Tagger(model=rskg_data.TAGGER, encoder=encoder),
        "Zero-shot": Tagger(model=empty, encoder=encoder),
    }


def measure_bundled(encoder):
    taggers = bundled_taggers(encoder)
    for name in ("ucm", "aid"):
        for title, tagger in taggers.items():
            metrics = evaluate_tags(tagger, DATA / name / "images", DATA / name / "multilabel_test.csv").metrics
            print_row(name, title, *(f"{key} {100 * value:.1f}" for key, value in metrics.items()))
    for title, tagger in taggers.items():
        print_row("whdld", title, *heat_figures(tagger))


def heat_figures(tagger):
    """Over the maps of present tags, in the chips that were not tuned on: how well the heat ranks the thing's cells
    above the others, and how often the hottest cell is mostly the thing, beside the chance of that."""
    folder, rows = DATA / "landcover/whdld", []
    images = sorted((folder / "images").iterdir())[1::2]
    for image, result in zip(images, tagger.tag(images, list(MASKS), heat_maps=True, keep_features=True), strict=True):
        codes = np.asarray(Image.open(folder / "masks" / f"{image.stem}.png"))
        for tag in result.tags:
            heat, mask = np.array(tag.heat), Image.fromarray(np.isin(codes, MASKS[tag.label]).astype(np.float32))
            is_thing = np.asarray(mask.resize(heat.shape, Image.Resampling.BOX)).ravel() > 0.5
            if tag.present and 0 < is_thing.mean() < 1:
                rows.append((roc_auc_score(is_thing, heat.ravel()), is_thing[heat.argmax()], is_thing.mean()))
    auroc, hits, chance = np.mean(rows, axis=0)
    return f"{len(rows)} maps", f"AUROC {auroc:.2f}", f"hits {hits:.0%}, by chance {chance:.0%}"


if __name__ == "__main__":
    for name in sys.argv[1:] or ("ucm", "aid", "bundled"):
        measure_bundled(PretrainedEncoder()) if name == "bundled" else measure(name, PretrainedEncoder())
