"""The graph commands against plain rdflib and pySHACL, as whole programs."""

import random
import tempfile
from pathlib import Path

from timing import RSKG, print_row, python, run, side_by_side

import rskg_data
from rskg.kg import init_graph, load_graph

PARSE = "import sys, rdflib; g = rdflib.Graph().parse(sys.argv[1])"
QUERY = "SELECT ?s ?e ?c WHERE { ?s a rskg:SceneCategory . ?s rel:have ?e . ?e rel:color ?c }"
# Without inference pySHACL skips the shapes about relations, so this is less work than rskg does.
SHACL = "import sys, pyshacl; pyshacl.validate(sys.argv[1], shacl_graph=sys.argv[2])"


def generate(path, facts, empty=True):
    """A valid graph with an entity for every ten facts, each with a label, a synonym and a definition."""
    init_graph(path, empty=empty)
    draw = random.Random(0)
    relations = list(load_graph(path).relations.values())
    kinds = ["SceneCategory"] * (facts // 20) + ["Element"] * (facts // 25) + ["AttributeValue"] * (facts // 100)
    things = kinds.index("AttributeValue")
    lines = {
        f':e{n} a rskg:{kind} ; rdfs:label "thing {n}" ; skos:altLabel "other {n}" ; skos:definition "looks like {n}" .'
        for n, kind in enumerate(kinds)
    }
    while len(lines) < len(kinds) + facts:
        relation = draw.choice(relations)
        head, tail = sorted(draw.sample(range(things), 2))  # in order, so that there is no cycle
        tail = draw.randrange(things, len(kinds)) if relation.takes_attribute else tail
        lines.add(f":e{head} rel:{relation.name} :e{tail} .")
    with path.open("a") as file:
        file.write("\n".join(sorted(lines)))
    run([RSKG, "kg", "fmt", path])


def compare(title, ours, theirs, repeats):
    one, other = side_by_side([ours, theirs], repeats)
    print_row(
        title, *(f"{r.seconds:.2f} s, {r.megabytes:.0f} MB" for r in (one, other)), f"{other.seconds / one.seconds:.1f}"
    )


def main(folder):
    print_row("Command", "rskg", "Peer", "Peer's time / ours")
    default = folder / "default.ttl"
    init_graph(default)
    for command in (["show", "harbor"], ["stats"]):
        compare(f"`{command[0]}`, default graph", [RSKG, "kg", *command], python(PARSE, default), 9)
    for facts in (10_000, 100_000):
        path = folder / f"{facts}.ttl"
        generate(path, facts)
        kg = lambda *arguments, path=path: [RSKG, "kg", *arguments, "--graph", path]  # noqa: E731
        compare(f"`validate`, {facts:,} facts", kg("validate"), python(SHACL, path, rskg_data.SHAPES), 3)
        peer = python(f"{PARSE}; print(list(g.query(sys.argv[2])))", path, QUERY)
        compare(f"`query`, {facts:,} facts", kg("query", QUERY, "--json"), peer, 3)
        run(kg("export", folder / "facts.csv"))
        init_graph(folder / f"empty{facts}.ttl", empty=True)
        alone = {
            "stats": kg("stats"),
            "add": kg("add", "e1", "near", "e2"),
            "import": [RSKG, "kg", "import", folder / "facts.csv", "--graph", folder / f"empty{facts}.ttl"],
        }
        for name, command in alone.items():
            done = run(command)
            print_row(f"`{name}`, {facts:,} facts", f"{done.seconds:.2f} s, {done.megabytes:.0f} MB", "", "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
