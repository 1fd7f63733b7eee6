"""A label graph as a picture or as RDF."""

import math
import os
import textwrap
from pathlib import Path

import numpy as np
import pyoxigraph as ox

from ...core.errors import InputError
from ...core.outputs import protecting, write_output
from ...kg import Kind, vocabulary as v
from ...kg.names import mint_iri
from ...kg.sources import RDF_FORMATS
from .label_graph import LabelGraph

_LABEL = "urn:rskg:label:"
_OUTPUT = "label graph"
_MOST_DRAWN = 100
_ARROWS_A_LABEL = 3


def write_label_graph(graph: LabelGraph, path: str | os.PathLike[str], *, force: bool = False) -> None:
    path = Path(path)
    with protecting(force=force):
        if path.suffix.lower() in (".svg", ".png"):
            _draw(graph, path)
        elif form := RDF_FORMATS.get(path.suffix.lower()):
            prefixes = {name: v.PREFIXES[name] for name in ("", "rdfs", "rskg", "skos", "xsd")} | {"label": _LABEL}
            write_output(path, _OUTPUT, ox.serialize(_triples(graph), format=form, prefixes=prefixes) or b"")
        else:
            raise InputError(f"Can't write {path}: its extension must be .svg, .png, {', '.join(RDF_FORMATS)}.")


def _triples(graph: LabelGraph) -> list[ox.Triple]:
    nodes, triples = [ox.NamedNode(mint_iri(_LABEL, label)) for label in graph.labels], []

    def state(subject: ox.NamedNode | ox.BlankNode, predicate: str, value: ox.NamedNode | ox.Literal) -> None:
        triples.append(ox.Triple(subject, ox.NamedNode(predicate), value))

    for node, label, entity in zip(nodes, graph.labels, graph.entities, strict=True):
        state(node, v.TYPE, ox.NamedNode(v.ONTOLOGY + "Label"))
        state(node, v.LABEL, ox.Literal(label))
        if entity:
            state(node, v.SKOS + "closeMatch", ox.NamedNode(entity))
    for given, then in np.argwhere((graph.adjacency + graph.probabilities).T * (1 - np.eye(len(nodes)))):
        edge = ox.BlankNode(f"edge{given}_{then}")
        state(edge, v.TYPE, ox.NamedNode(v.ONTOLOGY + "Cooccurrence"))
        state(edge, v.ONTOLOGY + "given", nodes[given])
        state(edge, v.ONTOLOGY + "then", nodes[then])
        for name, matrix in (("probability", graph.probabilities), ("weight", graph.adjacency)):
            state(edge, v.ONTOLOGY + name, ox.Literal(round(float(matrix[then, given]), 6)))
    return triples


def _draw(graph: LabelGraph, path: Path) -> None:
    """The labels in a ring, each with arrows to those that it makes likeliest."""
    from ...kg.figures import FILLS, LINES, picture

    count = len(graph.labels)
    if count > _MOST_DRAWN:
        raise InputError(f"{count:,} labels are too many to read in a picture. Write RDF instead.")
    radius, angles = max(1.8, 0.2 * count), np.linspace(0, 2 * math.pi, count, endpoint=False)
    places, reach = radius * np.stack([np.sin(angles), np.cos(angles)], axis=1), radius + 0.7
    weights = graph.probabilities * (1 - np.eye(count))
    with picture(path, 2 * reach, 2 * reach, (), _OUTPUT) as axes:
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach))
        boxes = []
        for (x, y), label, entity in zip(places, graph.labels, graph.entities, strict=True):
            box = {"boxstyle": "round,pad=0.3", "fc": FILLS[Kind.SCENE] if entity else "white", "ec": LINES[Kind.SCENE]}
            text = axes.text(x, y, textwrap.fill(label, 14, max_lines=2), ha="center", va="center", size=9, bbox=box)
            boxes.append(text.get_bbox_patch())
        for given in range(count):
            for then in np.argsort(-weights[:, given])[:_ARROWS_A_LABEL]:
                if weight := float(weights[then, given]):
                    arrow = {
                        "arrowstyle": "-|>",
                        "connectionstyle": "arc3,rad=0.12",
                        "color": "#444444",
                        "lw": 0.3 + 2 * weight,
                        "alpha": 0.15 + 0.6 * weight,
                    }
                    ends = {"patchA": boxes[given], "patchB": boxes[then]}
                    axes.annotate("", tuple(places[then]), tuple(places[given]), arrowprops=arrow | ends, zorder=4)
        note = "A heavier arrow from A to B: B is likelier where A is. Blue labels match graph entities."
        axes.text(0, -reach, note, ha="center", size=8, color="#444444")
