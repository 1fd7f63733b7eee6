"""Each route answers as the command does, with every field that the docs name."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient

from rskg.api import create_app
from rskg.api.live import LiveModels

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def client(tiny_tagger, tiny_dans, tiny_student):
    live = LiveModels("default", models=[tiny_dans["siglip"], tiny_tagger, tiny_student])
    with TestClient(create_app(live), base_url="http://localhost") as client:
        yield client


@pytest.fixture(scope="module")
def plain_client(tiny_encoders):
    """With no model of its own, it finds graph vectors as the commands do."""
    live = LiveModels("default", encoder=str(tiny_encoders["siglip"]))
    with TestClient(create_app(live), base_url="http://localhost") as client:
        yield client


@pytest.fixture
def image(scenes, monkeypatch):
    monkeypatch.chdir(scenes / "forest")
    return "forest0.png"


def upload(client, route, image, form):
    response = client.post(route, files={"image": (image, Path(image).read_bytes())}, data=form)
    return response.raise_for_status().json()["results"][0]


def documented_fields(page, title):
    """The names in the first column of the page's table with this title."""
    table = (DOCS / page).read_text().partition(f"| {title} |")[2].partition("\n\n")[0]
    names = {name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[1])}
    assert names
    return names


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ({}, []),
        ({"labels": "harbor,beach,zorp"}, ["--labels", "harbor,beach,zorp"]),
        ({"labels": "forest,beach", "explain": True}, ["--labels", "forest,beach", "--explain"]),
        ({"method": "text", "top": 2}, ["--method", "text", "--top", 2]),
        ({"bands": "3,2,1", "top": 1}, ["--bands", "3,2,1", "--top", 1]),
    ],
)
def test_classify(client, rskg, image, tiny_dans, form, options):
    result = upload(client, "/v1/classify", image, form)
    assert result == rskg("classify", image, "--model", tiny_dans["siglip"], *options, "--json").json
    assert documented_fields("classifying.md", "Field") <= result.keys()


def test_classify_with_a_student(client, rskg, image, tiny_student):
    result = upload(client, "/v1/classify", image, {"model": "student"})
    assert result == rskg("classify", image, "--model", tiny_student, "--json").json


def test_classify_has_the_fields_of_the_docs_example(client, image):
    example = json.loads(re.search(r"```json\n(.*?)```", (DOCS / "classifying.md").read_text(), re.DOTALL)[1])
    assert example.keys() <= upload(client, "/v1/classify", image, {}).keys()


@pytest.mark.parametrize("with_heat", [False, True])
def test_tag(client, rskg, image, tiny_tagger, tmp_path, with_heat):
    result = upload(client, "/v1/tag", image, {"labels": "trees,ship", "heat_maps": with_heat})
    options = ["--heat-maps", tmp_path] if with_heat else []
    assert result == rskg("tag", image, "--model", tiny_tagger, "--labels", "trees,ship", *options, "--json").json
    assert documented_fields("tagging.md", "Field of a tag") <= result["tags"][0].keys()


@pytest.mark.parametrize(
    ("route", "command"),
    [
        ("/v1/entities/harbor/similar?top=3&kind=scene", ["similar", "harbor", "--top", 3, "--kind", "scene"]),
        ("/v1/entities/harbor/suggestions", ["suggest", "harbor"]),
        ("/sparql?query=ASK{}", ["kg", "query", "ASK{}"]),
        ("/sparql?query=SELECT*{:ship ?p ?o}ORDER BY ?o", ["kg", "query", "SELECT*{:ship ?p ?o}ORDER BY ?o"]),
    ],
)
def test_routes_that_have_a_command(plain_client, rskg, route, command):
    assert plain_client.get(route).json() == rskg(*command, "--json").json


def test_an_entity(plain_client, rskg):
    shown = rskg("kg", "show", "harbor", "--json").json
    entity = plain_client.get("/v1/entities/harbor").json()
    assert {name: entity.get(name) for name in shown} == shown


@pytest.mark.parametrize(
    ("listed", "own_fields"), [("entities", set()), ("relations", {"takes_attribute", "is_measurement"})]
)
def test_lists(plain_client, rskg, listed, own_fields):
    first = plain_client.get(f"/v1/{listed}").json()[listed][0]
    shown = rskg("kg", "show", first["name"], "--json").json
    assert all(first[name] == shown[name] for name in first.keys() - own_fields)


def test_a_category(plain_client, rskg):
    shown = rskg("kg", "show", "harbor", "--json").json
    category = plain_client.get("/v1/categories/harbor").json()
    assert (category["synonyms"], category["definition"]) == (shown["synonyms"], shown["definition"])
    facts = {tuple(fact) for fact in category["facts"] if fact[1] not in shown["measurements"]}
    assert facts <= set(map(tuple, shown["facts"]))


def test_a_path(plain_client, rskg):
    facts = plain_client.get("/v1/path?from=ship&to=forest").json()["facts"]
    assert facts == rskg("kg", "path", "ship", "forest", "--json").json["path"]


def test_a_vector(plain_client, rskg, tmp_path):
    rskg("vectors", "export", tmp_path / "all.txt")
    row = re.search(r"^harbor (.*)", (tmp_path / "all.txt").read_text(), re.MULTILINE)[1]
    source = rskg("similar", "harbor", "--json").json["vectors"]
    own = plain_client.get("/v1/entities/harbor/embedding").json()
    openai = plain_client.post("/v1/embeddings", json={"input": "harbor"}).json()
    np.testing.assert_allclose(own["vector"], list(map(float, row.split())), atol=1e-5)
    assert openai["data"][0]["embedding"] == own["vector"]
    assert own["vectors"] == openai["vectors"] == source


def test_the_fields_that_the_table_of_routes_names(plain_client):
    rows = re.findall(r"^\| `GET (\S+)` \| `\{(.*?)\}`", (DOCS / "service.md").read_text(), re.MULTILINE)
    assert len(rows) >= 7
    for route, fields in rows:
        answer = plain_client.get(f"{route.partition('?')[0].format(name='harbor')}?from=ship&to=tree").json()
        assert answer.keys() == set(re.findall(r"\w+", fields)), route
