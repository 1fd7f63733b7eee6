import base64
import json
import socket

import numpy as np
import pytest
from fastapi.testclient import TestClient

from rskg.api import ServiceSettings, create_app
from rskg.api.live import LiveModels
from rskg.classifiers import Tagger, ZeroShotClassifier
from rskg.core import limits

CATEGORY = {"name": "moon base", "facts": [["moon base", "have", "gravel"]]}


@pytest.fixture
def live(tiny_dans, tiny_tagger, tiny_student, graph_file):
    return LiveModels(graph_file, models=[tiny_dans["siglip"], tiny_tagger, tiny_student])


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
    assert ["ship", "dock_at", "harbor"] in client.get("/v1/entities/Harbour").json()["facts"]
    vector = client.get("/v1/entities/Tennis Court/embedding").json()["vector"]
    assert vector == live.current().zero_shot.space.vector("tennis_court").tolist()
    assert_problem(client.get("/v1/entities/harbr/embedding"), 404, "Did you mean 'harbor'")


def test_edits_to_the_graph_file_are_served_at_once(client, append):
    append(":moon_base a rskg:SceneCategory ; rel:have :gravel .")
    assert client.get("/v1/entities/moon base/embedding").json()["vector"]
    append(":broken")
    for response in (
        client.get("/health"),
        client.get("/sparql?query=ASK{}"),
        client.post("/v1/categories", json=CATEGORY),
    ):
        assert_problem(response, 503, "not valid Turtle")


def test_other_sites_are_refused(client):
    assert_problem(client.get("/v1/entities", headers={"host": "site.example"}), 403, "localhost")
    assert_problem(client.get("/v1/entities", headers={"origin": "https://site.example"}), 403, "another site")
    assert_problem(client.get("/sparql?query=ASK{}", headers={"sec-fetch-site": "cross-site"}), 403, "another site")
    assert client.get("/v1/entities", headers={"origin": "http://127.0.0.1:8000"}).status_code == 200


def test_a_token_guards_every_route_but_health(live):
    client = TestClient(create_app(live, ServiceSettings(token="secret")))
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


def test_any_saved_model_is_served(client, upload, tiny_tagger, scenes):
    assert [m["id"] for m in client.get("/v1/models").json()["data"]][:4] == ["siglip", "student", "bundled", "tagger"]
    (result,) = client.post("/v1/classify", files=[upload], data={"model": "student", "top": 1}).json()["results"]
    assert (result["method"], [p["label"] for p in result["predictions"]]) == ("student", ["forest"])
    (result,) = client.post("/v1/tag", files=[upload], data={"heat_maps": True}).json()["results"]
    (expected,) = Tagger(model=tiny_tagger).tag(scenes / "forest/forest0.png", heat_maps=True)
    assert result["tags"] == [vars(tag) for tag in expected.tags]
    assert_problem(client.post("/v1/tag", files=[upload], data={"model": str(tiny_tagger)}), 422, "No tagger")


def test_examples_and_explanations(client, upload, scenes):
    examples = [
        ("example", (scenes / f"{name}/{name}{n}.png").read_bytes()) for name in ("forest", "beach") for n in (1, 2)
    ]
    for order, wanted in (("quarry,quarry,glacier,glacier", "quarry"), ("glacier,glacier,quarry,quarry", "glacier")):
        form = {"labels": "quarry,glacier", "example_labels": order, "explain": True, "method": "text"}
        (result,) = client.post("/v1/classify", files=[upload, *examples], data=form).json()["results"]
        assert result["predictions"][0]["label"] == wanted and result["explanations"][wanted] == result["explanation"]
    assert_problem(client.post("/v1/classify", files=[upload, *examples], data={"labels": "a,b"}), 422, "one for each")


def test_uploaded_rasters_take_bands(client, write_raster):
    files = {"image": ("a.tif", write_raster("a.tif", np.arange(600, dtype="uint16").reshape(6, 10, 10)).read_bytes())}
    assert_problem(client.post("/v1/classify", files=files), 422, "6 bands")
    (result,) = client.post("/v1/classify", files=files, data={"bands": "3,2,1", "labels": "a,b"}).json()["results"]
    assert result["rendering"].startswith("bands 3,2,1")


def test_graph_routes(client, graph):
    relations = client.get("/v1/relations").json()["relations"]
    assert [relation["iri"] for relation in relations if not relation["is_measurement"]] == list(graph.relations)
    assert client.get("/v1/entities", params={"q": "Tennis c"}).json()["entities"][0]["name"] == "tennis_court"
    assert client.get("/v1/path?from=ship&to=harbour").json()["facts"] == [["ship", "dock_at", "harbor"]]
    assert [e["kind"] for e in client.get("/v1/entities/harbor/similar?top=2&kind=scene").json()["similar"]] == [
        "scene"
    ] * 2
    assert all("harbor" in s.values() for s in client.get("/v1/entities/harbor/suggestions").json()["suggestions"])


def test_a_category_is_added_replaced_and_deleted(client, upload, graph_file):
    before = graph_file.read_text()
    assert (
        client.post("/v1/categories", json=CATEGORY | {"synonyms": ["lunar camp"], "definition": "domes"}).status_code
        == 201
    )
    assert "lunar camp" in graph_file.read_text()
    (result,) = client.post("/v1/classify", files=[upload], data={"labels": "beach,Moon Base"}).json()["results"]
    assert "not in the graph" not in str(result["notes"])
    assert_problem(client.post("/v1/categories", json=CATEGORY), 409, "already has")
    assert_problem(
        client.put("/v1/categories/moon base", json={"facts": [["moon base", "orbits", "sea"]]}), 422, "orbits"
    )
    assert client.get("/v1/categories/moon base").json()["definition"] == "domes"
    assert client.put("/v1/categories/moon base", json={"facts": [["moon base", "near", "desert"]]}).status_code == 200
    wanted = {"name": "moon base", "synonyms": [], "definition": None, "facts": [["moon_base", "near", "desert"]]}
    assert client.get("/v1/categories/moon_base").json() == wanted
    assert client.delete("/v1/categories/moon base").status_code == 204
    for name in ("harbor", "tennis court", "bare_land"):
        assert client.put(f"/v1/categories/{name}", json=client.get(f"/v1/categories/{name}").json()).status_code == 200
    assert graph_file.read_text() == before
    assert_problem(client.delete("/v1/categories/harbour"), 404, "only a synonym")
    assert_problem(client.delete("/v1/categories/gravel"), 409, "not a scene")


def test_a_write_to_a_bundled_graph_says_how_to_make_one(tiny_dans):
    client = TestClient(create_app(LiveModels("default", models=[tiny_dans["siglip"]])), base_url="http://localhost")
    assert_problem(client.post("/v1/categories", json=CATEGORY), 409, "rskg kg init")


def test_nothing_that_a_client_names_is_opened(client, scenes, graph_file):
    path = scenes / "beach/beach0.png"
    for address in (str(path), path.as_uri(), "http://127.0.0.1:1/a.png"):
        assert client.post("/v1/embeddings", json={"model": "image", "input": address}).status_code == 422
        assert client.post("/v1/classify", data={"image": address}).status_code == 422
    assert client.post(
        "/v1/embeddings", json={"model": "image", "input": base64.b64encode(path.read_bytes()).decode()}
    ).is_success
    for query in (f"SELECT * FROM <{graph_file.as_uri()}> {{?s ?p ?o}}", "ASK { SERVICE <http://127.0.0.1:1/> {} }"):
        assert_problem(client.get("/sparql", params={"query": query}), 400, "refused")
    assert client.get("/sparql", params={"query": f"LOAD <{graph_file.as_uri()}>"}).status_code == 400
    assert_problem(client.post("/sparql", data={"update": "CLEAR ALL"}), 400, "only answers")
    assert client.post("/v1/categories", json=CATEGORY | {"@context": graph_file.as_uri()}).status_code == 422


def test_a_slow_query_is_stopped_and_a_large_result_refused(live):
    with TestClient(app := create_app(live, ServiceSettings(query_seconds=3)), base_url="http://localhost") as client:
        endless = "SELECT (COUNT(*) AS ?n) { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i }"
        assert_problem(client.get("/sparql", params={"query": endless}), 504, "stopped after 3 s")
        assert [process.poll() is None for process in app.state.queries._started] == [False]
        assert_problem(
            client.get("/sparql", params={"query": "SELECT ?a { ?a ?b ?c . ?d ?e ?f }"}), 400, "100,000 rows"
        )


def test_metrics_count_by_route_and_never_by_a_clients_text(client):
    for path in ("/v1/entities/harbor", "/v1/entities/secret", "/secret"):
        client.get(path)
    text = client.get("/metrics").text
    assert 'route="/v1/entities/{name:path}",status="404"} 1.0' in text and "secret" not in text


def test_replacing_a_category_leaves_other_categories_facts(client):
    for category in ({"name": "moon base"}, {"name": "moon port", "facts": [["moon port", "near", "moon base"]]}):
        client.post("/v1/categories", json=category).raise_for_status()
    client.put("/v1/categories/moon base", json={"definition": "domes"}).raise_for_status()
    assert client.get("/v1/categories/moon port").json()["facts"] == [["moon_port", "near", "moon_base"]]
    assert_problem(
        client.post("/v1/categories", json={"name": "z", "facts": [["harbor", "have", "z9"]]}), 422, "No fact"
    )


def test_work_past_a_limit_is_refused(client, upload, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_PIXELS", 3000)
    assert_problem(client.post("/v1/tag", files=[upload, upload]), 422, "pixels")
    assert_problem(client.post("/v1/embeddings", json={"input": [0] * 200_000}), 413, "commas")


def test_natural_slips_are_understood_or_named(client, upload):
    (result,) = client.post("/v1/classify", files=[upload], data={"labels": '["beach", "forest"]'}).json()["results"]
    assert {prediction["label"] for prediction in result["predictions"]} == {"beach", "forest"}
    assert_problem(client.post("/v1/classify?labels=beach", files=[upload]), 422, "field of the form")
    assert_problem(client.post("/v1/classify", data={"image": "scene.jpg"}), 422, "image=@")
    assert_problem(client.post("/v1/categories", json=[CATEGORY]), 422, "one JSON object")
    client.post("/v1/categories", json=CATEGORY)
    assert "moon base" in client.get("/v1/categories").json()["categories"]


def test_a_student_follows_the_graphs_synonyms(client, upload):
    form = {"labels": "strandzone,forest", "model": "student"}
    assert_problem(client.post("/v1/classify", files=[upload], data=form), 422, "model=bundled")
    client.put("/v1/categories/beach", json={"synonyms": ["strandzone"]})
    assert client.post("/v1/classify", files=[upload], data=form).status_code == 200


DESCRIBED = {
    "name": "moon base",
    "synonyms": ["camp, lunar"],
    "definition": "domes",
    "facts": [["cranes", "in", "moon_base"], ["moon_base", "have", "gravel"]],
}


@pytest.mark.parametrize(
    ("changes", "effect"),
    [
        ({}, {}),
        ({"definition": "grey domes"}, {"definition": "grey domes"}),
        ({"definition": None}, {"definition": None}),
        ({"name": "Moon-Base", "synonyms": ["outpost"]}, {"synonyms": ["outpost"]}),
        ({"synonyms": None}, {"synonyms": []}),
        ({"facts": [["camp, lunar", "near", "desert"]]}, {"facts": [["moon_base", "near", "desert"]]}),
        ({"facts": None}, {"facts": []}),
    ],
)
def test_a_patch_changes_only_the_fields_that_it_has(client, changes, effect):
    client.post("/v1/categories", json=DESCRIBED).raise_for_status()
    assert client.patch("/v1/categories/moon base", json=changes).status_code == 200
    assert client.get("/v1/categories/moon base").json() == DESCRIBED | effect


MEASURED = {
    "name": "moon base",
    "synonyms": [],
    "definition": "domes",
    "facts": [["moon_base", "have", "gravel"], ["moon_base", "ndvi", "-0.1 to 0.1"], ["moon_base", "size", "200"]],
    "looks": ["lights at night", "long shadows"],
    "broader": "airport",
    "code": "12",
    "map_color": "#1f78b4",
}


@pytest.mark.parametrize(
    ("method", "body", "effect"),
    [
        ("PUT", MEASURED, {}),
        ("PUT", {"definition": "domes", "facts": MEASURED["facts"]}, {}),
        ("PUT", MEASURED | {"code": None, "looks": []}, {"code": None, "looks": None}),
        ("PATCH", {"definition": "grey domes"}, {"definition": "grey domes"}),
        ("PATCH", {"looks": ["Long shadows", "dust"]}, {"looks": ["Long shadows", "dust"]}),
        ("PATCH", {"broader": "Harbor", "code": 7}, {"broader": "harbor", "code": "7"}),
        ("PATCH", {"map_color": "255,0,0"}, {"map_color": "#ff0000"}),
        ("PATCH", {"facts": [["moon base", "size", "2 km"]]}, {"facts": [["moon_base", "size", "2000"]]}),
        *(("PATCH", {field: None}, {field: None}) for field in ("looks", "broader", "code", "map_color")),
    ],
)
def test_looks_codes_colours_and_measurements_are_saved_and_shown(client, method, body, effect):
    client.post("/v1/categories", json=MEASURED).raise_for_status()
    client.request(method, "/v1/categories/moon base", json=body).raise_for_status()
    expected = {field: value for field, value in (MEASURED | effect).items() if value is not None}
    assert client.get("/v1/categories/moon base").json() == expected


@pytest.mark.parametrize(
    ("name", "changes", "status", "words"),
    [
        ("harbr", {}, 404, "Did you mean"),
        ("harbour", {}, 404, "only a synonym"),
        ("gravel", {}, 409, "not a scene"),
        ("harbor", {"name": "haven"}, 422, "rename"),
        ("harbor", {"facts": [["harbor", "ndvi", "green"]]}, 422, "no value for ndvi"),
        ("harbor", {"map_color": "#12"}, 422, "not a colour"),
        ("harbor", {"defintion": "quays"}, 422, "defintion"),
        ("harbor", {"definition": "quays", "facts": [["harbor", "orbits", "sea"]]}, 422, "orbits"),
    ],
)
def test_a_bad_patch_changes_nothing(client, graph_file, name, changes, status, words):
    before = graph_file.read_text()
    assert_problem(client.patch(f"/v1/categories/{name}", json=changes), status, words)
    assert graph_file.read_text() == before


def test_sparql_csv_is_the_w3cs(client):
    response = client.get("/sparql", params={"query": 'SELECT ("+44 20" AS ?n) {}'}, headers={"accept": "text/csv"})
    assert response.content == b"n\r\n+44 20\r\n"


def test_a_problem_has_its_text_where_openais_clients_look(client):
    problem = client.get("/v1/entities/harbr").json()
    assert problem["error"] == {"message": problem["detail"]}
