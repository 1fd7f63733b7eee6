"""Drawing a graph, or one entity's neighbourhood."""

import math
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Curve
from matplotlib.text import Text
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..core.errors import InputError
from ..core.files import FilePath
from ..core.outputs import protecting
from .figures import FILLS, LINES, picture
from .graph import KnowledgeGraph
from .reader import load_graph
from .sources import GraphSource
from .structure import neighbourhood, undirected

_MOST_ENTITIES = 1_000
_MOST_NAMED_EDGES = 80
#: The room that one label needs, in inches.
_CELL = np.array([1.35, 0.62])

Places = dict[str, NDArray[np.float64]]


def draw_graph(
    graph: KnowledgeGraph | GraphSource,
    path: FilePath,
    around: str | None = None,
    depth: int = 1,
    *,
    force: bool = False,
) -> None:
    """Draw a graph, coloured by kind. A small one gets arrows and relation names.

    Args:
        graph: A graph, or what `load_graph` takes.
        path: An .svg or .png file.
        around, depth: Draw only what is within `depth` facts of the entity `around`.
        force: Replace a file that is not an earlier drawing.

    Example:
        >>> draw_graph("my.ttl", "harbor.svg", around="harbor")
    """
    graph = load_graph(graph)
    centre = graph.entity(around).iri if around else None
    graph = neighbourhood(graph, centre, depth) if centre else graph
    if not graph.entities:
        raise InputError("The graph has no entities to draw.")
    if len(graph.entities) > _MOST_ENTITIES:
        raise InputError(
            f"{len(graph.entities):,} entities are too many to read in a picture. Draw a smaller neighbourhood."
        )
    edges = defaultdict(list)
    for fact in graph.facts:
        edges[fact.head, fact.tail].append(graph.relations[fact.relation].label)
    is_small = len(edges) <= _MOST_NAMED_EDGES
    is_star = centre is not None and depth == 1 and len(graph.entities) <= 32
    spacing = 1.6 if is_small else 1.0
    places = _star_layout(graph, centre) if centre and is_star else _grid_layout(graph, spacing)
    points = np.array(list(places.values()))
    low = points.min(axis=0) - _CELL / 1.5
    high = points.max(axis=0) + _CELL / 1.5
    width, height = high - low
    # On a grid, a straight line would run through other labels and seem to join them.
    bend = 0.0 if is_star else 0.12

    kinds = (entity.kind for entity in graph.entities.values())
    with protecting(graph.source, force=force), picture(Path(path), width, height, kinds, "graph drawing") as axes:
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        boxes = {}
        for iri, entity in graph.entities.items():
            box = {"boxstyle": "round,pad=0.3", "fc": FILLS[entity.kind], "ec": LINES[entity.kind]}
            label = textwrap.fill(entity.label, 15, max_lines=3)
            weight = "bold" if iri == centre else "normal"
            boxes[iri] = _write(axes, places[iri], label, size=9, weight=weight, bbox=box, zorder=3).get_bbox_patch()
        for (head, tail), relations in edges.items():
            start, end = places[head], places[tail]
            control = (start + end) / 2 + bend * np.array([end[1] - start[1], start[0] - end[0]])
            if not is_small:
                curve = Curve([start, control, end], [Curve.MOVETO, Curve.CURVE3, Curve.CURVE3])
                axes.add_artist(PathPatch(curve, fill=False, color=LINES[graph.entities[tail].kind], lw=0.6, alpha=0.4))
                continue
            arrow = {"arrowstyle": "-|>", "color": "#777777", "connectionstyle": f"arc3,rad={bend}"}
            arrow_ends = {"patchA": boxes[head], "patchB": boxes[tail]}
            axes.annotate("", tuple(end), tuple(start), arrowprops=arrow | arrow_ends, zorder=4)
            # Facts in both directions may share a line, so each is named nearer its own head.
            t = 0.35 if (tail, head) in edges else 0.5
            middle = (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end
            backing = {"fc": "white", "ec": "none", "pad": 1}
            _write(axes, middle, "\n".join(relations), size=7.5, color="#444444", bbox=backing, zorder=5)


def _write(axes: Axes, place: NDArray[np.float64], text: str, **style: Any) -> Text:
    return axes.text(place[0], place[1], text, ha="center", va="center", **style)


def _star_layout(graph: KnowledgeGraph, centre: str) -> Places:
    others = sorted((e for e in graph.entities.values() if e.iri != centre), key=lambda entity: entity.kind)
    radius = max(2.4, 0.24 * len(others))
    angles = np.linspace(0, 2 * math.pi, len(others), endpoint=False)
    ring = {
        e.iri: radius * np.array([1.2 * math.cos(a), 0.85 * math.sin(a)]) for e, a in zip(others, angles, strict=True)
    }
    return ring | {centre: np.zeros(2)}


def _grid_layout(graph: KnowledgeGraph, spacing: float) -> Places:
    """A force layout, snapped to the cells of a brick pattern so that no two labels overlap."""
    layout = np.array(list(nx.spring_layout(undirected(graph), seed=0, iterations=200).values()))
    # Positions become ranks, so that a few outliers do not squeeze the others into the middle.
    layout = layout.argsort(axis=0).argsort(axis=0) / max(len(layout) - 1, 1)
    columns = math.ceil(math.sqrt(1.1 * len(layout)))
    rows = math.ceil(1.8 * len(layout) / columns)
    cells = np.array([(column + row % 2 / 2, row) for row in range(rows) for column in range(columns)])
    _, chosen = linear_sum_assignment(cdist(layout * cells.max(axis=0) * _CELL, cells * _CELL, "sqeuclidean"))
    return dict(zip(graph.entities, cells[chosen] * _CELL * spacing, strict=True))
