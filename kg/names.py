"""Names: how they match, read as words and become IRIs."""

import copy
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Self, TypeVar
from urllib.parse import quote, unquote

from ..core import limits
from ..core.errors import InputError, UnknownNameError

_SEPARATOR = r"[\s_\-\u2010-\u2015]"
# Between two digits, separators become one underscore: 'plot 1 12' is not 'plot 11 2'. A range keeps its hyphen.
_BETWEEN_DIGITS = re.compile(rf"(?<=\d)(?!-\d){_SEPARATOR}+(?=\d)")
# All others are dropped, except a minus sign at the start.
_IGNORED = re.compile(rf"(?!^-\d|(?<=\d)[-_]\d){_SEPARATOR}")


def name_key(name: str) -> str:
    """Two names match when their keys are equal. Case doesn't count, and separators count only in numbers."""
    name = name.strip()
    if name.isascii():
        return _without_separators(name.lower())
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    return unicodedata.normalize("NFKC", _without_separators(folded))


def _without_separators(name: str) -> str:
    return _IGNORED.sub("", _BETWEEN_DIGITS.sub("_", name))


def as_words(name: str) -> str:
    """`WindFarm` and `wind_farm` as a person would write them."""
    joins = "_" if " " in name.strip() else "(?<=[a-z])(?=[A-Z])|_"
    return " ".join(re.sub(joins, " ", name).split())


def check_definition(text: str) -> str:
    limits.check_limit(len(text), limits.DEFINITION_CHARACTERS, "characters in a definition")
    if re.search(r"[\x00-\x08\x0e-\x1b\ud800-\udfff\ufffe\uffff]", text):
        raise InputError("A definition can't have control characters, or bytes that aren't text.")
    return text


def local_name(iri: str) -> str:
    return unquote(re.split(r"[#/:]", iri.rstrip("#/:"))[-1])


def mint_iri(namespace: str, name: str) -> str:
    """An IRI that shows the name, in any script."""
    words = "_".join(as_words(unicodedata.normalize("NFC", name)).lower().split())
    return namespace + "".join(c if unicodedata.category(c)[0] in "LMN" else quote(c, safe="") for c in words)


@dataclass(frozen=True, kw_only=True)
class Term:
    """An entity or a relation, with its words."""

    iri: str
    label: str
    synonyms: tuple[str, ...] = ()
    #: Names that match but are never used in prompts: other languages, and data sets' folder names.
    hidden_names: tuple[str, ...] = ()
    definition: str | None = None

    @cached_property
    def name(self) -> str:
        return local_name(self.iri)

    def ranked_names(self) -> list[tuple[int, str]]:
        return [(0, self.name), (1, self.label), *((2, name) for name in (*self.synonyms, *self.hidden_names))]

    def is_called(self, name: str) -> bool:
        """Whether this is the term's own name or label, and not just a synonym."""
        return name_key(name) in (name_key(self.name), name_key(self.label))


T = TypeVar("T", bound=Term)


class NameIndex(Generic[T]):
    """Finds terms by name. A term's own name wins over a label, and a label over a synonym."""

    def __init__(self, terms: Iterable[T], noun: str) -> None:
        self._noun = noun
        self._terms: dict[str, T] = {}
        #: For each name's key, the IRIs that have the name, each with its rank from `ranked_names`.
        self._bearers: dict[str, dict[str, int]] = {}
        self._spellings: dict[str, str] = {}
        for term in terms:
            self._terms[term.iri] = term
            for rank, name in term.ranked_names():
                key = name_key(name)
                self._bearers.setdefault(key, {}).setdefault(term.iri, rank)
                self._spellings.setdefault(key, name)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._terms, twin._bearers, twin._spellings = dict(self._terms), dict(self._bearers), dict(self._spellings)
        return twin

    def add(self, term: T) -> None:
        """Index a term, replacing any with the same IRI."""
        self.remove(term.iri)
        self.extend(term, term.ranked_names())

    def extend(self, term: T, ranked_names: Iterable[tuple[int, str]]) -> None:
        """Like `add`, for a term that has lost no name and has gained these."""
        self._terms[term.iri] = term
        for rank, name in ranked_names:
            key = name_key(name)
            ranks = self._bearers.get(key, {})
            if term.iri not in ranks:
                self._bearers[key] = ranks | {term.iri: rank}  # a new one, because copies share the old
                self._spellings.setdefault(key, name)

    def remove(self, iri: str) -> None:
        if old := self._terms.pop(iri, None):
            for key in {name_key(name) for _, name in old.ranked_names()}:
                self._bearers[key] = {other: rank for other, rank in self._bearers[key].items() if other != iri}
                if not self._bearers[key]:
                    del self._bearers[key], self._spellings[key]

    def at(self, iri: str) -> T | None:
        return self._terms.get(iri)

    def bearers(self, name: str) -> list[str]:
        """The IRIs of all the terms that have this name or synonym."""
        return list(self._bearers.get(name_key(name), ()))

    def find(self, name: str) -> T | None:
        if name in self._terms:
            return self._terms[name]
        ranks = self._bearers.get(name_key(name), {})
        lowest = min(ranks.values(), default=0)
        best = [iri for iri, rank in ranks.items() if rank == lowest]
        if len(best) > 1:
            raise InputError(f"'{name}' could mean {' or '.join(best[:5])}. Use the one's own name, or its IRI.")
        return self._terms[best[0]] if best else None

    def own(self, name: str) -> T | None:
        """Like `find`, but only by name, label or IRI. A synonym gives None."""
        is_own = name in self._terms or any(self._terms[iri].is_called(name) for iri in self.bearers(name))
        return self.find(name) if is_own else None

    def get(self, name: str) -> T:
        limits.check_limit(len(name), limits.DEFINITION_CHARACTERS, "characters in a name or IRI")
        term = self.find(name)
        if term is None:
            raise UnknownNameError(f"The graph has no {self._noun} '{name}'.{self.did_you_mean(name)}")
        return term

    def search(self, part: str) -> list[T]:
        """The terms that have `part` in a name or a synonym. Names that start with it come first, then short ones."""
        wanted = name_key(part)
        hits = (
            (rank > 1, not key.startswith(wanted), len(key), iri)
            for key, ranks in self._bearers.items()
            if wanted in key
            for iri, rank in ranks.items()
        )
        return [self._terms[iri] for iri in dict.fromkeys(hit[-1] for hit in sorted(hits))]

    def did_you_mean(self, name: str) -> str:
        """A sentence that suggests similar names, with a leading space. Empty if there are none."""
        from rapidfuzz import fuzz, process

        key = name_key(name)
        cutoff = 80 if len(key) > 4 else 75
        close = process.extract(key, self._spellings.keys(), scorer=fuzz.ratio, score_cutoff=cutoff, limit=3)
        spellings = [repr(self._spellings[found]) for found, *_ in close]
        return f" Did you mean {' or '.join(spellings)}?" if spellings else ""
