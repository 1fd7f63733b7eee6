"""Names: how they match, read as words and become IRIs."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import quote, unquote

from ..core.errors import InputError, UnknownNameError

_SEPARATORS = re.compile(r"[\s_\-\u2010-\u2015]+")


def name_key(name: str) -> str:
    """Two names match when their keys are equal: case, spaces, hyphens and underscores don't count."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    return unicodedata.normalize("NFKC", _SEPARATORS.sub("", folded))


def as_words(name: str) -> str:
    """`WindFarm` and `wind_farm` as a person would write them."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).split())


def local_name(iri: str) -> str:
    return unquote(re.split(r"[#/:]", iri.rstrip("#/:"))[-1])


def mint_iri(namespace: str, name: str) -> str:
    """An IRI that shows the name, in any script."""
    words = "_".join(as_words(unicodedata.normalize("NFC", name)).lower().split())
    return namespace + re.sub(r"[^\w-]", lambda match: quote(match[0], safe=""), words)


@dataclass(frozen=True, kw_only=True)
class Term:
    """An entity or a relation, with its words."""

    iri: str
    label: str
    synonyms: tuple[str, ...] = ()
    #: Names that match but don't describe: other languages, and data sets' folder names.
    hidden_names: tuple[str, ...] = ()
    definition: str | None = None

    @property
    def name(self) -> str:
        return local_name(self.iri)

    def is_called(self, name: str) -> bool:
        """Whether this is the term's own name or label, and not just a synonym."""
        return name_key(name) in (name_key(self.name), name_key(self.label))


T = TypeVar("T", bound=Term)


class NameIndex(Generic[T]):
    """Finds terms by name. A term's own name wins over a label, and a label over a synonym."""

    def __init__(self, terms: Iterable[T], noun: str) -> None:
        self._noun = noun
        self._by_iri = {term.iri: term for term in terms}
        ranks: list[dict[str, dict[str, T]]] = [defaultdict(dict) for _ in range(3)]
        self._spellings: dict[str, str] = {}
        for term in self._by_iri.values():
            names = ([term.name], [term.label], [*term.synonyms, *term.hidden_names])
            for rank, spellings in zip(ranks, names, strict=True):
                for spelling in spellings:
                    key = name_key(spelling)
                    rank[key][term.iri] = term
                    self._spellings[key] = spelling
        self._by_key = {key: list(found.values()) for rank in reversed(ranks) for key, found in rank.items()}

    def find(self, name: str) -> T | None:
        if name in self._by_iri:
            return self._by_iri[name]
        matches = self._by_key.get(name_key(name), [])
        if len(matches) > 1:
            choices = " and ".join(f"<{term.iri}>" for term in matches)
            raise InputError(f"'{name}' could mean {choices}. Use the one's own name, or its IRI.")
        return matches[0] if matches else None

    def get(self, name: str) -> T:
        term = self.find(name)
        if term is None:
            raise UnknownNameError(f"The graph has no {self._noun} '{name}'.{self.did_you_mean(name)}")
        return term

    def did_you_mean(self, name: str) -> str:
        """A sentence that offers near misses, after a space; or nothing."""
        close = difflib.get_close_matches(name_key(name), self._spellings, n=3, cutoff=0.8)
        return f" Did you mean {' or '.join(repr(self._spellings[key]) for key in close)}?" if close else ""
