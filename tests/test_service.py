import json
import socket

import pytest
from fastapi.testclient import TestClient

from rskg.api import create_app
from rskg.classifiers import ZeroShotClassifier
from rskg.classifiers.live import LiveClassifier
from rskg.core import limits

CATEGORY = {"name": "moon base", "facts": [["moon base", "have", "gravel"]]}


@pytest.fixture
def live(tiny_dans, graph_file):
    return LiveClassifier(graph_file, model=tiny_dans["siglip"])


@pytest.fixture
def client(live):
    with TestClient(create_app(live), base_url="http://127.0.0.1:8000") as client:
        yield client


@pytest.fixture
def upload(scenes):
    return ("image", ("forest0.png", (scenes / "forest/forest0.png").read_bytes()))


def assert_problem(response, status, words):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert response.json()["status"] == status and words in response.json()["detail"]


def test_health_and_schema(client):
    assert client.get("/health").json()["status"] == "ok"
    assert "/v1/classify" in client.get("/openapi.json").json()["paths"]


def test_classify_answers_as_the_library_does(client, upload, scenes, tiny_dans):
    form = {"labels": "Forest, beach", "categories": json.dumps([CATEGORY]), "method": "dan"}
    results = client.post("/v1/classify", files=[upload, upload], data=form).json()["results"]
    classifier = ZeroShotClassifier(model=tiny_dans["siglip"])
    (expected,) = classifier.classify(scenes / "forest/forest0.png", "Forest,beach", [CATEGORY], "dan")
    assert [result["image"] for result in results] == ["forest0.png"] * 2
    assert results[0]["predictions"] == [{"label": p.label, "score": p.score} for p in expected.predictions]


def test_categories_may_be_a_file_and_never_outlive_their_request(client, upload):
    files = [upload, ("categories", ("new.json", json.dumps([CATEGORY])))]
    assert (
        len(client.post("/v1/classify", files=files, data={"labels": "beach"}).json()["results"][0]["predictions"]) == 2
    )
    (result,) = client.post("/v1/classify", files=[upload], data={"labels": "beach,moon base"}).json()["results"]
    assert "'moon base' is not in the graph" in result["notes"][0]
    assert client.get("/v1/entities/moon base").status_code == 404


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ({"method": "magic"}, "method"),
        ({"categories": "[{"}, "not valid JSON"),
        ({"categories": json.dumps([{"name": "x", "facts": [["x", "orbits", "sea"]]}])}, "no relation 'orbits'"),
        ({"categories": '[{"name": "\\ud800"}]'}, "name"),
    ],
)
def test_bad_fields_get_problem_documents(client, upload, form, words):
    assert_problem(client.post("/v1/classify", files=[upload], data=form), 422, words)


def test_a_bad_or_missing_image_is_named(client, upload):
    assert_problem(client.post("/v1/classify", files=[upload, ("image", ("bad.jpg", b"text"))]), 422, "bad.jpg")
    assert_problem(client.post("/v1/classify", data={"labels": "a,b"}), 422, "image")


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused(live, monkeypatch, chunked):
    monkeypatch.setattr(limits, "REQUEST_BYTES", 1000)
    body = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n' + bytes(2000)
    response = TestClient(create_app(live), base_url="http://localhost").post(
        "/v1/classify",
        content=iter([body]) if chunked else body,
        headers={"content-type": "multipart/form-data; boundary=x"},
    )
    assert_problem(response, 413, "arge")


def test_entities_and_their_vectors(client, graph, live):
    page = client.get("/v1/entities", params={"offset": 2, "limit": 3}).json()
    assert page["total"] == len(graph.entities) and [e["iri"] for e in page["entities"]] == list(graph.entities)[2:5]
    assert ["ship", "dock_at", "harbor"] in client.get("/v1/entities/Port").json()["facts"]
    vector = client.get("/v1/entities/Tennis Court/embedding").json()["vector"]
    assert vector == live.current().space.vector("tennis_court").tolist()
    assert_problem(client.get("/v1/entities/harbr/embedding"), 404, "Did you mean 'harbor'")


def test_edits_to_the_graph_file_are_served_at_once(client, append):
    append(":moon_base a rskg:SceneCategory ; rel:have :gravel .")
    assert client.get("/v1/entities/moon base/embedding").json()["vector"]
    append(":broken")
    assert_problem(client.get("/health"), 503, "not valid Turtle")


def test_other_sites_are_refused(client):
    assert_problem(client.get("/v1/entities", headers={"host": "site.example"}), 403, "localhost")
    assert_problem(client.get("/v1/entities", headers={"origin": "https://site.example"}), 403, "another site")
    assert client.get("/v1/entities", headers={"origin": "http://127.0.0.1:8000"}).status_code == 200


def test_a_token_guards_every_route_but_health(live):
    client = TestClient(create_app(live, token="secret"))
    assert client.get("/health").status_code == 200
    assert_problem(client.get("/v1/entities", headers={"authorization": "Bearer guess"}), 401, "token")
    assert client.get("/v1/entities", headers={"authorization": "Bearer secret"}).status_code == 200


def test_serve_refuses_an_open_or_taken_address(rskg):
    outcome = rskg("serve", "--host", "0.0.0.0")
    assert outcome.status == 2 and "--token" in outcome.err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = rskg("serve", "--port", taken.getsockname()[1])
    assert outcome.status == 2 and "Can't listen" in outcome.err


def test_a_misspelt_field_is_refused(client, upload):
    assert_problem(client.post("/v1/classify", files=[upload], data={"label": "beach,forest"}), 422, "'label'")
