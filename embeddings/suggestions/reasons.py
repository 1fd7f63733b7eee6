"""The evidence for a suggestion, in words that a person can check against the graph."""

from collections.abc import Callable, Mapping
from itertools import islice

import numpy as np
from scipy import sparse

from .evidence import Evidence
from .links import Flags, Links
from .mentions import content_words

_MOST_REASONS = 2


class Reasons:
    """For one link."""

    def __init__(self, evidence: Evidence, owner: int, role: int, other: int) -> None:
        self._evidence = evidence
        self._table = table = evidence.table
        self._owner, self._other = owner, other
        self._name, self._other_name = table.entities[owner].name, table.entities[other].name
        (trait,) = table.traits(Links(*np.array([[owner], [role], [other]])))
        self._bearers: Flags = table.has_trait[:, [trait]].toarray()[:, 0] > 0

    def text(self, strengths: Mapping[str, float]) -> str:
        """`strengths` says how much each kind of evidence adds to the score."""
        wordings: dict[tuple[str, ...], Callable[[], str | None]] = {
            ("said", "said_by_name", "said_as_noun", "name_overlap", "spoken_of"): self._words,
            ("siblings", "siblings_linked"): self._siblings,
            ("like_facts",): lambda: self._alike(self._evidence.like_facts, "facts"),
            ("like_words",): lambda: self._alike(self._evidence.like_words, "words"),
            ("like_others",): self._like_others,
            ("rule",): self._rule,
            ("word_rule",): self._word_rule,
        }
        ranked = sorted(wordings, key=lambda kinds: -sum(strengths[kind] for kind in kinds))
        found = filter(None, (wordings[kinds]() for kinds in ranked))
        return "; ".join(islice(found, _MOST_REASONS)) or self._habit()

    def _words(self) -> str | None:
        table = self._table
        for speaker, subject in ((self._owner, self._other), (self._other, self._owner)):
            own = [m for m in table.mentions[speaker] if m.entity == table.entities[subject].iri and not m.is_denied]
            for place, start in (("definition", "the definition"), ("looks", "a look"), ("name", "a name")):
                if words := next((mention.words for mention in own if mention.place == place), None):
                    return f"{start} of {table.entities[speaker].name} says '{words}'"
        shared = content_words(table.entities[self._owner]) & content_words(
            table.entities[self._other], names_only=True
        )
        return f"the words of {self._name} include {', '.join(map(repr, sorted(shared)))}" if shared else None

    def _siblings(self) -> str | None:
        parents = self._table.parents
        for parent in np.flatnonzero(parents[self._owner]):
            if count := (parents[:, parent] & self._bearers).sum():
                others, name = parents[:, parent].sum() - 1, self._table.entities[parent].name
                return f"stated for {count} of {others} other kind(s) of {name}"
        return None

    def _alike(self, votes: np.ndarray, what: str) -> str | None:
        names = self._nearest(votes[self._owner], self._bearers)
        return names and f"stated for {names}, whose {what} are like those of {self._name}"

    def _like_others(self) -> str | None:
        names = self._nearest(self._evidence.like_facts[self._other], self._table.is_linked[self._owner])
        return names and f"{self._other_name} often comes with {names}, as stated for {self._name}"

    def _nearest(self, votes: np.ndarray, counts: Flags) -> str | None:
        """Those that count, among the few with the most votes."""
        nearest = [n for n in np.argsort(-votes, kind="stable")[:8] if counts[n] and votes[n] > 0]
        return " and ".join(self._table.entities[n].name for n in nearest[:2]) or None

    def _rule(self) -> str | None:
        if not (best := self._best_body(self._table.has_trait)):
            return None
        role, end = self._table.trait(best[0])
        _, relation, _ = self._table.graph.named(self._table.fact(self._owner, role, end))
        name = self._table.entities[end].name
        return f"stated for {best[1]} others with '{f'{name} {relation}' if role % 2 else f'{relation} {name}'}'"

    def _word_rule(self) -> str | None:
        best = self._best_body(self._evidence.words)
        return best and f"stated for {best[1]} others whose words include '{self._evidence.vocabulary[best[0]]}'"

    def _best_body(self, bodies: sparse.csr_array) -> tuple[int, str] | None:
        """The owner's word or trait that most surely comes with the link's, and a count such as '3 of 4'."""
        own = bodies[[self._owner]].indices
        cases = bodies[:, own].toarray()
        hits, totals = cases[self._bearers].sum(axis=0), cases.sum(axis=0) - 1
        if not (hits > 1).any():
            return None
        best = int(np.argmax((hits > 1) * hits / (totals + 3)))
        return int(own[best]), f"{hits[best]:.0f} of {totals[best]:.0f}"

    def _habit(self) -> str:
        if count := self._bearers.sum():
            return f"only that it is stated for {count} other(s)"
        return "only that the graph uses this relation between such entities"
