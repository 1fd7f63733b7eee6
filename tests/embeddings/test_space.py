"""A space that follows edits, as the service's does."""

import numpy as np
import pytest

from rskg.embeddings import GraphSpace, find_vectors, space as space_module
from rskg.kg.editing.saving import OpenGraph


@pytest.fixture
def spaces(graph_file):
    """After two edits: a space that followed each, and a fresh one."""

    def spaces():
        opened = OpenGraph(graph_file)
        vectors = find_vectors(opened.load())
        followed = GraphSpace(opened.load(), vectors)
        for name in ("moon base", "mars base"):
            with opened.edit() as editor:
                editor.define(name)
                editor.add(name, "near", "desert")
            earlier, followed = followed, GraphSpace(opened.load(), vectors)
            followed.follow(earlier)
        return followed, GraphSpace(opened.load(), vectors)

    return spaces


@pytest.mark.parametrize("most_facts", [10_000, 0], ids=["all fitted again", "only the edit's own"])
def test_following_edits_gives_a_fresh_spaces_vectors(spaces, monkeypatch, most_facts):
    monkeypatch.setattr(space_module, "_MOST_FACTS_FITTED_AGAIN", most_facts)
    followed, fresh = spaces()
    assert followed.folded.keys() == fresh.folded.keys()
    np.testing.assert_allclose(followed.matrix(fresh.entities), fresh.matrix(fresh.entities), atol=1e-6)
