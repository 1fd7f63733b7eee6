"""Comparing triples that have blank nodes, whose labels mean nothing."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import pyoxigraph as ox

from .writer import blank_nodes


def canonical(triples: Iterable[ox.Triple]) -> set[ox.Triple]:
    """The triples with canonical blank node labels, so that isomorphic graphs give equal sets.

    Each connected group of blank nodes is labelled on its own, so a change in one leaves the others' labels alone.
    """
    result = set()
    with_blanks = {}
    for triple in triples:
        # Most triples pass this test, which is quicker than searching them.
        is_plain = isinstance(triple.subject, ox.NamedNode) and isinstance(triple.object, ox.NamedNode | ox.Literal)
        if not is_plain and (nodes := list(blank_nodes(triple))):
            with_blanks[triple] = nodes
        else:
            result.add(triple)
    if not with_blanks:
        return result
    copies: Counter[str] = Counter()
    for group in _connected_groups(with_blanks):
        labelled = _labelled_tree(group) or _labelled_graph(group)
        digest = _digest(map(str, labelled))
        # Equal groups, such as two equal measurements, are numbered so that they stay separate.
        rename = f"b{digest}_{copies[digest]}_{{}}".format
        result.update(_relabelled(triple, rename) for triple in labelled)
        copies[digest] += 1
    return result


def _connected_groups(nodes_of: dict[ox.Triple, list[ox.BlankNode]]) -> Iterable[list[ox.Triple]]:
    from networkx.utils import UnionFind

    roots = UnionFind()
    for nodes in nodes_of.values():
        roots.union(*nodes)
    groups: dict[ox.BlankNode, list[ox.Triple]] = defaultdict(list)
    for triple, nodes in nodes_of.items():
        groups[roots[nodes[0]]].append(triple)
    return groups.values()


def _labelled_graph(triples: list[ox.Triple]) -> list[ox.Triple]:
    dataset = ox.Dataset(ox.Quad(*triple) for triple in triples)
    dataset.canonicalize(ox.CanonicalizationAlgorithm.RDFC_1_0)
    return [quad.triple for quad in dataset]


def _labelled_tree(triples: list[ox.Triple]) -> list[ox.Triple] | None:
    """None if they are no tree. Brackets and lists are, and RDFC takes minutes on a long list of equal values."""
    below: dict[Any, list[ox.Triple]] = defaultdict(list)
    children = Counter(triple.object for triple in triples if isinstance(triple.object, ox.BlankNode))
    for triple in triples:
        below[triple.subject].append(triple)
    roots = [subject for subject in below if subject not in children]
    if (
        len(roots) != 1
        or max(children.values(), default=1) > 1
        or any(isinstance(t.object, ox.Triple) for t in triples)
    ):
        return None
    digests: dict[Any, str] = {}

    def content(triple: ox.Triple) -> str:
        return f"{triple.predicate} {digests.get(triple.object, triple.object)}"

    def from_the_root() -> list[Any]:
        nodes = list(roots)
        for node in nodes:
            nodes += [triple.object for triple in sorted(below[node], key=content) if triple.object in children]
        return nodes

    for node in reversed(from_the_root()):
        digests[node] = _digest(map(content, below[node]))
    labels = {node.value: str(rank) for rank, node in enumerate(from_the_root())}
    return [_relabelled(triple, labels.__getitem__) for triple in triples]


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:16]


def standardise_apart(triples: Iterable[ox.Triple], others: Iterable[ox.Triple]) -> set[ox.Triple]:
    """The triples, with no blank node label that the others use."""
    taken = {node.value for triple in others for node in blank_nodes(triple)}

    def free(label: str) -> str:
        while label in taken:
            label += "x"
        return label

    return {_relabelled(triple, free) for triple in triples} if taken else set(triples)


def differences(first: Iterable[ox.Triple], second: Iterable[ox.Triple]) -> tuple[set[ox.Triple], set[ox.Triple]]:
    """What only the first graph says, and what only the second does."""
    one, other = canonical(first), canonical(second)
    return one - other, other - one


def _relabelled(node: Any, rename: Callable[[str], str]) -> Any:
    if isinstance(node, ox.Triple):
        return ox.Triple(*(_relabelled(part, rename) for part in node))
    return ox.BlankNode(rename(node.value)) if isinstance(node, ox.BlankNode) else node
