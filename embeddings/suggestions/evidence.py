"""What speaks for a fact that the graph lacks. Each kind of evidence is a number for each candidate."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ...core.arrays import Floats
from ...kg import Kind
from ..space import GraphSpace
from .links import Links, LinkTable, matrix
from .mentions import content_words

# These are added to the voters and to a rule's cases, so that one example proves little.
_SIBLING_DOUBT, _COSINE_DOUBT, _RULE_DOUBT = 1, 0.02, 2


class Evidence:
    """Tables that are computed once, from which each candidate's numbers are read."""

    def __init__(self, space: GraphSpace, table: LinkTable) -> None:
        self.table = table
        self._model = space.vectors
        self._has_vector = np.array([entity.iri in space.by_entity for entity in table.entities])
        self._vectors = np.zeros((table.size, space.vectors.dimensions), np.float32)
        self._vectors[self._has_vector] = space.matrix([e for e in table.entities if e.iri in space.by_entity])
        vocabulary: dict[str, int] = {}
        #: Which entity's names, definition and looks have which word.
        self.words = _word_table([content_words(entity) for entity in table.entities], vocabulary)
        self.vocabulary = list(vocabulary)
        names = _word_table([content_words(entity, names_only=True) for entity in table.entities], vocabulary)
        parents, linked = (sparse.csr_array(flags, dtype=np.float32) for flags in (table.parents, table.is_linked))
        word_cosines, rarity = _cosines(self.words), _rarity(self.words)
        #: How much the column's entity counts in a vote on the row's. The powers let the nearest few decide.
        self.siblings = _shares((parents @ parents.T).toarray() > 0, _SIBLING_DOUBT)
        # A parent counts as a fact, so that an entity with no facts yet is like its siblings.
        self.like_facts = _shares(_cosines(sparse.hstack([linked, parents], "csr")) ** 3, _COSINE_DOUBT)
        self.like_words = _shares(word_cosines**2, _COSINE_DOUBT)
        self._by_trait = {
            "siblings": np.sqrt(self.siblings @ table.has_trait),
            "like_words": np.sqrt(self.like_words @ table.has_trait),
            "rule": self._best_rules(table.has_trait),
            "word_rule": self._best_rules(self.words),
        }
        like_facts = np.sqrt(self.like_facts @ linked)
        said = table.mentioned(lambda m: m.place != "name" and not m.is_denied)
        self._by_pair = {
            "siblings_linked": np.sqrt(self.siblings @ linked),
            "like_facts": like_facts,
            "like_others": like_facts.T,
            "said": said,
            "said_by_name": table.mentioned(lambda m: m.place != "name" and not (m.is_synonym or m.is_denied)),
            "said_as_noun": table.mentioned(lambda m: m.place == "definition" and m.is_noun and not m.is_denied),
            "is_kind_of_other": table.is_kind_of,
            "other_is_kind": table.is_kind_of.T,
            "spoken_of": table.mentioned(lambda m: not m.is_denied).T,
            "name_overlap": ((self.words * rarity) @ names.T).toarray() / np.maximum(names @ rarity, 1e-6),
            "word_cosine": np.sqrt(word_cosines),
        }

    def of(self, links: Links) -> Iterator[tuple[str, Any]]:
        """The name and the values of each kind."""
        yield from self._habits(links)
        traits = self.table.traits(links)
        for name, values in self._by_trait.items():
            yield name, values[links.owners, traits]
        for name, values in self._by_pair.items():
            yield name, values[links.owners, links.others]
        yield "vectors", (self._vector_scores(links) + self._vector_scores(links.reversed())) / 2

    def _best_rules(self, bodies: sparse.csr_array) -> Floats:
        """A rule says that entities with a word or a trait, its body, have a trait. This gives the highest
        confidence among the rules that apply to each entity."""
        rules = sparse.csr_array((bodies.T @ self.table.has_trait) / (bodies.sum(axis=0)[:, None] + _RULE_DOUBT))
        best = np.zeros(self.table.has_trait.shape, np.float32)
        for row, own in zip(best, np.split(bodies.indices, bodies.indptr[1:-1]), strict=True):
            applying = rules[own]
            np.maximum.at(row, applying.indices, applying.data.astype(np.float32))
        return best

    def _habits(self, links: Links) -> Iterator[tuple[str, Any]]:
        """How the graph uses each relation: between which kinds, and for which entities."""
        table, (owners, roles, others) = self.table, links
        uses, kinds, stated = table.role_uses, table.kinds, table.stated
        counts = np.zeros((len(Kind), table.role_count, len(Kind)))
        np.add.at(counts, (kinds[stated.owners], stated.roles, kinds[stated.others]), 1)
        sizes = np.bincount(kinds, minlength=len(Kind)) + 1
        yield "kinds", np.log((counts + 0.1) / sizes[:, None, None] / sizes)[kinds[owners], roles, kinds[others]]
        usual = (counts.sum(axis=2) + 0.1) / (counts.sum(axis=(1, 2))[:, None] + 1)
        shares = np.log((uses + usual[kinds]) / (uses.sum(axis=1, keepdims=True) + 1))
        yield "others_role", shares[others, roles ^ 1]
        yield "owners_role", shares[owners, roles]
        yield "owner_has_many", np.log1p(uses)[owners, roles]
        yield "owner_has_a_value", table.is_a(Kind.ATTRIBUTE)[others] & (uses[owners, roles] > 0)
        yield "frequency", np.log1p(uses)[others, roles ^ 1] / np.log(2 + uses.max(axis=0))[roles ^ 1]
        yield "other_is_unused", (uses.sum(axis=1) == 0)[others]

    def _vector_scores(self, links: Links) -> Floats:
        """By how many standard deviations the model prefers the other end to any entity. 0 without vectors."""
        scores = np.zeros(len(links.roles), np.float32)
        is_known = self._has_vector[links.owners] & self._has_vector[links.others]
        for role in range(self.table.role_count):
            relation, chosen = self.table.relations[role // 2], np.flatnonzero((links.roles == role) & is_known)
            if relation in self._model.relation_rows and len(chosen):
                rows, places = np.unique(links.owners[chosen], return_inverse=True)
                every = self._model.geometry(relation, inverse=bool(role % 2)).scores(
                    self._vectors[rows], self._vectors
                )
                known = every[:, self._has_vector]
                above_mean = every[places, links.others[chosen]] - known.mean(axis=1)[places]
                scores[chosen] = above_mean / (known.std(axis=1) + 1e-6)[places]
        return scores


def _word_table(words: Sequence[set[str]], vocabulary: dict[str, int]) -> sparse.csr_array:
    pairs = [(n, vocabulary.setdefault(word, len(vocabulary))) for n, own in enumerate(words) for word in sorted(own)]
    rows, columns = np.array(pairs, np.int64).reshape(-1, 2).T
    return matrix(rows, columns, (len(words), len(vocabulary)))


def _rarity(table: sparse.csr_array) -> Floats:
    """The inverse document frequency of each column."""
    return np.asarray(np.log((1 + table.shape[0]) / np.maximum(table.sum(axis=0), 1)), np.float32)


def _cosines(table: sparse.csr_array) -> Floats:
    weighted = sparse.csr_array(table * _rarity(table))
    products = (weighted @ weighted.T).toarray()
    lengths = np.sqrt(np.maximum(products.diagonal(), 1e-12))
    return np.asarray(products / lengths / lengths[:, None], np.float32)


def _shares(likeness: Any, doubt: float) -> Floats:
    weights = np.array(likeness, np.float32)
    np.fill_diagonal(weights, 0)
    return np.asarray(weights / (weights.sum(axis=1, keepdims=True) + doubt))
