"""Which of a category's facts an image supports."""

from functools import lru_cache

from ...core.arrays import Floats
from ...encoders.pretrained import PretrainedEncoder
from ...kg import Kind
from ...kg.reader import default_graph
from ..results import FactEvidence
from .candidates import Candidate
from .prompts import link_prompt, telling_links, term_prompt

# Chosen against the multi-labels of the first half of each UCM and AID class.
_SUPPORTED = 0.5
_REMEMBERED = 256


def vocabulary_prompts(kind: Kind) -> list[str]:
    return [term_prompt(entity.label, kind == Kind.ATTRIBUTE) for entity in default_graph().of_kind(kind)]


class Explainer:
    """Scores the other end of each fact in the image: by how many standard deviations it matches the image
    better than the default graph's elements, or attribute values, do."""

    def __init__(self, encoder: PretrainedEncoder) -> None:
        self._vectors = lru_cache(_REMEMBERED)(encoder.encode_texts)
        self._vocabularies = [encoder.encode_texts(vocabulary_prompts(kind)) for kind in (Kind.ELEMENT, Kind.ATTRIBUTE)]

    def explain(self, image: Floats, candidate: Candidate) -> list[FactEvidence]:
        links = telling_links(candidate)
        if not links:
            return []
        usual = [vocabulary @ image for vocabulary in self._vocabularies]
        found = []
        for link, match in zip(links, self._vectors(tuple(map(link_prompt, links))) @ image, strict=True):
            peers = usual[link.is_head and link.relation.takes_attribute]
            evidence = float((match - peers.mean()) / peers.std())
            head, tail = (candidate.label, link.other) if link.is_head else (link.other, candidate.label)
            found.append(FactEvidence((head, link.relation.name, tail), evidence, evidence >= _SUPPORTED))
        return sorted(found, key=lambda fact: -fact.evidence)
