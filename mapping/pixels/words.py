"""From the graph's words and facts to a soft label for each sampled pixel."""

from dataclasses import replace

import numpy as np

from ...classifiers.words.candidates import Candidate, Candidates, entity_candidate
from ...classifiers.words.evidence import text_evidence
from ...classifiers.zero_shot.predictor import ZeroShotPredictor
from ...core.arrays import Floats, softmax
from ...kg import Kind
from ...kg.measurements import SIZE
from ...kg.reader import default_graph
from .features import Described
from .regions import Sight
from .spectral_facts import spectral_logits

# All of these were chosen on the tuning halves in docs/accuracy.md. They are log odds, unless they say otherwise.
#: Kinds of ground that compete with the labels, unless a label stands for them. Where one wins, the map says `unknown`.
_COVERS = (
    "water",
    "forest",
    "grassland",
    "shrubland",
    "cropland",
    "built-up area",
    "bare land",
    "snow and ice",
    "cloud",
)
_COVER_HANDICAP = 3.0
# The share of each class's mean score that is taken off, because some words fit all aerial imagery better than others.
_CENTRING = 0.4
_MOST_CENTRING = 99.0
# A thing that is smaller than a token lends its look to the ground around it.
_THING_HANDICAP = 1.5
# A window suits a kind of place if its side is from this share of the smallest, to so many times the largest.
_SMALLEST_WINDOW, _LARGEST_WINDOW = 0.3, 8.0
_PLACE_PRIOR, _MOST_PLACE_BONUS = 1.0, 3.0
_SHARPNESS = 1.2
_SPECTRAL_WEIGHT = 1.0


def soft_labels(predictor: ZeroShotPredictor, sight: Sight, described: Described, has_units: bool) -> Floats:
    """Shape (pixels, labels + 1). The last column is for `unknown`."""
    candidates, count = predictor.candidates, len(predictor.labels)
    is_place = np.array([_is_place(predictor, candidate) for candidate in candidates])
    covers = _other_covers(predictor, is_place)
    logits = (predictor.text or predictor).logits(sight.regions)
    if covers:
        others = text_evidence(predictor.encoder, default_graph(), Candidates(covers)).logits(sight.regions)
        logits = np.hstack([logits, others])
    logits = sight.over_regions(logits)
    means = logits.mean(axis=0)
    logits += np.minimum(_CENTRING * (means.max() - means), _MOST_CENTRING)
    logits[:, count:] -= _COVER_HANDICAP
    has_size = np.array([SIZE in dict(candidate.measurements) for candidate in candidates])
    logits[:, :count] -= _THING_HANDICAP * (has_size & ~is_place)
    if is_place.any():
        logits[:, :count] += np.where(is_place, _place_odds(predictor, sight), 0)
    if predictor.examples:
        logits[:, :count] += _example_bonus(predictor, sight)
    if (spectral := spectral_logits(described, [*candidates, *covers], has_units)) is not None:
        logits += _SPECTRAL_WEIGHT * spectral
    shares = softmax(_SHARPNESS * logits)
    return np.hstack([shares[:, :count], shares[:, count:].sum(axis=1, keepdims=True)])


def _is_place(predictor: ZeroShotPredictor, candidate: Candidate) -> bool:
    """A harbor or a golf course is known by its whole layout, where water or a road is known by its surface."""
    entities = predictor.space.graph.entities
    known = next((entities[iri] for iri in (candidate.iri, *candidate.lineage) if iri in entities), None)
    return SIZE in dict(candidate.measurements) and (known is None or known.kind == Kind.SCENE)


def _other_covers(predictor: ZeroShotPredictor, is_place: np.ndarray) -> list[Candidate]:
    if not predictor.text:
        return []
    graph = default_graph()
    covers = [entity_candidate(graph, graph.entity(name)) for name in _COVERS]
    likeness = predictor.text.own_vectors @ text_evidence(predictor.encoder, graph, Candidates(covers)).own_vectors.T
    taken = set()
    for candidate, is_own_place, alike in zip(predictor.candidates, is_place, likeness, strict=True):
        kin = [cover.iri for cover in covers if candidate.iri in (cover.iri, *cover.lineage)]
        if not is_own_place:
            kin += [cover.iri for cover in covers if cover.iri in candidate.lineage]
            # A label from elsewhere may be one of these under another name.
            kin = kin or ([] if candidate.iri in graph.entities else [covers[alike.argmax()].iri])
        taken.update(kin)
    return [cover for cover in covers if cover.iri not in taken]


def _place_odds(predictor: ZeroShotPredictor, sight: Sight) -> Floats:
    """For each pixel and label: that a window around it, of a size that suits the label, shows that and no other."""
    evidence = predictor.text or predictor.dan
    assert evidence is not None
    sizes = [dict(candidate.measurements).get(SIZE, (1, 1)) for candidate in predictor.candidates]
    smallest, largest = np.array(sizes, dtype=np.float32).T
    odds, misfits = [], []
    for windows in sight.windows:
        own = evidence.logits(windows.pooled)
        shares = softmax(np.hstack([own, evidence.match(windows.pooled, predictor.background.others)]))
        shares = shares[:, : own.shape[1]].clip(1e-9, 1 - 1e-6)
        odds.append(np.log(shares / (1 - shares))[windows.of_pixel])
        metres = windows.metres[:, None]
        misfit = np.maximum(_SMALLEST_WINDOW * smallest / metres, metres / (_LARGEST_WINDOW * largest))
        misfits.append(np.fmax(misfit, 1)[windows.of_pixel])
    best = np.where(np.array(misfits) <= np.min(misfits, axis=0), odds, -np.inf).max(axis=0)
    return np.asarray(np.minimum(best + _PLACE_PRIOR, _MOST_PLACE_BONUS), dtype=np.float32)


def _example_bonus(predictor: ZeroShotPredictor, sight: Sight) -> Floats:
    """What example images add to the smallest windows, which are the most like them."""
    windows, plain = sight.windows[0], replace(predictor, examples=None)
    bonus = predictor.logits(windows.pooled) - plain.logits(windows.pooled)
    return np.asarray((bonus - bonus.mean(axis=1, keepdims=True))[windows.of_pixel])
