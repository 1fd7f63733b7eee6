"""A real server, and other people's clients."""

import asyncio
import base64
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import AsyncMock

import httpx2
import numpy as np
import openai
import pytest
import rdflib
import SPARQLWrapper as sparql

from rskg.api import create_app
from rskg.api.live import LiveModels
from rskg.core.batching import Batcher
from rskg.encoders.interface import Features
from rskg.kg import edit_graph, init_graph, load_graph

SHIPS = "SELECT ?place ?label { :ship rel:dock_at ?place . ?place rdfs:label ?label FILTER(?place = :harbor) }"


def ask(address, query, form, method=sparql.GET, directly=False):
    client = sparql.SPARQLWrapper(f"{address}/sparql", returnFormat=form)
    client.setQuery(query)
    client.setMethod(method)
    client.setRequestMethod(sparql.POSTDIRECTLY if directly else sparql.URLENCODED)
    return client.queryAndConvert()


@pytest.mark.parametrize("how", [{}, {"method": sparql.POST}, {"method": sparql.POST, "directly": True}])
def test_sparqlwrapper_in_every_format(server, how):
    address, _ = server
    assert ask(address, SHIPS, sparql.JSON, **how)["results"]["bindings"][0]["label"]["value"] == "harbor"
    assert (
        ask(address, SHIPS, sparql.XML, **how).getElementsByTagName("uri")[0].firstChild.data
        == "urn:rskg:entity:harbor"
    )
    assert ask(address, SHIPS, sparql.CSV, **how).splitlines()[1] == b"urn:rskg:entity:harbor,harbor"
    assert ask(address, SHIPS, sparql.TSV, **how).startswith(b"?place\t?label\n<urn:rskg:entity:harbor>\t")
    assert ask(address, "ASK { :ship ?p ?o }", sparql.JSON, **how)["boolean"] is True
    turtle = rdflib.Graph().parse(data=ask(address, "DESCRIBE :ship", sparql.TURTLE, **how))
    assert set(turtle) == set(ask(address, "DESCRIBE :ship", sparql.RDFXML, **how)) != set()
    with pytest.raises(sparql.SPARQLExceptions.QueryBadFormed):
        ask(address, "SELECT {", sparql.JSON, **how)


def test_the_openai_client(server, scenes):
    address, _ = server
    client = openai.OpenAI(base_url=f"{address}/v1", api_key="none")
    answer = client.embeddings.create(model="graph", input=["harbor", "Tennis Court"])
    assert answer.data[1].embedding == httpx2.get(f"{address}/v1/entities/tennis_court/embedding").json()["vector"]
    image = "data:image/png;base64," + base64.b64encode((scenes / "beach/beach0.png").read_bytes()).decode()
    for model, value in (("text", "a beach"), ("image", image)):
        (found,) = client.embeddings.create(model=model, input=value, encoding_format="float").data
        assert len(found.embedding) == 32 and np.linalg.norm(found.embedding) == pytest.approx(1)
    assert "text" in [model.id for model in client.models.list()]
    with pytest.raises(openai.NotFoundError, match="Did you mean 'harbor'") as caught:
        client.embeddings.create(model="graph", input="harbr")
    assert caught.value.body["message"].startswith("The graph has no entity")


def test_schemathesis_finds_no_server_error(start_server, tmp_path):
    init_graph(tmp_path / "graph.ttl")
    with start_server(tmp_path / "graph.ttl") as (_, address):
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{address}/openapi.json", "--seed=0"]
        command += ["--checks=not_a_server_error,response_schema_conformance", "--max-examples=12"]
        command += ["--request-timeout=120"]  # a first request may convert an encoder
        done = subprocess.run(
            [*command, "--phases=examples,coverage,fuzzing"], cwd=tmp_path, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout[-5000:]


def test_concurrent_edits_are_all_kept_through_a_kill(start_server, graph_file):
    def add(number):
        if number % 3:
            category = {"name": f"site {number}", "facts": [[f"site {number}", "have", "gravel"]]}
            httpx2.post(f"{address}/v1/categories", json=category, timeout=60).raise_for_status()
        else:
            with edit_graph(graph_file) as editor:
                editor.define(f"site {number}")
        assert httpx2.get(f"{address}/sparql", params={"query": f"ASK {{ :site_{number} ?p ?o }}"}, timeout=60).json()[
            "boolean"
        ]

    with start_server(graph_file) as (process, address), ThreadPoolExecutor(9) as pool:
        list(pool.map(add, range(9)))
        process.kill()
    assert all(load_graph(graph_file).entity_names.find(f"site {number}") for number in range(9))


def test_overload_is_refused_and_a_stop_finishes_what_is_under_way(start_server, graph_file, scenes):
    files = {"image": (scenes / "beach/beach0.png").read_bytes()}
    with start_server(graph_file, "--queue", 1) as (process, address):
        request = httpx2.Request("POST", f"{address}/v1/tag", files=files)
        head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        with socket.create_connection(("127.0.0.1", request.url.port)) as slow:
            slow.sendall(f"POST /v1/tag HTTP/1.1\r\n{head}\r\n".encode())
            while 'lane="images"} 1.0' not in httpx2.get(f"{address}/metrics").text:
                time.sleep(0.05)
            refused = httpx2.post(f"{address}/v1/classify", files=files)
            assert refused.status_code == 503 and refused.headers["retry-after"]
            assert httpx2.get(f"{address}/health").is_success and httpx2.get(f"{address}/v1/entities/harbor").is_success
            process.terminate()
            time.sleep(0.5)
            slow.sendall(request.read())
            assert slow.recv(100).startswith(b"HTTP/1.1 200")
        process.wait(30)


def test_waiting_callers_share_a_batch_and_take_turns():
    batches, go = [], threading.Event()

    def work(items):
        batches.append(items)
        go.wait()
        return [1 / item for item in items]

    batcher = Batcher(work, 3)
    with ThreadPoolExecutor(3) as pool:
        futures = []
        for number, items in enumerate(([1], [2, 4, 8, 16], [5])):
            futures.append(pool.submit(batcher, items))
            while len(batches) + len(batcher._callers) <= number:
                time.sleep(0.01)
        go.set()
    assert [future.result() for future in futures] == [[1], [0.5, 0.25, 0.125, 0.0625], [0.2]]
    assert batches == [[1], [2, 5, 4], [8, 16]]
    with pytest.raises(ZeroDivisionError):
        batcher([0])
    assert batcher([2]) == [0.5]


@pytest.mark.parametrize("route", ["embeddings", "classify"])
def test_work_stops_once_its_client_has_left(tiny_dans, monkeypatch, route):
    live = LiveModels("default", models=[tiny_dans["siglip"]])
    batches = []

    def encode_slowly(texts):
        batches.append(texts)
        time.sleep(0.3)
        return [Features(np.ones(32, np.float32))] * len(texts)

    monkeypatch.setattr(live.current().zero_shot.encoder, "compute_texts", encode_slowly)
    texts = [f"abandoned {route} {number}" for number in range(1_000)]
    bodies = {
        "embeddings": {"json": {"model": "text", "input": texts}},
        "classify": {"data": {"labels": ",".join(texts)}, "files": {"image": b"never read"}},
    }
    request = httpx2.Request("POST", f"http://localhost/v1/{route}", **bodies[route])
    asyncio.run(send_and_leave(create_app(live), request, lambda: bool(batches)))
    assert 0 < len(batches) < 10


async def send_and_leave(app, request, has_left):
    messages = [{"type": "http.request", "body": request.read()}]

    async def receive():
        while not messages and not has_left():
            await asyncio.sleep(0.05)
        return messages.pop() if messages else {"type": "http.disconnect"}

    headers = [(name.lower(), value) for name, value in request.headers.raw]
    scope = {"type": "http", "method": "POST", "path": request.url.path, "query_string": b"", "headers": headers}
    await app(scope, receive, AsyncMock())
