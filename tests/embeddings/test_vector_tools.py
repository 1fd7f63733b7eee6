from xml.etree import ElementTree

import numpy as np
import pytest

from rskg.embeddings import open_space, similar
from rskg.kg import Kind, edit_graph


@pytest.fixture(scope="module")
def space():
    return open_space("default")


def test_similar_ranks_by_cosine(rskg, space):
    found = rskg("similar", "Dense Residential", "--kind", "scene", "--top", 5, "--json").json["similar"]
    cosines = {
        e.name: float(space.vector(e.iri) @ space.vector("dense_residential")) for e in space.graph.of_kind(Kind.SCENE)
    }
    assert [neighbour["name"] for neighbour in found] == sorted(cosines, key=cosines.get, reverse=True)[1:6]


def test_a_new_entity_has_neighbours_at_once(graph_file, graph):
    with edit_graph(graph_file) as editor:
        editor.define("twin")
        for fact in graph.facts_about(graph.entity("airport")):
            editor.add(*("twin" if end == "airport" else end for end in graph.named(fact)))
    assert similar(open_space(graph_file), "twin", top=1, kind=Kind.SCENE)[0].name == "airport"


@pytest.mark.parametrize("suffix", ["npy", "tsv", "txt"])
def test_exports_hold_the_exact_vectors_with_their_names(rskg, space, tmp_path, suffix):
    path = tmp_path / f"v.{suffix}"
    assert rskg("vectors", "export", path).status == 0
    if suffix == "txt":
        sizes, *rows = (line.split(" ") for line in path.read_text().splitlines())
        names, matrix = [row[0] for row in rows], np.array([row[1:] for row in rows], dtype=np.float32)
        assert tuple(map(int, sizes)) == matrix.shape
    else:
        names = [line.split("\t")[0] for line in (tmp_path / "v.metadata.tsv").read_text().splitlines()[1:]]
        matrix = np.load(path) if suffix == "npy" else np.loadtxt(path, dtype=np.float32)
    np.testing.assert_array_equal(matrix, [space.vector(name) for name in names])


def test_the_plot_names_points_and_kinds(rskg, tmp_path):
    assert rskg("vectors", "plot", "--out", tmp_path / "v.svg").status == 0
    assert {"airport", "scene", "element", "attribute"} <= set(
        ElementTree.parse(tmp_path / "v.svg").getroot().itertext()
    )
