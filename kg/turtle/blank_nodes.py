"""Comparing triples that have blank nodes, whose labels mean nothing."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import pyoxigraph as ox

from .writer import blank_nodes


def canonical(triples: Iterable[ox.Triple]) -> set[ox.Triple]:
    """The triples, with each blank node labelled by what is said of it and of those that it is tied to.
    Two graphs that differ only in their labels give equal sets."""
    result, tied = set(), []
    for triple in dict.fromkeys(triples):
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
        copies: Counter[frozenset[ox.Triple]] = Counter()
        for quads in clusters.values():
            labelled = frozenset(_labelled_tree(quads) or _labelled_graph(quads))
            # Two nodes that say the same, such as two equal readings, are still two.
            result.update(_numbered(labelled, copies[labelled]))
            copies[labelled] += 1
    return result


def _numbered(triples: Iterable[ox.Triple], copy: int) -> list[ox.Triple]:
    return [_relabelled(triple, lambda label: f"{label}_{copy}") for triple in triples]


def kept_apart(triples: Iterable[ox.Triple], others: Iterable[ox.Triple]) -> set[ox.Triple]:
    """The triples, with no blank node label that the others use."""
    taken = {node.value for triple in others for node in blank_nodes(triple)}

    def free(label: str) -> str:
        while label in taken:
            label += "x"
        return label

    return {_relabelled(triple, free) for triple in triples} if taken else set(triples)


def _labelled_graph(quads: list[ox.Quad]) -> list[ox.Triple]:
    dataset = ox.Dataset(quads)
    dataset.canonicalize(ox.CanonicalizationAlgorithm.RDFC_1_0)
    digest = _digest(map(str, dataset))
    return [_relabelled(quad.triple, lambda label: f"b{digest}_{label.removeprefix('c14n')}") for quad in dataset]


def _labelled_tree(quads: list[ox.Quad]) -> list[ox.Triple] | None:
    """Brackets and lists make trees, for which the general algorithm can take minutes. None if it is no tree."""
    inside: dict[Any, list[Any]] = defaultdict(list)
    parents: dict[Any, ox.Quad] = {}
    for quad in quads:
        is_blank = isinstance(quad.object, ox.BlankNode)
        if isinstance(quad.object, ox.Triple) or (is_blank and parents.setdefault(quad.object, quad) != quad):
            return None
        inside[quad.subject].append(quad)
    order = [subject for subject in inside if subject not in parents]
    if len(order) != 1:
        return None
    for node in order:
        order += [quad.object for quad in inside[node] if quad.object in parents]
    content: dict[Any, str] = {}

    def said(quad: ox.Quad) -> str:
        return f"{quad.predicate} {content.get(quad.object, quad.object)}"

    for node in reversed(order):
        content[node] = _digest([*map(said, inside[node]), "" if isinstance(node, ox.BlankNode) else str(node)])
    ranked = order[:1]
    for node in ranked:
        ranked += [quad.object for quad in sorted(inside[node], key=said) if quad.object in parents]
    labels: dict[Any, Any] = {
        n: ox.BlankNode(f"b{content[order[0]]}_{i}") for i, n in enumerate(ranked) if isinstance(n, ox.BlankNode)
    }
    return [ox.Triple(labels.get(q.subject, q.subject), q.predicate, labels.get(q.object, q.object)) for q in quads]


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:16]


def differences(first: Iterable[ox.Triple], second: Iterable[ox.Triple]) -> tuple[set[ox.Triple], set[ox.Triple]]:
    """What only the first graph says, and what only the second does."""
    one, other = canonical(first), canonical(second)
    return one - other, other - one


def _relabelled(node: Any, rename: Callable[[str], str]) -> Any:
    if isinstance(node, ox.Triple):
        return ox.Triple(*(_relabelled(part, rename) for part in node))
    return ox.BlankNode(rename(node.value)) if isinstance(node, ox.BlankNode) else node
