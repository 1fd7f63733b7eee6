"""How well `suggest` finds hidden facts, beside a baseline that gives each relation's most frequent tails.

A checksum splits a graph's facts into two halves. `--fit` fits the weights on one half, and the report is on the other.
Each half is hidden a fifth at a time, and the vectors are trained again without it.
"""

import sys
import zlib
from collections import Counter, defaultdict

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from timing import print_row

from rskg.embeddings import GraphSpace, embed_graph, suggest
from rskg.embeddings.suggestions.evidence import Evidence
from rskg.embeddings.suggestions.exclusions import is_open
from rskg.embeddings.suggestions.links import Links, LinkTable
from rskg.kg import Kind, KnowledgeGraph, load_graph

GRAPHS = ("default", "published")
FOLDS = 5
DEPTH = 30
SIGNED = ("owner_has_many", "owner_has_a_value", "is_kind_of_other", "other_is_kind")


def splits(name, half):
    graph = load_graph(name)
    facts = [fact for fact in graph.facts if zlib.crc32(" ".join(fact).encode()) % 2 == half]
    np.random.default_rng(0).shuffle(facts)
    for fold in range(FOLDS):
        hidden = facts[fold::FOLDS]
        rest = KnowledgeGraph(graph.entities.values(), graph.relations.values(), set(graph.facts) - set(hidden), name)
        yield GraphSpace(rest, embed_graph(rest, evaluate=False, device="cpu").vectors), hidden


def is_implied(graph, fact):
    """Whether the rest of the graph gives it through the hierarchy, so that `suggest` must not."""
    heads, tails = ({e.iri for e in graph.lineage(graph.entities[end])} for end in (fact.head, fact.tail))
    is_tail_owner = graph.entities[fact.tail].kind == Kind.SCENE != graph.entities[fact.head].kind
    stated = set(graph.facts)
    if is_tail_owner:
        return any(fact._replace(tail=tail) in stated for tail in tails)
    return any(fact._replace(head=head) in stated for head in heads)


def rank(space, fact, hidden):
    """Of its tail, among the suggestions for its head and its relation. Other hidden facts don't count against it."""
    graph = space.graph
    named, others = graph.named(fact), {graph.named(other) for other in hidden if other != fact}
    found = [(s.head, s.relation, s.tail) for s in suggest(space, fact.head, 2 * DEPTH, fact.relation)]
    found = [other for other in found if other[0] == named[0] and other not in others][:DEPTH]
    return [found.index(named) + 1] if named in found else []


def baseline_ranks(graph, fact, hidden, skips_implied):
    """Tails that are equally frequent share their ranks. Like `suggest`, it passes over what is stated."""
    known = {*graph.facts, *hidden} - {fact}
    counts = Counter(stated.tail for stated in graph.facts if stated.relation == fact.relation)
    rivals = [(fact._replace(tail=tail), count) for tail, count in counts.items()]
    rivals = [n for other, n in rivals if other not in known and not (skips_implied and is_implied(graph, other))]
    above = sum(count > counts[fact.tail] for count in rivals)
    return list(range(above + 1, above + 1 + rivals.count(counts[fact.tail])))


def measures(ranks):
    ranks = np.array([own if own <= DEPTH else np.inf for own in ranks] or [np.inf])
    return [np.mean(1 / ranks), np.mean(ranks <= 1), np.mean(ranks <= 3), np.mean(ranks <= 10)]


def report(name):
    results = defaultdict(lambda: defaultdict(list))
    for space, hidden in splits(name, half=1):
        for fact in hidden:
            ours = measures(rank(space, fact, hidden))
            for facts in ("all",) if is_implied(space.graph, fact) else ("all", "not inherited"):
                theirs = baseline_ranks(space.graph, fact, hidden, skips_implied=facts != "all")
                results[facts, "suggest"][fact.relation].append(ours)
                results[facts, "most frequent tail"][fact.relation].append(measures(theirs))
    print_row(name, "Method", "Facts", "Relations", "MRR", "Hits@1", "Hits@3", "Hits@10", "MRR over facts")
    for (facts, method), by_relation in sorted(results.items(), reverse=True):
        means = np.mean([np.mean(rows, axis=0) for rows in by_relation.values()], axis=0)
        every = [row[0] for rows in by_relation.values() for row in rows]
        print_row(facts, method, len(every), len(by_relation), *(f"{m:.3f}" for m in (*means, np.mean(every))))


def training_data(name, random):
    """Candidates that are hidden facts or not, and for each hidden fact the rival tails, with the true one first."""
    rows, truths, queries = [], [], []
    for space, hidden in splits(name, half=0):
        table = LinkTable(space.graph, list(space.graph.entities.values()))
        links = table.candidates(np.ones(table.size, bool))
        links = links.take(is_open(table, links))
        evidence = dict(Evidence(space, table).of(links))
        values = np.column_stack(list(evidence.values()))
        heads, roles, tails = Links(*np.where(links.roles % 2, links.reversed(), links))
        wanted = table.encode(fact for fact in hidden if fact.relation in table.relations)
        asked = [(heads == head) & (roles == role) for head, role, _ in zip(*wanted, strict=True)]
        answers = [query & (tails == tail) for query, tail in zip(asked, wanted.others, strict=True)]
        is_true = np.any(answers, axis=0)
        for query, answer, role in zip(asked, answers, wanted.roles, strict=True):
            if answer.any():
                queries.append((table.relations[role // 2], np.vstack([values[answer], values[query & ~is_true]])))
        is_kept = is_true | (random.random(len(is_true)) < 0.05)
        rows.append(values[is_kept])
        truths.append(is_true[is_kept])
    sizes = Counter(relation for relation, _ in queries)
    weights = np.array([sizes[relation] ** -0.7 for relation, _ in queries])
    return list(evidence), rows, truths, [rivals for _, rivals in queries], 200 * weights / weights.sum()


def fit():
    """A logistic loss puts all suggestions on one scale. A softmax over each hidden fact's rivals, in which rare
    relations weigh more, orders the tails of one relation."""
    random = np.random.default_rng(0)
    (names, _), *parts = zip(*(training_data(name, random) for name in GRAPHS), strict=True)
    rows, truths, queries, weights = ([item for part in pair for item in part] for pair in parts)
    rows, truths, rivals, weights = np.vstack(rows), np.concatenate(truths), np.vstack(queries), np.array(weights)
    groups = np.repeat(np.arange(len(queries)), list(map(len, queries)))
    answers = weights @ np.array([query[0] for query in queries])

    def loss(parameters):
        own, bias = parameters[:-1], parameters[-1]
        odds, chances = rows @ own + bias, np.exp(rivals @ own)
        sums, errors = np.bincount(groups, chances), expit(odds) - truths
        value = np.sum(np.logaddexp(0, odds) - truths * odds) + weights @ np.log(sums) - answers @ own + own @ own
        slope = errors @ rows + (chances * (weights / sums)[groups]) @ rivals - answers + 2 * own
        return value, np.append(slope, errors.sum())

    bounds = [(None if name in SIGNED else 0, None) for name in names] + [(None, None)]
    found = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, options={"maxcor": 30}).x
    print("WEIGHTS =", dict(zip(names, found.round(2).tolist(), strict=False)), f"\nBIAS = {found[-1]:.1f}")


if __name__ == "__main__":
    if "--fit" in sys.argv:
        fit()
    else:
        for graph_name in GRAPHS:
            report(graph_name)
