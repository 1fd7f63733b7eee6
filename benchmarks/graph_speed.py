"""The graph commands against plain rdflib and pySHACL as whole programs, many edits at once, and edits in the service.

Arguments choose among `commands`, `bulk` and `service`. The default is all three.
"""

import io
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx2
from PIL import Image
from timing import RSKG, print_row, python, run, side_by_side

import rskg_data
from rskg.kg import edit_graph, init_graph, load_graph

PARSE = "import sys, rdflib; g = rdflib.Graph().parse(sys.argv[1])"
QUERY = "SELECT ?s ?e ?c WHERE { ?s a rskg:SceneCategory . ?s rel:have ?e . ?e rel:color ?c }"
# Without inference pySHACL skips the shapes about relations, so this is less work than rskg does.
SHACL = "import sys, pyshacl; pyshacl.validate(sys.argv[1], shacl_graph=sys.argv[2])"


def generate(path, facts, empty=True, formatted=True):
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
    if formatted:
        run([RSKG, "kg", "fmt", path])


def compare(title, ours, theirs, repeats):
    one, other = side_by_side([ours, theirs], repeats)
    print_row(
        title, *(f"{r.seconds:.2f} s, {r.megabytes:.0f} MB" for r in (one, other)), f"{other.seconds / one.seconds:.1f}"
    )


def commands(folder):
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


def bulk(folder):
    """Each edits a tenth of the entities in one block. If it is linear, the time for each edit doesn't grow."""
    edits = {
        "Remove entities": lambda editor, n: editor.remove(f"e{n}"),
        "Merge in pairs": lambda editor, n: editor.merge(f"e{2 * n + 1}", f"e{2 * n}"),
        "Merge into one": lambda editor, n: editor.merge(f"e{n + 1}", "e0"),
        "Rename": lambda editor, n: editor.rename(f"e{n}", f"renamed {n}"),
    }
    print_row("Edit", "Facts", "Edits", "CPU time, with reading and saving", "For each edit")
    for facts in (25_000, 50_000, 100_000):
        generate(original := folder / f"bulk{facts}.ttl", facts)
        for title, edit in edits.items():
            path, count = shutil.copy(original, folder / "edited.ttl"), facts // 100
            started = time.process_time()
            with edit_graph(path) as editor:
                for n in range(count):
                    edit(editor, n)
            seconds = time.process_time() - started
            print_row(title, f"{facts:,}", f"{count:,}", f"{seconds:.2f} s", f"{1000 * seconds / count:.1f} ms")


def service(folder, facts=200_000, repeats=5):
    print_row(f"{facts:,} facts", "Edit and next request", "Median", "Slowest", "Median CPU time", "Most CPU time")
    for title, formatted in (("Standard form", True), ("A statement for each fact", False)):
        generate(path := folder / f"served-{formatted}.ttl", facts, empty=False, formatted=formatted)
        command = [RSKG, "serve", "--port", "0", "--graph", path, "--log-level", "info"]
        with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                while not (ready := re.search(r"Ready at (\S+)\n", (folder / "log").read_text())):
                    if process.poll() is not None:
                        raise RuntimeError((folder / "log").read_text())
                    time.sleep(0.2)
                with httpx2.Client(base_url=ready[1], trust_env=False, timeout=120) as client:
                    client.get("/sparql", params={"query": "ASK {}"})
                    for name, edit in served_edits(client, path).items():
                        wall, cpu = zip(*(timed(process, edit, n) for n in range(repeats)), strict=True)
                        print_row(
                            title, name, *(f"{s:.2f} s" for s in (median(wall), max(wall), median(cpu), max(cpu)))
                        )
            finally:
                process.terminate()


def timed(process, edit, n):
    """The time that passed, and the CPU time of the service, without its SPARQL processes."""

    def clocks():
        ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return time.perf_counter(), sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    started = clocks()
    assert edit(n), "The next request did not see the edit."
    return [end - start for start, end in zip(started, clocks(), strict=True)]


def served_edits(client, path):
    Image.new("RGB", (64, 64), "green").save(image := io.BytesIO(), "PNG")

    def add(name, n):
        facts = [[name, "near", f"e{n}"], [name, "have", "trees"], [name, "ndvi", "0.2 to 0.4"]]
        client.post("/v1/categories", json={"name": name, "facts": facts}).raise_for_status()

    def add_and_show(n):
        add(f"site {n}", n)
        return client.get(f"/v1/entities/site {n}").json()["facts"]

    def change_and_show(n):
        client.patch(f"/v1/categories/e{n}", json={"definition": "new"}).raise_for_status()
        return client.get(f"/v1/categories/e{n}").json()["definition"] == "new"

    def delete_and_show(n):
        client.delete(f"/v1/categories/e{n + 100}").raise_for_status()
        return client.get(f"/v1/entities/e{n + 100}").status_code == 404

    def add_and_query(n):
        add(f"place {n}", n)
        return client.get("/sparql", params={"query": f"ASK {{ :place_{n} rel:near ?x }}"}).json()["boolean"]

    def append_and_show(n):
        with path.open("a") as file:
            file.write(f"\n:spot{n} a rskg:SceneCategory ; rel:near :e{n} .\n")
        return client.get(f"/v1/entities/spot{n}").json()["facts"]

    def change_and_classify(n):
        client.patch("/v1/categories/site 0", json={"code": str(n)}).raise_for_status()
        files = {"image": ("green.png", image.getvalue())}
        return client.post("/v1/classify", files=files, data={"labels": "site 0,beach"}).raise_for_status()

    return {
        "`POST`, `GET`": add_and_show,
        "`PATCH`, `GET`": change_and_show,
        "`DELETE`, `GET`": delete_and_show,
        "`POST`, SPARQL": add_and_query,
        "`PATCH`, classify": change_and_classify,
        "The file changed by another program, `GET`": append_and_show,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (commands, bulk, service):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part(Path(scratch))
