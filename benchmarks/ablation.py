"""What each part adds, as the mean over five splits of 38 classes into 28 seen and 10 unseen.

Training uses the first half of each seen class, and testing the second half of every class.
"""

from dataclasses import replace

import numpy as np
import openpyxl
from timing import DATA, print_row

from rskg.classifiers import DanSettings, ZeroShotClassifier
from rskg.classifiers.dan.run import class_entities, fit_head
from rskg.classifiers.dan.training import DanData, class_vector_variants, fit_dan
from rskg.classifiers.evaluation.splits import Splits, evaluate_splits, read_splits
from rskg.classifiers.words.candidates import entity_candidate
from rskg.classifiers.words.prompts import text_vectors
from rskg.core.arrays import unit
from rskg.embeddings import GraphSpace, embed_graph
from rskg.kg import load_graph
from rskg.training.datasets import encode_classes
from rskg.training.metrics import mean_class_accuracy, zero_shot_metrics

LISTED = read_splits(DATA / "zero_shot_splits.json", DATA)
# The file has the names of the published graph, whose only forest is sclerophyllous.
RENAMED = {"sclerophyllous_forest": "forest", "rectangular_farmland": "cropland"}
SPLITS = Splits(
    {RENAMED.get(name, name): images for name, images in LISTED.classes.items()},
    [[RENAMED.get(name, name) for name in names] for names in LISTED.unseen],
)
NAMES = list(SPLITS.classes)
UNSEEN = [np.array([NAMES.index(name) for name in names]) for names in SPLITS.unseen]
COLUMNS = ["zsl_accuracy", "seen_accuracy", "unseen_accuracy", "harmonic_mean"]

classifier = ZeroShotClassifier("default", vectors=embed_graph(load_graph("default"), evaluate=False).vectors)
graph, space, encoder = classifier.graph, classifier.space, classifier.encoder
training, test = (encode_classes(encoder, SPLITS.half(which)) for which in ("first", "second"))
entities = class_entities(NAMES, space)
described = [entity_candidate(graph, graph.entity(name)) for name in NAMES]


def report(title, logits_by_split):
    results = [
        zero_shot_metrics(test.targets, logits, unseen) for logits, unseen in zip(logits_by_split, UNSEEN, strict=True)
    ]
    print_row(title, *(f"{100 * np.mean([result[column] for result in results]):.1f}" for column in COLUMNS))


def text_rows():
    names = [replace(c, names=c.names[:1], definition=None, looks=(), links=()) for c in described]
    for title, candidates in (
        ("Names", names),
        ("+ synonyms and definitions", [replace(c, links=()) for c in described]),
    ):
        report(title, [test.features @ text_vectors(encoder, candidates).T] * len(UNSEEN))
    report(
        "+ looks, facts and narrower categories (`text`)",
        [classifier.prepare(NAMES, method="text").predictor.logits(test.features)] * len(UNSEEN),
    )


def with_heads(settings):
    for names in SPLITS.unseen:
        seen = training.only([name for name in NAMES if name not in names])
        head = fit_head(seen, entities, {entities[name] for name in names}, space, encoder, settings)
        yield ZeroShotClassifier(graph, model=head, encoder=encoder)


def disguised(number, name):
    """A category with a meaningless name, known only by those of its facts that share no word with its name."""
    alias, entity = f"class {number}", graph.entity(name)
    facts = [
        [alias if iri == entity.iri else (graph.entities | graph.relations)[iri].label for iri in fact]
        for fact in graph.facts_about(entity)
    ]
    words = {word.rstrip("s") for word in entity.label.split()}
    telling = [fact for fact in facts if words.isdisjoint(word.rstrip("s") for word in f"{fact[0]} {fact[2]}".split())]
    return {"name": alias, "facts": telling}


def dan_rows():
    trained = list(with_heads(DanSettings()))
    report("+ DAN (`fused`)", [one.prepare(NAMES).predictor.logits(test.features) for one in trained])
    report(
        "Facts only, meaningless names (`fused`)",
        [
            one.prepare(None, [disguised(*pair) for pair in enumerate(NAMES)]).predictor.logits(test.features)
            for one in trained
        ],
    )
    report("DAN alone (`dan`)", [one.prepare(NAMES, method="dan").predictor.logits(test.features) for one in trained])
    variants = {f"... without {loss.upper()}": DanSettings().without(loss) for loss in ("vae", "cmfr", "vsdm", "mcdd")}
    variants["... on `--class-vectors both`"] = DanSettings(class_vectors="both")
    for title, settings in variants.items():
        report(
            title, [one.prepare(NAMES, method="dan").predictor.logits(test.features) for one in with_heads(settings)]
        )


def paper_rows():
    """The paper's setting: the DAN learns from the seen classes' images and nothing else."""
    published = load_graph("published")
    listed = [row[1] for row in openpyxl.load_workbook(DATA / "rskg/rskg.xlsx").worksheets[0].values]
    ends = [{link.other for link in candidate.links} for candidate in described]
    texts = text_vectors(encoder, described)
    iris = list(entities.values())
    published_iris = [published.entity(name).iri for name in LISTED.classes]
    sources = {
        "our TransH vectors, default graph": class_vector_variants(space, iris, 0),
        "our TransH vectors, published graph": class_vector_variants(
            GraphSpace(published, embed_graph(published).vectors), published_iris, 0
        ),
        "the authors' TransH vectors": unit(
            np.load(DATA / "rskg/sr-rskg.npy")[[listed.index(name) for name in LISTED.classes], None]
        ),
        "attribute vectors from the facts": unit(
            [[[end in own for end in sorted(set().union(*ends))]] for own in ends]
        ),
        "text vectors": unit(texts - texts.mean(axis=0))[:, None],
    }
    for title, vectors in sources.items():
        accuracies = []
        for unseen in UNSEEN:
            seen, tested = training.rows(~np.isin(training.targets, unseen)), test.only([NAMES[n] for n in unseen])
            dan = fit_dan(DanData(seen.features, seen.targets, vectors), DanSettings(), "cpu")
            cosines = dan.place_images(tested.features) @ dan.place_classes(vectors[unseen, 0]).T
            accuracies.append(mean_class_accuracy(tested.targets, cosines.argmax(axis=1)))
        print_row(f"DAN from images only, on {title}", f"{100 * np.mean(accuracies):.1f}", "", "", "")


def no_text_tower_row():
    metrics = evaluate_splits(
        ZeroShotClassifier(graph, vectors=space.vectors, encoder="facebook/dinov2-small"), SPLITS
    ).metrics
    print_row("DAN on DINOv2-small, which has no text tower", *(f"{100 * metrics[column]:.1f}" for column in COLUMNS))


if __name__ == "__main__":
    print_row("Mean class accuracy", "ZSL", "GZSL seen", "GZSL unseen", "Harmonic mean")
    for rows in (text_rows, dan_rows, paper_rows, no_text_tower_row):
        rows()
