import numpy as np
import pytest

from rskg.core import InputError
from rskg.embeddings import GraphSpace, find_vectors
from rskg.embeddings.fold_in import fold_in
from rskg.kg import Fact, Kind, load_graph


@pytest.fixture(scope="module")
def vectors(graph):
    return find_vectors(graph)


def test_a_category_folded_in_from_its_facts_lands_by_its_trained_vector(graph, vectors):
    scenes = [scene.iri for scene in graph.of_kind(Kind.SCENE) if len(graph.facts_about(scene)) >= 4]
    trained = np.stack([vectors.by_entity[iri] for iri in scenes])
    folded = np.stack(
        [fold_in(vectors, {iri: graph.facts_about(graph.entities[iri])}, vectors.by_entity)[iri] for iri in scenes]
    )
    np.testing.assert_allclose(np.linalg.norm(folded, axis=1), 1, atol=1e-5)
    assert np.mean((folded @ trained.T).argmax(axis=1) == np.arange(len(scenes))) > 0.8
    assert np.mean(folded @ folded.T) < 0.2, "folded vectors must spread out as trained ones do"


def test_vectors_reach_along_a_chain_of_new_entities_but_not_an_island(graph, vectors):
    near, sea = graph.relation("near").iri, graph.entity("sea").iri
    facts = [Fact("a", near, "b"), Fact("b", near, "c"), Fact("c", near, sea), Fact("x", near, "y")]
    about = {name: [fact for fact in facts if name in fact] for name in "abcxy"}
    assert set(fold_in(vectors, about, vectors.by_entity)) == set("abc")


def test_an_edit_moves_only_the_entities_that_it_describes(append, vectors):
    edited = load_graph(
        append(":moon_base a rskg:SceneCategory ; rel:have :tree . :desert rel:color :blue . :lone a rskg:Element .")
    )
    space = GraphSpace(edited, vectors)
    moved = {iri for iri, v in space.by_entity.items() if not np.array_equal(v, vectors.by_entity.get(iri))}
    assert {edited.entities[iri].name for iri in moved} == {"moon_base", "desert"}
    with pytest.raises(InputError, match="no fact ties it"):
        space.vector("lone")
