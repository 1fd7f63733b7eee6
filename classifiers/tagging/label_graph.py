"""The graph of labels: how often they occur together, and how alike the knowledge graph finds them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats, unit
from ...core.errors import InputError
from ...embeddings import GraphSpace


@dataclass(frozen=True)
class LabelGraphSettings:
    """How the edges between labels are weighed.

    Example:
        >>> settings = LdGcnSettings(label_graph=LabelGraphSettings(graph_weight=0))
    """

    #: Added to each pair's count, so that a label seen once doesn't give certainties.
    smoothing: float = 1.0
    #: Probabilities below it become 0.
    threshold: float = 0.1
    #: `none`, or the `mean` or `max` of the two directions.
    symmetry: str = "none"
    #: The share of an edge that comes from TransH similarity, where both labels match entities.
    graph_weight: float = 0.25

    def __post_init__(self) -> None:
        if not (0 <= self.smoothing < np.inf and 0 <= self.threshold <= 1 and 0 <= self.graph_weight <= 1):
            raise InputError("Smoothing can't be negative, and the threshold and the graph weight run from 0 to 1.")
        if self.symmetry not in ("none", "mean", "max"):
            raise InputError(f"Unknown symmetry '{self.symmetry}'. Use none, mean or max.")


@dataclass(frozen=True)
class LabelGraph:
    labels: list[str]
    #: The IRI that each label matches, or an empty string.
    entities: list[str]
    #: Row i, column j: P(label i | label j), smoothed and thresholded.
    probabilities: Floats
    #: The probabilities blended with the similarities. The network reads this.
    adjacency: Floats


def conditional_probabilities(targets: NDArray[np.bool_], settings: LabelGraphSettings) -> Floats:
    """L_ij = (Z_ij + s) / (N_j + C s), for Z_ij images with both labels, N_j with label j, and C labels."""
    marks = targets.astype(np.float64)
    together, smoothing = marks.T @ marks, settings.smoothing
    chances = (together + smoothing) / np.maximum(marks.sum(axis=0) + len(together) * smoothing, 1e-12)
    if settings.symmetry != "none":
        chances = (chances + chances.T) / 2 if settings.symmetry == "mean" else np.maximum(chances, chances.T)
    chances[chances < settings.threshold] = 0
    np.fill_diagonal(chances, 1)
    return np.asarray(chances, dtype=np.float32)


def build_label_graph(
    labels: Sequence[str], targets: NDArray[np.bool_], space: GraphSpace, settings: LabelGraphSettings
) -> LabelGraph:
    """`targets` must hold training rows only."""
    entities = [entity.iri if (entity := space.graph.entity_names.find(label)) else "" for label in labels]
    probabilities = conditional_probabilities(targets, settings)
    adjacency = probabilities.copy()
    if matched := [n for n, iri in enumerate(entities) if iri in space.by_entity]:
        vectors, pairs = unit([space.by_entity[entities[n]] for n in matched]), np.ix_(matched, matched)
        adjacency[pairs] += settings.graph_weight * ((vectors @ vectors.T).clip(0, 1) - adjacency[pairs])
    return LabelGraph(list(labels), entities, probabilities, adjacency)
