"""The entities that an entity's own words speak of."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ...kg import Entity, KnowledgeGraph

Place = Literal["name", "definition", "looks"]

_LONGEST_NAME = 3
_NEGATIONS = {"no", "not", "without", "few", "little", "hardly"}
# These begin a new phrase. So they end a negation, and a word before one is its phrase's noun.
_JOINING = (
    ", ; . with in on of at by to for from between among beside along around under over through across near into "
    "that which where but"
)
_FILLING = "a an the and or its it is are as their them one some each"
_JOINS = frozenset(_JOINING.split())
_SMALL_WORDS = _JOINS | _NEGATIONS | frozenset(_FILLING.split())


class Mention(NamedTuple):
    #: The IRI of the entity that is spoken of.
    entity: str
    place: Place
    words: str
    #: Whether it is the thing that the phrase is about: 'river' is in 'a wide river', and is not in 'a river bed'.
    is_noun: bool
    is_denied: bool
    #: Whether the words are only a synonym, which more often has another sense.
    is_synonym: bool


def mentions(graph: KnowledgeGraph, entity: Entity) -> Iterator[Mention]:
    """The longest name wins, so 'dark green' does not also count as 'green'."""
    for place, text in _texts(entity):
        words, start, is_denied = _words(text), 0, False
        while start < len(words):
            length, found = _name_at(graph, words, start, entity)
            if not found and (words[start] in _JOINS or words[start] in _NEGATIONS):
                is_denied = words[start] in _NEGATIONS and words[max(0, start - 1) : start + 1] != ["a", "few"]
            following = "".join(words[start + length : start + length + 1])
            is_noun = not following or following in _SMALL_WORDS or following.endswith(("ing", "ed"))
            if found:
                phrase = " ".join(words[start : start + length])
                is_synonym = not any(map(graph.entities[found].is_called, _forms(phrase)))
                yield Mention(found, place, phrase, is_noun, is_denied, is_synonym)
            start += length


def content_words(entity: Entity, *, names_only: bool = False) -> set[str]:
    """In the singular."""
    texts = [text for place, text in _texts(entity) if place == "name" or not names_only]
    return {_singular(word) for text in texts for word in _words(text) if word not in _SMALL_WORDS}


def _texts(entity: Entity) -> Iterator[tuple[Place, str]]:
    for name in (entity.label, *entity.synonyms):
        yield "name", name
    yield "definition", entity.definition or ""
    for look in entity.looks:
        yield "looks", look


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+|[,;.]", text.casefold())


def _name_at(graph: KnowledgeGraph, words: list[str], start: int, own: Entity) -> tuple[int, str | None]:
    """The length of the name that starts there, and the other entity that has it."""
    for length in range(min(_LONGEST_NAME, len(words) - start), 0, -1):
        if words[start] in _SMALL_WORDS or words[start + length - 1] in _SMALL_WORDS:
            continue
        for form in _forms(" ".join(words[start : start + length])):
            if found := [iri for iri in graph.entity_names.bearers(form) if iri != own.iri]:
                return length, found[0]
    return 1, None


def _forms(phrase: str) -> tuple[str, str]:
    singular = _singular(phrase)
    return phrase, f"{phrase}s" if singular == phrase else singular


def _singular(word: str) -> str:
    if word.endswith("ies"):
        return word[:-3] + "y"
    return re.sub(r"(?<=ch|sh|ss)es$|(?<=[^su])s$", "", word)
