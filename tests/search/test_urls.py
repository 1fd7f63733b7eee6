"""Indexing rasters on a server, whose URLs have queries."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from rskg.search import store, thumbnails
from rskg.search.urls import without_secrets, without_signature


class ByQuery(BaseHTTPRequestHandler):
    def do_GET(self):
        if (content := self.server.files.get(self.path.partition("?")[2])) is None:
            return self.send_error(403)
        first, last = map(int, self.headers.get("Range", f"0-{len(content)}").removeprefix("bytes=").split("-"))
        part = content[first : last + 1]
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
        self.send_header("Content-Length", len(part))
        self.end_headers()
        return self.wfile.write(part if self.command == "GET" else b"")

    def do_HEAD(self):
        self.do_GET()


@pytest.fixture
def publish(write_raster):
    """Serve a grey raster for each query, and no others."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ByQuery) as server:

        def serve(greys):
            pixels = {query: np.full((3, 64, 64), grey, np.uint8) for query, grey in greys.items()}
            server.files = {query: write_raster("a.tif", own).read_bytes() for query, own in pixels.items()}
            return [f"http://127.0.0.1:{server.server_port}/a.tif?{query}" for query in greys]

        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield serve
        server.shutdown()


def sources(index):
    return index.snapshot().table.read(["id", "image", "source"]).sort_by("id").to_pydict()


@pytest.mark.parametrize("together", [True, False])
def test_a_query_may_choose_the_image(publish, build, open_index, together):
    urls = publish({"id=1&sig=S": 60, "id=2&sig=S": 120})
    for run in [urls] if together else urls:
        build(run)
    assert sorted(sources(open_index())["image"]) == [url.removesuffix("&sig=S") for url in urls]
    assert build(urls).unchanged == 2


@pytest.mark.parametrize("field", ["sig", "token"])
@pytest.mark.parametrize("most_scanned", [10, 1_000], ids=["by its vector index", "scanned"])
def test_a_new_signature_replaces_the_old(publish, build, open_index, no_encoding, monkeypatch, field, most_scanned):
    monkeypatch.setattr(store, "MOST_SCANNED", most_scanned)
    build(publish({f"{field}=OLD": 60}), tiles=16)
    index = open_index()
    before = sources(index)
    no_encoding()
    result = build(publish({f"{field}=NEW": 60}))
    assert (result.unchanged, result.vectors) == (1, 49)
    assert sources(index) == before | {"source": [text.replace("=OLD", "=NEW") for text in before["source"]]}
    assert thumbnails(index, index.search("forest", top=1).hits)[0].getpixel((5, 5)) == (60, 60, 60)


def test_a_signature_that_fails_replaces_nothing(publish, build, open_index):
    (url,) = publish({"sig=GOOD": 60})
    build(url)
    assert len(build(url.replace("GOOD", "BAD")).errors) == 1
    assert "sig=GOOD" in sources(open_index())["source"][0]


def test_a_changed_file_under_a_new_signature_is_replaced(publish, build):
    build(publish({"sig=OLD": 60}))
    result = build(publish({"sig=NEW": 120}))
    assert (result.added, result.vectors) == (1, 1)


def test_an_earlier_url_that_comes_back_gets_its_own_id(publish, build, open_index):
    urls = publish({"token=A": 60, "token=B": 60})
    for run in (*urls, urls):
        build(run)
    assert len(set(sources(open_index())["id"])) == 2


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ("?st=1&se=2&sp=rl&sv=3&sr=c&skoid=4&sig=x%3D", ""),
        ("?versionId=7&X-Amz-Date=1&X-Amz-Signature=2", "?versionId=7"),
        ("?Expires=1&Signature=2&Key-Pair-Id=3", ""),
        ("?sr=4326&key=a.tif", "?sr=4326&key=a.tif"),
    ],
)
def test_only_a_signature_is_no_part_of_an_images_identity(query, kept):
    assert without_signature(f"s3://bucket/a.tif{query}") == f"s3://bucket/a.tif{kept}"


def test_a_name_has_no_key_in_it():
    assert without_secrets("s3://bucket/a.tif?api_key=1&id=2&access_token=3") == "s3://bucket/a.tif?id=2"
