"""Which of a category's parts an image shows, and where. It says nothing of what the image can't settle."""

from functools import lru_cache, partial

import numpy as np

import rskg_data

from ...core.saved_model import load_model, read_manifest
from ...encoders.interface import ImageFeatures, stack
from ...encoders.pretrained import PretrainedEncoder
from ...imagery.heat import locate, name_place
from ...kg import KnowledgeGraph
from ..results import FactEvidence
from ..tagging.fallback import fall_back, meaning, novelty
from ..tagging.kernel import KernelTagger
from ..words.candidates import Candidate, entity_candidate
from ..words.detection import Detector, Vocabulary, names_a_part
from ..words.prompts import telling_links
from ..words.sizes import is_too_small

# Chosen on the tuning images in docs/accuracy.md. Between the two of a pair, no claim is made.
#: For a label of the bundled head, its score: in a familiar image, and in a novel one.
_TRAINED_ABSENT, _TRAINED_PRESENT = (0.12, 0.06), (0.57, 0.78)
#: Any other thing is absent if neither the scene nor the cells speak for it.
_ABSENT_PRIOR, _ABSENT_MATCH = 0.03, 2.0
#: It is present if its cells match well, and lead its rivals': a jetty matches 'breakwater' well too.
_PRESENT_MATCH, _PRESENT_LEAD = 2.7, 0.45
#: A kind of what the head sees, such as moored boats where it sees ships, needs less.
_KIND_LEAD = 0.25
# The head's courts are for basketball too, and the graph has no entity for both.
_BROADER_THAN_ITS_ENTITY = "court"
_REMEMBERED = 256

#: By IRI, whether a thing is there. None if that is not clear.
Verdicts = dict[str, bool | None]


class Explainer:
    """A part is judged by the image alone, whichever category it belongs to."""

    def __init__(self, encoder: PretrainedEncoder, graph: KnowledgeGraph) -> None:
        vocabulary = Vocabulary(encoder)
        self.notes = vocabulary.notes
        #: Its features have what `explain` needs, besides the pooled vector.
        self.encoder = encoder.dense("regions") if encoder.has_regions else encoder
        self._width = len(vocabulary.mean_region)
        self._trained = _TrainedThings(vocabulary) if vocabulary.is_calibrated else None
        self._parts = lru_cache(_REMEMBERED)(partial(_parts, graph, vocabulary))

    def explain(
        self, features: ImageFeatures, candidates: list[Candidate], pixel_metres: float | None = None
    ) -> dict[str, list[FactEvidence]]:
        """For one image: each candidate's settled facts, the best supported first."""
        # A second encoder's vector may follow this one's.
        image = stack([features._replace(pooled=features.pooled[: self._width])])
        trained = self._trained.verdicts(image) if self._trained else {}
        return {one.label: self._facts(image, one, trained, pixel_metres) for one in candidates}

    def _facts(
        self, image: ImageFeatures, candidate: Candidate, trained: Verdicts, pixel_metres: float | None
    ) -> list[FactEvidence]:
        links = {link.other: link for link in telling_links(candidate) if names_a_part(link)}
        if not links:
            return []
        parts, detector = self._parts(tuple(links))
        _, prior, best, lead, cells = (array[0] for array in detector(image))
        found = []
        for n, (link, part) in enumerate(zip(links.values(), parts, strict=True)):
            is_seen = verdict(part, prior[n], best[n], lead[n], trained)
            if is_seen is None or (pixel_metres and is_too_small(part, pixel_metres)):
                continue
            head, tail = (candidate.label, link.other) if link.is_head else (link.other, candidate.label)
            heat = locate(cells[..., n], image.grid[0]) if is_seen and image.grid is not None else None
            fact = (head, link.relation.name, tail)
            found.append(FactEvidence(fact, float(best[n]), is_seen, name_place(heat) if heat else None, heat))
        return sorted(found, key=lambda fact: (not fact.supported, -fact.evidence))


def verdict(thing: Candidate, prior: float, match: float, lead: float, trained: Verdicts) -> bool | None:
    """Whether the thing is there, or None if that is not clear."""
    if thing.iri in trained:
        return trained[thing.iri]
    broader = [trained[iri] for iri in thing.lineage if iri in trained]
    if match >= _PRESENT_MATCH:
        is_backed = broader[0] and lead >= _KIND_LEAD if broader else lead >= _PRESENT_LEAD
        return True if is_backed else None
    return False if False in broader or (prior <= _ABSENT_PRIOR and match <= _ABSENT_MATCH) else None


def _parts(graph: KnowledgeGraph, vocabulary: Vocabulary, names: tuple[str, ...]) -> tuple[list[Candidate], Detector]:
    parts = [
        entity_candidate(graph, entity) if (entity := graph.entity_names.find(name)) else Candidate(name, "", (name,))
        for name in names
    ]
    return parts, vocabulary.detector(parts)


class _TrainedThings:
    """The bundled head's labels, scored by its kernel regression alone, which needs no torch."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        saved = load_model(rskg_data.TAGGER, read_manifest(rskg_data.TAGGER).kind)
        self._kernel = KernelTagger.from_tensors(saved.tensors)
        things = list(map(meaning, saved.manifest.labels))
        self._detector = vocabulary.detector(things)
        # Where there is sea there is water, though UC Merced's labels say only the first.
        self._columns = {
            thing.iri: [n for n, other in enumerate(things) if thing.iri in (other.iri, *other.lineage)]
            for label, thing in zip(saved.manifest.labels, things, strict=True)
            if label != _BROADER_THAN_ITS_ENTITY
        }

    def verdicts(self, image: ImageFeatures) -> Verdicts:
        likeness, found = self._kernel.likeness(image), self._detector(image)
        (scores,), (how_novel,) = fall_back(self._kernel(image), found.logits, likeness), novelty(likeness)
        low, high = (np.interp(how_novel, (0, 1), ends) for ends in (_TRAINED_ABSENT, _TRAINED_PRESENT))
        # In a wider view than it knows, the head misses small things, so it can't deny what the scene suggests.
        is_absent = (scores <= low) & (how_novel * found.prior[0] <= _ABSENT_PRIOR)
        return {
            iri: True if (scores[columns] >= high).any() else False if is_absent[columns].all() else None
            for iri, columns in self._columns.items()
        }
