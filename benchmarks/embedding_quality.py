"""Fold-in against full retraining, and our TransH vectors against the RSKG authors'."""

from itertools import combinations

import numpy as np
import openpyxl
from timing import DATA, median_seconds, print_row

from rskg.core.arrays import unit
from rskg.embeddings import EmbeddingSettings, GraphSpace, embed_graph
from rskg.embeddings.fold_in import fold_in
from rskg.kg import Kind, KnowledgeGraph, load_graph

NEIGHBOURS = 10


def train(graph, facts, seed=0):
    part = KnowledgeGraph(graph.entities.values(), graph.relations.values(), facts, graph.source)
    return part, embed_graph(part, EmbeddingSettings(seed=seed), evaluate=False, device="cpu").vectors


def neighbours(matrix):
    cosines = unit(matrix) @ unit(matrix).T - 2 * np.eye(len(matrix))
    return [set(row) for row in np.argsort(-cosines)[:, :NEIGHBOURS]]


def overlap(first, second, rows=None):
    """The share of nearest neighbours that two sets of vectors agree on."""
    shares = [len(a & b) / NEIGHBOURS for a, b in zip(neighbours(first), neighbours(second), strict=True)]
    return np.mean(shares if rows is None else np.array(shares)[rows])


def reciprocal_ranks(space, hidden, graph):
    """For each hidden fact, the filtered rank of the end that is not the left-out category."""
    iris, matrix, true = [e.iri for e in space.entities], space.matrix(space.entities), set(graph.facts)
    for category, fact in hidden:
        is_head = fact.head == category
        answer = fact.tail if is_head else fact.head
        geometry = space.vectors.geometry(fact.relation, inverse=not is_head)
        scores = geometry.scores(space.by_entity[category][None], matrix)[0]
        negatives = [fact._replace(**{"tail" if is_head else "head": iri}) not in true for iri in iris]
        yield 1 / (1 + np.sum(scores[negatives] > scores[iris.index(answer)])) if answer in iris else 0


def fold_in_against_retraining(graph, folds=10):
    random = np.random.default_rng(0)
    scenes = [scene for scene in graph.of_kind(Kind.SCENE) if len(graph.facts_about(scene)) >= 4]
    ranks, overlaps = {"fold-in": [], "retraining": []}, {"fold-in": [], "retraining": []}
    for fold in range(folds):
        left_out = scenes[fold::folds]
        hidden = [(s.iri, graph.facts_about(s)[random.integers(len(graph.facts_about(s)))]) for s in left_out]
        shown = set(graph.facts) - {fact for _, fact in hidden}
        edited, retrained = train(graph, shown)
        _, without = train(graph, shown - {fact for scene in left_out for fact in graph.facts_about(scene)})
        reference = GraphSpace(*train(graph, shown, seed=1)).matrix(scenes)
        for name, vectors in (("fold-in", without), ("retraining", retrained)):
            space = GraphSpace(edited, vectors)
            ranks[name] += reciprocal_ranks(space, hidden, graph)
            overlaps[name].append(overlap(space.matrix(scenes), reference, slice(fold, None, folds)))
    print_row(f"{len(scenes)} categories left out, a tenth at a time", "MRR of a hidden fact", "Neighbour overlap")
    for name in ranks:
        print_row(name, f"{np.mean(ranks[name]):.3f}", f"{np.mean(overlaps[name]):.2f}")
    facts = {scenes[0].iri: edited.facts_about(scenes[0])}
    print_row(
        "Fold-in of one category",
        f"{1000 * median_seconds(lambda: fold_in(retrained, facts, retrained.by_entity), 21):.2f} ms",
    )


def against_the_authors():
    graph = load_graph("published")
    sheet = openpyxl.load_workbook(DATA / "rskg/rskg.xlsx").worksheets[0]
    scenes = [graph.entity(row[1]) for row in list(sheet.values)[:70]]
    theirs = np.load(DATA / "rskg/sr-rskg.npy")
    ours = [GraphSpace(*train(graph, graph.facts, seed)).matrix(scenes) for seed in range(5)]
    print_row("Ours and the authors'", f"{np.mean([overlap(one, theirs) for one in ours]):.2f}")
    print_row("Two of our seeds", f"{np.mean([overlap(*pair) for pair in combinations(ours, 2)]):.2f}")
    print_row("Chance", f"{NEIGHBOURS / 69:.2f}")


if __name__ == "__main__":
    fold_in_against_retraining(load_graph("default"))
    against_the_authors()
