"""A map of a URL resumes only if the file on the server is surely the same."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import rasterio

from rskg.classifiers import StudentClassifier
from rskg.mapping import Layout, make_map, tile_map

BEACH, FOREST = (230, 200, 120), (20, 110, 30)
NOW = "Sat, 01 Feb 2020 12:00:00 GMT"
HEADERS = {
    "etag": lambda content: {"ETag": f'"{hashlib.sha256(content).hexdigest()}"'},
    "time": lambda content: {"Last-Modified": f"Wed, 01 Jan 2020 12:00:0{int(content[-1] > 75)} GMT"},
    "this second": lambda _: {"Last-Modified": NOW},
    "nothing": lambda _: {},
}


class Ranges(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer(200, self.server.content, {})

    def do_GET(self):
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        part = self.server.content[first : last + 1]
        self.answer(206, part, {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(self.server.content)}"})
        self.wfile.write(part)

    def answer(self, status, body, headers):
        self.send_response_only(status)
        headers |= {"Date": NOW, "Content-Length": len(body)} | HEADERS[self.server.says](self.server.content)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


@pytest.fixture
def site(write_raster, empty_cache):
    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:

        def publish(bottom, says):
            """Only the last row of tiles differs, so the file's size and its start stay the same."""
            colours = np.array([BEACH] * 448 + [bottom] * 64).T[:, :, None]
            pixels = np.random.default_rng(0).normal(colours, 12, (3, 512, 256)).clip(1, 255).astype(np.uint8)
            server.content, server.says = write_raster("in.tif", pixels).read_bytes(), says
            return f"http://127.0.0.1:{server.server_port}/in.tif"

        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield publish
        server.shutdown()


@pytest.fixture
def forests(tiny_student):
    task = StudentClassifier(tiny_student).prepare()

    def count(raster):
        return next(c.count for c in make_map(raster, [], task, layout=Layout(64)).classes if c.label == "forest")

    return count


@pytest.fixture
def interrupt(forests, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    def interrupt(raster):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(tile_map, "write_tile_map", stop)
            forests(raster)

    return interrupt


@pytest.mark.parametrize("says", HEADERS)
def test_a_changed_url_is_mapped_anew(site, interrupt, forests, says):
    interrupt(site(BEACH, says))
    assert forests(site(FOREST, says)) == 4


@pytest.mark.parametrize(("says", "resumes"), [("etag", True), ("time", True), ("nothing", False)])
def test_an_unchanged_url_resumes_if_the_server_vouches_for_it(site, interrupt, forests, caplog, says, resumes):
    interrupt(url := site(BEACH, says))
    with caplog.at_level("INFO", "rskg"):
        forests(url)
    assert ("Resuming" in caplog.text) == resumes


def test_what_the_program_downloaded_earlier_is_not_believed(site, forests):
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"), rasterio.open(site(BEACH, "etag")) as file:
        file.read()
    assert forests(site(FOREST, "etag")) == 4


def test_a_changed_url_inside_a_vrt_is_mapped_anew(site, interrupt, forests, tmp_path, monkeypatch):
    monkeypatch.setenv("GDAL_DISABLE_READDIR_ON_OPEN", "EMPTY_DIR")
    source = f"<SourceFilename>/vsicurl/{site(BEACH, 'etag')}</SourceFilename>"
    bands = "".join(
        f'<VRTRasterBand dataType="Byte"><SimpleSource>{source}<SourceBand>{n}</SourceBand>'
        "</SimpleSource></VRTRasterBand>"
        for n in (1, 2, 3)
    )
    (tmp_path / "in.vrt").write_text(f'<VRTDataset rasterXSize="256" rasterYSize="512">{bands}</VRTDataset>')
    interrupt(tmp_path / "in.vrt")
    site(FOREST, "etag")
    assert forests(tmp_path / "in.vrt") == 4
