"""What the graph says of a category, as prompts for the text tower, and the vector they add up to."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Floats, unit
from ..imagery import Features
from .candidates import Candidate, Link

_SATELLITE = "a satellite image of {}."
_AERIAL = "an aerial photo of {}."

# Chosen on the first half of each UCM and AID class.
_NAME_WEIGHT = 1.0
_SYNONYMS_WEIGHT = 1.0
_DEFINITION_WEIGHT = 1.5
_FACTS_WEIGHT = 0.3
_FACTS_WEIGHT_WITHOUT_DEFINITION = 1.5


def prompt_groups(candidate: Candidate) -> list[tuple[float, list[str]]]:
    """Each kind of evidence that the candidate has: its weight and its prompts."""
    name, *synonyms = candidate.names
    groups = [(_NAME_WEIGHT, [_SATELLITE.format(name), _AERIAL.format(name)])]
    if synonyms:
        groups.append((_SYNONYMS_WEIGHT, [_AERIAL.format(synonym) for synonym in synonyms]))
    if candidate.definition:
        groups.append((_DEFINITION_WEIGHT, [_SATELLITE.format(candidate.definition.rstrip("."))]))
    if candidate.links:
        weight = _FACTS_WEIGHT if candidate.definition else _FACTS_WEIGHT_WITHOUT_DEFINITION
        groups.append((weight, [_SATELLITE.format(describe(candidate.links))]))
    return groups


def describe(links: Sequence[Link]) -> str:
    """Facts as a phrase: 'a dense, low-rise area with buildings, tree, near road'."""
    attributes, parts, places = [], [], []
    for link in links:
        if not link.is_head or link.relation.inner_end == "tail":
            parts.append(link.other)
        elif link.relation.takes_attribute:
            attributes.append(link.other)
        else:
            places.append(f"{link.relation.label.removeprefix('is ')} {link.other}")
    area = " ".join(filter(None, ["a", ", ".join(attributes), "area", "with" if parts else ""]))
    return f"{area} {', '.join([*parts, *places])}".strip()


def all_prompts(candidates: Sequence[Candidate]) -> list[str]:
    groups = (prompts for candidate in candidates for _, prompts in prompt_groups(candidate))
    return list(dict.fromkeys(prompt for prompts in groups for prompt in prompts))


def text_vectors(features: Features, candidates: Sequence[Candidate]) -> Floats:
    """One unit vector a candidate, in the images' space."""
    texts = all_prompts(candidates)
    encoded = dict(zip(texts, features.of_texts(texts), strict=True))

    def blend(candidate: Candidate) -> Floats:
        weights, groups = zip(*prompt_groups(candidate), strict=True)
        return unit(np.array(weights) @ unit([np.mean([encoded[p] for p in group], axis=0) for group in groups]))

    return np.stack([blend(candidate) for candidate in candidates])
