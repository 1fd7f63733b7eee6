"""A two-dimensional picture of the entity vectors."""

from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.files import FilePath
from ..core.outputs import protecting
from ..kg import Kind
from .space import GraphSpace

_MAX_POINTS = 3_000
#: The room that a letter of a label takes, in inches.
_LETTER = np.array([0.062, 0.13])


def plot_vectors(space: GraphSpace, path: FilePath, *, seed: int = 0, force: bool = False) -> None:
    """Draw a t-SNE plot of up to 3,000 entities, coloured by kind. Scene categories are labelled first.

    Args:
        space: A graph with its vectors, from `open_space`.
        path: An `.svg` or `.png` file.
        seed: The random seed of t-SNE.
        force: Replace a file that is not an earlier plot.

    Example:
        >>> plot_vectors(open_space("my.ttl"), "vectors.svg")
    """
    from sklearn.manifold import TSNE

    from ..kg.figures import FILLS, LINES, picture

    entities = sorted(space.entities, key=lambda e: (e.kind != Kind.SCENE, -len(space.graph.facts_about(e))))
    entities = entities[:_MAX_POINTS]
    if len(entities) < 4:
        raise InputError("A plot needs at least four entities with vectors.")
    side = float(np.clip(0.85 * len(entities) ** 0.5, 6, 22))
    size = np.array([1.25 * side, side])
    kinds = [entity.kind for entity in entities]
    with (
        protecting(space.graph.source, force=force),
        picture(Path(path), size[0], size[1], kinds, "vector plot") as axes,
    ):
        perplexity = min(15.0, (len(entities) - 1) / 3)
        points = TSNE(perplexity=perplexity, metric="cosine", random_state=seed).fit_transform(space.matrix(entities))
        points = (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(min=1e-9) * (size - 1) + 0.5
        axes.set(xlim=(0, size[0]), ylim=(0, size[1]))
        x, y = points.T
        axes.scatter(x, y, s=36, c=[FILLS[kind] for kind in kinds], edgecolors=[LINES[kind] for kind in kinds])
        # The boxes that points and labels already cover, as centres and half sizes.
        centres, halves = points.copy(), np.full_like(points, 0.04)
        for entity, point in zip(entities, points, strict=True):
            half = _LETTER * (len(entity.label), 1) / 2
            for direction in ((0, 1), (0, -1), (1, 0), (-1, 0)):
                centre = point + (half + 0.05) * direction
                if not (np.abs(centres - centre) < halves + half).all(axis=1).any():
                    axes.text(centre[0], centre[1], entity.label, ha="center", va="center", size=7.5)
                    centres, halves = np.vstack([centres, centre]), np.vstack([halves, half])
                    break
