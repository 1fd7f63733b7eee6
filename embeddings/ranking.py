"""Link prediction: how highly the vectors rank facts that they were not trained on."""

from collections import defaultdict

import numpy as np

from ..core.arrays import Indices
from .vectors import GraphVectors

_HITS = (1, 3, 10)
_SCORES_AT_ONCE = 2**24


def rank_metrics(vectors: GraphVectors, held_out: Indices, known: Indices) -> dict[str, float | None]:
    """Filtered MRR and Hits@k over both ends of each held-out fact. `known` holds every true fact."""
    if not len(held_out):
        return dict.fromkeys(["mrr", *(f"hits_at_{k}" for k in _HITS)])
    ranks = np.concatenate([_end_ranks(vectors, held_out, known, of_heads) for of_heads in (False, True)])
    return {"mrr": float(np.mean(1 / ranks)), **{f"hits_at_{k}": float(np.mean(ranks <= k)) for k in _HITS}}


def _end_ranks(vectors: GraphVectors, held_out: Indices, known: Indices, of_heads: bool) -> list[float]:
    given, sought = (2, 0) if of_heads else (0, 2)
    entities = vectors.entity_vectors
    step = max(1, _SCORES_AT_ONCE // len(entities))
    ranks: list[float] = []
    for relation in np.unique(held_out[:, 1]):
        geometry = vectors.geometry(vectors.manifest.relations[relation], inverse=of_heads)
        queries = held_out[held_out[:, 1] == relation]
        relevant = known[known[:, 1] == relation]
        answers = defaultdict(list)
        for row in relevant[np.isin(relevant[:, given], queries[:, given])].tolist():
            answers[row[given]].append(row[sought])
        for start in range(0, len(queries), step):
            batch = queries[start : start + step]
            for query, scores in zip(batch, geometry.scores(entities[batch[:, given]], entities), strict=True):
                true_score = scores[query[sought]]
                scores[[query[sought], *answers[query[given]]]] = -np.inf
                # A tie counts as half a place, so that a model that scores everything alike gains nothing.
                ranks.append(1 + np.count_nonzero(scores > true_score) + np.count_nonzero(scores == true_score) / 2)
    return ranks
