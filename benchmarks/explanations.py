"""How often `--explain` is right, on the test tables of UCM and AID."""

from pathlib import Path

import numpy as np
from timing import DATA, print_row

from rskg.classifiers import ZeroShotClassifier
from rskg.encoders.interface import encode_chips, readable_features
from rskg.imagery.scenes import as_scene
from rskg.training.label_tables import read_label_tables

# The public multi-labels that match an element of the graph.
ELEMENTS = {
    "bare-soil": "soil",
    "buildings": "buildings",
    "cars": "vehicle",
    "dock": "dock",
    "grass": "grass",
    "pavement": "pavement",
    "sand": "sand",
    "ship": "ship",
    "tanks": "cylindrical tanks",
    "trees": "tree",
    "water": "water",
}
# Model-labelled, by class: what its images seldom have though it goes with them, and what they nearly always have.
# UCM's lists were also used for tuning, on other images. AID's were not.
LOOK_ALIKES = {
    "harbor": ("cranes, container, breakwater, breaking waves", "moored boats"),
    "river": ("dam, spillway", "riverbank, water channel"),
    "freeway": ("zebra crossing, toll plaza", "traffic lanes, road"),
    "airplane": ("helicopter", "wings, tarmac"),
    "runway": ("hangars, crosswalk", ""),
    "beach": ("dunes", "coastline"),
    "parkinglot": ("buses", "parked cars"),
    "baseballdiamond": ("sand bunkers", "dirt infield"),
    "mediumresidential": ("skyscrapers", "houses, pitched roofs"),
    "storagetanks": ("cooling towers", ""),
    "forest": ("palm trees", "tree canopy"),
    "bridge": ("dam, cranes", "bridge deck"),
    "pond": ("dam, moored boats", "still water"),
    "viaduct": ("zebra crossing, runway", "loop ramps, traffic lanes"),
    "farmland": ("fairways, photovoltaic modules", "field boundaries"),
    "railwaystation": ("runway, quay", "rail tracks"),
    "stadium": ("cooling towers, crater", "grandstands"),
    "desert": ("breaking waves, snow", ""),
    "mountain": ("crater, dunes", "ridges"),
}


def claims(classifier, features, things):
    """Shape (images, things): 1 for seen, 0 for not seen, and -1 for no claim."""
    site = [{"name": "site", "facts": [["site", "have", thing] for thing in things]}]
    predictor = classifier.prepare(None, site, "text", explain=True).predictor
    names = [entity.label if (entity := classifier.graph.entity_names.find(thing)) else thing for thing in things]
    facts = (predictor.explainer.explain(image, predictor.candidates)["site"] for image in features)
    said = [{item.fact[2]: item.supported for item in found} for found in facts]
    return np.array(
        [[row.get(name, row.get(thing, -1)) for name, thing in zip(names, things, strict=True)] for row in said]
    )


def shares(said):
    return " / ".join(f"{100 * np.mean(said == claim):.1f}" for claim in (1, 0))


def measure(name):
    table = read_label_tables(DATA / name / "images", DATA / name / "multilabel_test.csv")
    classifier = ZeroShotClassifier()
    encoder = classifier.encoder.dense("regions").keeping()
    features = list(readable_features(encode_chips(encoder, map(as_scene, table.images))))
    is_there = table.targets[:, [table.labels.index(label) for label in ELEMENTS]]
    said = claims(classifier, features, list(ELEMENTS.values()))
    print_row(name, "The 11 elements", shares(said[is_there]), shares(said[~is_there]))
    for label, column, truth in zip(ELEMENTS, said.T, is_there.T, strict=True):
        print_row(name, f"… {label}", shares(column[truth]), shares(column[~truth]))

    folders, present, absent = [Path(image).parent.name.lower() for image in table.images], [], []
    for folder, lists in LOOK_ALIKES.items():
        own = [image for image, other in zip(features, folders, strict=True) if other == folder]
        for found, things in zip((absent, present), lists, strict=True):
            if own and things:
                found += claims(classifier, own, things.split(", ")).ravel().tolist()
    print_row(name, "Other things, against look-alikes", shares(np.array(present)), shares(np.array(absent)))

    classifier = ZeroShotClassifier(encoder=classifier.encoder)
    classifier._explainer._trained = None  # as for any thing that the bundled head doesn't know
    said = claims(classifier, features, list(ELEMENTS.values()))
    print_row(name, "The 11 elements, by words alone", shares(said[is_there]), shares(said[~is_there]))


if __name__ == "__main__":
    print_row("Set", "% called seen / not seen", "Of present things", "Of absent things")
    for name in ("ucm", "aid"):
        measure(name)
