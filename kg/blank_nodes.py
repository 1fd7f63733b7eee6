"""Comparing triples that have blank nodes, whose labels mean nothing."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pyoxigraph as ox

from .turtle_writer import blank_nodes


def canonical(triples: Iterable[ox.Triple]) -> set[ox.Triple]:
    """The triples, with each blank node labelled by what is said of it and of those that it is tied to.
    Two graphs that mean the same give equal sets."""
    result, tied = set(), []
    for triple in triples:
        if isinstance(triple.subject, ox.NamedNode) and isinstance(triple.object, ox.NamedNode | ox.Literal):
            result.add(triple)
        elif nodes := list(blank_nodes(triple)):
            tied.append((triple, nodes))
        else:
            result.add(triple)
    if tied:
        from networkx.utils import UnionFind

        groups = UnionFind()
        for _, nodes in tied:
            groups.union(*nodes)
        clusters = defaultdict(list)
        for triple, nodes in tied:
            clusters[groups[nodes[0]]].append(ox.Quad(*triple))
        for quads in clusters.values():
            dataset = ox.Dataset(quads)
            dataset.canonicalize(ox.CanonicalizationAlgorithm.RDFC_1_0)
            digest = hashlib.sha256("\n".join(sorted(map(str, dataset))).encode()).hexdigest()[:12]
            result.update(_relabelled(quad.triple, digest) for quad in dataset)
    return result


def differences(first: Iterable[ox.Triple], second: Iterable[ox.Triple]) -> tuple[set[ox.Triple], set[ox.Triple]]:
    """What only the first graph says, and what only the second does."""
    one, other = canonical(first), canonical(second)
    return one - other, other - one


def _relabelled(node: Any, digest: str) -> Any:
    if isinstance(node, ox.Triple):
        return ox.Triple(*(_relabelled(part, digest) for part in node))
    return ox.BlankNode(f"b{digest}_{node.value.removeprefix('c14n')}") if isinstance(node, ox.BlankNode) else node
