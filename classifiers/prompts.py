"""What the graph says of a category, as prompts for the text tower, and the vector they add up to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..core.arrays import Floats, unit
from ..imagery import Features
from .candidates import Candidate, Link

_SATELLITE = "a satellite image of {}."
_AERIAL = "an aerial photo of {}."

# Chosen on the first half of each UCM and AID class. The name and the synonyms each weigh 1.
_DEFINITION_WEIGHT = 1.5
_FACTS_WEIGHT = 0.75
# With no definition the facts must describe the category, so they weigh more and are also read as a phrase.
_LONE_FACTS_WEIGHT = 2.0
_PHRASE_WEIGHT = 1.5
_MOST_FACTS = 32

Prompts = dict[str, float]


def prompt_groups(candidate: Candidate) -> list[tuple[float, Prompts]]:
    """Each kind of evidence that the candidate has: its weight, and its prompts with their shares."""
    name, *synonyms = candidate.names
    groups = [(1.0, {_SATELLITE.format(name): 1.0, _AERIAL.format(name): 1.0})]
    if synonyms:
        groups.append((1.0, {_AERIAL.format(synonym): 1.0 for synonym in synonyms}))
    if candidate.definition:
        groups.append((_DEFINITION_WEIGHT, {_SATELLITE.format(candidate.definition.rstrip(".")): 1.0}))
    if links := telling_links(candidate):
        # A rare element, such as a pitcher's mound, tells more than a common one, such as a tree.
        shares: Prompts = defaultdict(float)
        for link in links:
            shares[link_prompt(link)] += link.commonness**-0.5
        groups.append((_FACTS_WEIGHT if candidate.definition else _LONE_FACTS_WEIGHT, shares))
        if not candidate.definition:
            groups.append((_PHRASE_WEIGHT, {_SATELLITE.format(_as_phrase(links)): 1.0}))
    return groups


def telling_links(candidate: Candidate) -> list[Link]:
    """Its facts, the rarest first."""
    return sorted(candidate.links, key=lambda link: (link.commonness, link.other))[:_MOST_FACTS]


def link_prompt(link: Link) -> str:
    return term_prompt(link.other, link.is_head and link.relation.takes_attribute)


def term_prompt(words: str, is_attribute: bool) -> str:
    return _SATELLITE.format(f"{words} area" if is_attribute else words)


def _as_phrase(links: Sequence[Link]) -> str:
    """'a dense, low-rise area with buildings, tree, near road'."""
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

    def blend(weights: Sequence[float], vectors: Sequence[Floats]) -> Floats:
        return unit(np.array(weights, dtype=np.float32) @ np.stack(vectors))

    def vector(candidate: Candidate) -> Floats:
        weights, groups = zip(*prompt_groups(candidate), strict=True)
        return blend(weights, [blend(list(group.values()), [encoded[p] for p in group]) for group in groups])

    return np.stack([vector(candidate) for candidate in candidates])
