"""What the graph says of a category, as prompts for the text tower, and the vector they add up to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Floats, unit
from ...encoders.pretrained import PretrainedEncoder
from ...kg import Kind
from ...kg.reader import default_graph
from .candidates import Candidate, Link

_SATELLITE = "a satellite image of {}."
_AERIAL = "an aerial photo of {}."

# Chosen on the first half of each UCM, AID and EuroSAT class. The name and the synonyms each weigh 1.
_DEFINITION_WEIGHT = 1.5
_LOOK_WEIGHT = 4.0
_FACTS_WEIGHT = 0.75
# That weight is for this many facts or more. One fact, such as a colour, must not drown a good name.
_FULL_FACTS = 6
# With no definition, the facts are read a second time, as a description. It takes over from a name that
# means nothing to the encoder, and otherwise gets at most this share.
_DESCRIPTION_SHARE = 0.4
_VAGUE_NAMES = ("something", "unknown", "class 1", "category a", "type 2", "xqzv", "blorp")
_VAGUE_MARGIN = 0.02
_MOST_FACTS = 32

#: Prompts with their shares.
Prompts = dict[str, float]


@dataclass(frozen=True)
class Wording:
    """A candidate's prompts. A part that it lacks is empty."""

    name: Prompts
    synonyms: Prompts
    definition: Prompts
    facts: Prompts
    #: The facts as one phrase, where there is no definition.
    phrase: Prompts
    #: Each stands in for the definition in a vector of its own.
    looks: Prompts


def wording(candidate: Candidate) -> Wording:
    (name, *synonyms), links = candidate.names, telling_links(candidate)
    described = [_SATELLITE.format(text.rstrip(".")) for text in (candidate.definition, *candidate.looks) if text]
    # A rare element, such as a pitcher's mound, tells more than a common one, such as a tree.
    facts: Prompts = defaultdict(float)
    for link in links:
        facts[link_prompt(link)] += link.commonness**-0.5
    return Wording(
        name=_name_prompts(name),
        synonyms={synonym_prompt(synonym): 1.0 for synonym in synonyms},
        definition=dict.fromkeys(described[:1], 1.0),
        facts=facts,
        phrase={_SATELLITE.format(_as_phrase(links)): 1.0} if links and not described else {},
        looks=dict.fromkeys(described[1:], 1.0),
    )


def _name_prompts(name: str) -> Prompts:
    return {_SATELLITE.format(name): 1.0, _AERIAL.format(name): 1.0}


def synonym_prompt(name: str) -> str:
    return _AERIAL.format(name)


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
    parts = (part for candidate in candidates for part in vars(wording(candidate)).values())
    return list(dict.fromkeys(prompt for part in parts for prompt in part))


def vague_prompts() -> list[str]:
    return [prompt for name in _VAGUE_NAMES for prompt in _name_prompts(name)]


def text_vectors(encoder: PretrainedEncoder, candidates: Sequence[Candidate]) -> Floats:
    """One unit vector a candidate, in the images' space. Looks count only in place of a missing definition."""
    return np.stack([vectors[0] for vectors in look_vectors(encoder, list(map(_without_further_looks, candidates)))])


def _without_further_looks(candidate: Candidate) -> Candidate:
    return replace(candidate, looks=() if candidate.definition else candidate.looks[:1])


def look_vectors(encoder: PretrainedEncoder, candidates: Sequence[Candidate]) -> list[Floats]:
    """For each candidate, unit vectors as rows: one with its definition, and then one with each of its looks."""
    texts = all_prompts(candidates)
    encoded = dict(zip(texts, encoder.encode_texts(texts), strict=True))
    nothing = np.zeros_like(encoded[texts[0]])

    def vectors(words: Wording, vague: float) -> Floats:
        name, synonyms, definition, facts, phrase, _ = (
            unit(sum((share * encoded[p] for p, share in part.items()), nothing)) for part in vars(words).values()
        )
        plenty = min(1, len(words.facts) / _FULL_FACTS) ** 2
        descriptions = [_DEFINITION_WEIGHT * definition, *(_LOOK_WEIGHT * encoded[look] for look in words.looks)]
        by_words = unit(name + synonyms + _FACTS_WEIGHT * plenty * facts + np.stack(descriptions))
        if not words.phrase:
            return by_words
        share = max(vague, _DESCRIPTION_SHARE * plenty)
        return unit((1 - share) * by_words + share * unit(1.5 * facts + phrase))

    return list(map(vectors, map(wording, candidates), vagueness(encoder, candidates).tolist()))


def vagueness(encoder: PretrainedEncoder, candidates: Sequence[Candidate]) -> Floats:
    """For each candidate, from 0 to 1, how far it is known by its facts alone: it has no description, and its name
    is nearer to nonsense than to the name of any scene."""
    found = np.zeros(len(candidates), dtype=np.float32)
    bare = {n: wording(c) for n, c in enumerate(candidates) if c.links and not (c.definition or any(c.looks))}
    if not bare:
        return found
    prompts = [p for scene in default_graph().of_kind(Kind.SCENE) for p in _name_prompts(scene.label)]
    scenes = unit(encoder.encode_texts(prompts).reshape(len(prompts) // 2, 2, -1).sum(axis=1))
    nonsense = unit(encoder.encode_texts(vague_prompts()).sum(axis=0))
    for position, words in bare.items():
        parts = (encoder.encode_texts(list(part)).sum(axis=0) for part in (words.name, words.synonyms) if part)
        names = unit(np.sum([unit(part) for part in parts], axis=0))
        found[position] = (names @ nonsense - (scenes @ names).max()) / _VAGUE_MARGIN
    return found.clip(0, 1)
