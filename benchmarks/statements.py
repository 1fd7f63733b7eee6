"""What each kind of statement in the graph is worth: the accuracy of `--method text` without it.

All figures are mean class accuracy on the second half of each class.
"""

from dataclasses import replace

import numpy as np
from accuracy import halves, percent
from timing import print_row

from rskg.classifiers.words.candidates import resolve_candidates
from rskg.classifiers.words.evidence import text_evidence
from rskg.classifiers.words.sizes import for_pixel_size, is_too_small
from rskg.encoders.pretrained import PretrainedEncoder
from rskg.kg import KnowledgeGraph, load_graph

# Other wordings of the classes, in the order of their folders. About half of them are not in the graph.
REWORDINGS = [
    (
        "eurosat",
        "Annual Crop Land,Forest,Herbaceous Vegetation Land,Highway or Road,Industrial Buildings,Pasture Land,"
        "Permanent Crop Land,Residential Buildings,River,Sea or Lake",
    ),
    (
        "eurosat",
        "arable land,woodland,natural grassland and shrubs,main road,industrial or commercial units,"
        "meadows and pastures,vineyards and orchards,urban housing,water course,open water body",
    ),
    (
        "ucm",
        "farm field,aeroplanes,baseball pitch,sandy beach,building,scrubland,dense housing,woods,highway,golf,marina,"
        "crossroads,medium density housing,trailer park,highway overpass,car park,river,airport runway,"
        "low density housing,oil storage tanks,tennis",
    ),
    (
        "aid",
        "airfield,barren land,baseball diamond,coast with sand,road bridge,conference centre,church building,"
        "commercial district,dense urban housing,sand desert,agricultural fields,forest area,industrial estate,"
        "grassland,suburban housing,mountainous terrain,urban park,parking lot,sports field,small lake,harbour,"
        "train station,tourist resort,river,school,rural housing,public square,stadium,tank farm,motorway interchange",
    ),
]
SENTINEL_METRES = 10

encoder, default = PretrainedEncoder(), load_graph("default")
sets = {name: halves(encoder, name)[1] for name in ("ucm", "aid", "eurosat")}
BROAD = {
    "residential area": "denseresidential mediumresidential sparseresidential mobilehomepark",
    "transport facility": "airplane airport bridge freeway intersection overpass "
    "parking parkinglot railwaystation runway viaduct",
    "vegetation": "chaparral forest meadow",
    "water area": "pond river",
    "sports facility": "baseballdiamond baseballfield golfcourse playground stadium tenniscourt",
}


def broad_truth(test):
    """Each image's position in `BROAD`, or -1."""
    groups = {folder: n for n, folders in enumerate(BROAD.values()) for folder in folders.split()}
    return np.array([groups.get(label.lower(), -1) for label in test.labels])[test.targets]


def without(*fields, facts=default.facts):
    """The default graph with these fields empty. A synonym still finds its entity."""
    entities = [
        replace(entity, hidden_names=entity.hidden_names + entity.synonyms, **dict.fromkeys(fields, ()))
        for entity in default.entities.values()
    ]
    return KnowledgeGraph(entities, default.relations.values(), facts, "ablation")


def nameless(candidate):
    """A label that the graph lacks has nothing else, so it keeps its name."""
    return replace(candidate, names=("something", *candidate.names[1:])) if candidate.definition else candidate


def too_small_share():
    """Of the answers with no labels, if the pixel size is not known."""
    candidates = resolve_candidates(default)
    answers = text_evidence(encoder, default, candidates).logits(sets["eurosat"].features).argmax(axis=1)
    return np.mean([is_too_small(candidates.items[n], SENTINEL_METRES) for n in answers])


def land_cover_accuracy(candidates, logits):
    """With no labels, an answer is right if it is the class or a kind of it."""
    test = sets["eurosat"]
    iris = [default.entity(label).iri for label in test.labels]
    answers = [default.entities[candidates.items[n].iri] for n in logits.argmax(axis=1)]
    lineages = [{entity.iri for entity in default.lineage(answer)} for answer in answers]
    return 100 * np.mean([iris[target] in lineage for target, lineage in zip(test.targets, lineages, strict=True)])


def figures(graph, change=lambda candidate: candidate):
    def score(name, labels):
        candidates = resolve_candidates(graph, labels)
        if labels is None:
            candidates = for_pixel_size(candidates, SENTINEL_METRES)
        candidates.items = list(map(change, candidates.items))
        return candidates, text_evidence(encoder, graph, candidates).logits(sets[name].features)

    def broad(name):
        truth = broad_truth(sets[name])
        return percent(truth, score(name, list(BROAD))[1], truth >= 0)

    yield from (percent(test.targets, score(name, test.labels)[1]) for name, test in sets.items())
    yield np.mean([percent(sets[name].targets, score(name, labels)[1]) for name, labels in REWORDINGS])
    yield np.mean([broad("ucm"), broad("aid")])
    yield land_cover_accuracy(*score("eurosat", None))


if __name__ == "__main__":
    print_row("Without", "UCM", "AID", "EuroSAT", "Reworded", "Broad", "No labels")
    whole = np.array(list(figures(default)))
    print_row("Nothing: the whole graph", *(f"{figure:.1f}" for figure in whole))
    for title, arguments in {
        "The name": (default, nameless),
        "Synonyms": (without("synonyms"),),
        "The definition": (without("definition"),),
        "Looks": (without("looks"),),
        "The definition and looks": (without("definition", "looks"),),
        "Facts": (without(facts=()),),
        "The hierarchy": (without("broader"),),
        "Sizes": (without("measurements"),),
        # A label that is a kind of something borrows nothing.
        "Borrowed words": (default, lambda one: replace(one, lineage=(one.iri,))),
        "All but the name": (without("synonyms", "definition", "looks", "broader", "measurements", facts=()),),
    }.items():
        print_row(title, *(f"{change:+.1f}" for change in np.array(list(figures(*arguments))) - whole))
    print(f"Without sizes, {too_small_share():.1%} of the answers with no labels are too small for the pixels.")
