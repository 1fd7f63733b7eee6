import numpy as np
import pytest

from rskg.classifiers import ZeroShotClassifier
from rskg.classifiers.words.candidates import Candidate
from rskg.classifiers.zero_shot.explanation import verdict
from rskg.imagery import read_image

YACHT_CLUB = {
    "name": "yacht club",
    "definition": "small white boats moored in rows along floating docks",
    "facts": [["yacht", "dock_at", "yacht club"], ["yacht club", "contain", "water"]],
}


def said(result):
    return {next(end for end in e.fact[::2] if end != result.label): e.supported for e in result.explanation}


@pytest.fixture(scope="module")
def classifier(real_encoder):
    return ZeroShotClassifier(encoder=real_encoder)


@pytest.mark.parametrize(
    ("prior", "match", "lead", "trained", "wanted"),
    [
        (1.0, 2.2, -1.0, {}, None),  # the scene alone never makes a claim
        (1.0, 3.5, -0.5, {}, None),  # a look-alike fits better
        (0.0, 3.5, 0.5, {}, True),
        (0.0, 1.0, -2.0, {}, False),
        (1.0, 3.5, 0.5, {"ship": False}, None),  # the words and the head disagree
        (1.0, 1.0, -2.0, {"ship": False}, False),
        (1.0, 1.0, -2.0, {"ship": True}, None),  # a ship, but maybe of another kind
        (0.0, 0.0, -2.0, {"yacht": True}, True),
        (1.0, 5.0, 1.0, {"yacht": None}, None),
    ],
)
def test_a_claim_needs_clear_evidence(prior, match, lead, trained, wanted):
    assert verdict(Candidate("yacht", "yacht", ("yacht",), lineage=("ship",)), prior, match, lead, trained) is wanted


@pytest.mark.parametrize("name", ["siglip", "clip"])
def test_explaining_changes_no_score_and_warns_of_another_encoder(tiny_encoders, scenes, name):
    classifier, image = ZeroShotClassifier(encoder=tiny_encoders[name]), scenes / "beach/beach0.png"
    plain, explained = (classifier.classify(image, "beach,forest", None, "text", explain=e)[0] for e in (False, True))
    assert explained.score == pytest.approx(plain.score, abs=0.03)
    assert explained.explanations.keys() == {"beach", "forest"}
    assert "thresholds" in " ".join(explained.notes)


@pytest.mark.real
def test_a_marina_has_yachts_and_water_and_no_cranes(classifier, data):
    image = data / "ucm/images/harbor/harbor00.jpg"
    (club,) = classifier.classify(image, "beach,parking lot,forest,river", [YACHT_CLUB], explain=True)
    assert said(club) == {"yacht": True, "water": True}
    (harbor,) = classifier.classify(image, "harbor,quarry", explain=True)
    assert said(harbor)["moored boats"]
    assert not said(harbor).get("cranes")


@pytest.mark.real
def test_only_parts_are_judged_and_each_is_placed(classifier, data):
    image = np.hstack([read_image(data / f"ucm/images/{name}/{name}00.jpg") for name in ("forest", "parkinglot")])
    facts = [["site", *rest] for rest in (["have", "tree"], ["have", "vehicle"], ["color", "green"], ["near", "road"])]
    (result,) = classifier.classify(image, None, [{"name": "site", "facts": facts}], explain=True)
    assert {e.fact[2]: e.where.split()[-1] for e in result.explanation} == {"tree": "left", "vehicle": "right"}


@pytest.mark.real
def test_nothing_is_said_of_a_part_too_small_for_the_pixels(classifier, data):
    site = [{"name": "site", "facts": [["site", "have", "vehicle"]]}]
    image = data / "ucm/images/parkinglot/parkinglot00.jpg"
    found = [said(classifier.classify(image, None, site, explain=True, pixel_metres=m)[0]) for m in (0.3, 10)]
    assert found == [{"vehicle": True}, {}]
