"""Classifying, mapping and exporting from an index, and searching it over HTTP."""

import base64
import io
import json
import shutil
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio
from fastapi.testclient import TestClient
from PIL import Image

from rskg.api import LiveModels, ServiceSettings, create_app
from rskg.core import InputError
from rskg.mapping import Layout, make_map
from rskg.search import build_index, map_index

STORED = Path(__file__).parents[1] / "stored/format-1"
LABELS = ["--labels", "beach,forest,harbor", "--method", "text"]


def test_an_index_is_classified_as_its_images_are(chips, images, rskg, encoder, no_encoding):
    direct = rskg("classify", images, *LABELS, "--encoder", encoder.record.name, "--json").lines
    no_encoding()
    shutil.rmtree(images)
    stored = rskg("classify", chips.folder, *LABELS, "--json").lines
    scores = [
        {(r["image"], p["label"]): p["score"] for r in rows for p in r["predictions"]} for rows in (stored, direct)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)


def test_a_window_is_named_by_its_place(places, ponds, rskg):
    assert rskg("classify", places.folder, *LABELS, "--json").lines[1]["image"] == f"{ponds}[16,0,32,32]"


def test_a_student_is_refused(chips, rskg):
    assert "A student reads pixels" in rskg("classify", chips.folder, "--model", STORED / "student").err


@pytest.mark.parametrize("area", [None, (15.001, 36.142, 15.004, 36.144)])
@pytest.mark.parametrize("mosaic", [False, True])
def test_a_map_from_an_index_is_that_of_its_rasters(ponds, write_raster, build, open_index, no_encoding, area, mosaic):
    shifted = rasterio.Affine(2, 0, 500_256, 0, -2, 4_000_000)
    with rasterio.open(ponds) as file:
        pixels = file.read()
    # The second raster repeats the first one's right half, and goes on.
    more = write_raster("more.tif", np.roll(pixels, 128, axis=2), transform=shifted)
    rasters, folder = [ponds, more] if mosaic else [ponds], ponds.parent
    options = {"labels": ["beach", "forest", "harbor"], "model": STORED / "dan", "graph": STORED / "graph.ttl"}
    build(rasters, tiles="32,64", overlap=0)
    options["encoder"] = open_index().encoder
    make_map(rasters, folder / "direct.gpkg", layout=Layout(32, area=area), exact=True, **options)
    no_encoding()
    map_index(open_index(), folder / "stored.gpkg", layout=Layout("64m", area=area), **options)
    direct, stored = (geopandas.read_file(folder / f"{name}.gpkg") for name in ("direct", "stored"))
    assert stored.geometry.equals(direct.geometry)
    assert stored["label"].tolist() == direct["label"].tolist()
    assert stored["score"].tolist() == pytest.approx(direct["score"].tolist(), abs=0.02)


def test_the_map_command_takes_an_index(places, rskg, tmp_path, no_encoding):
    no_encoding()
    outcome = rskg("map", places.folder, *LABELS, "--out", tmp_path / "map.tif", "--json")
    assert (outcome.json["unit"], outcome.json["tiles"]) == ("tiles", 7 * 5)
    assert sum(one["square_metres"] for one in outcome.json["classes"]) == pytest.approx(512 * 384, rel=1e-3)


@pytest.mark.parametrize(("name", "side"), [("chip.png", 40), ("chip.tif", 40), ("large.png", 1_000)])
def test_a_map_leaves_out_images_that_have_no_place(places, build, rskg, tmp_path, name, side):
    Image.new("RGB", (side, 40), "tan").save(tmp_path / name)
    assert build(tmp_path / name).added == 1
    outcome = rskg("map", places.folder, *LABELS, "--out", tmp_path / "map.tif", "--json")
    assert outcome.json["tiles"] == 7 * 5


def test_a_large_picture_is_mapped_without_the_chips(images, build, open_index, rskg, tmp_path):
    build(images, tiles=100, overlap=0)
    with pytest.raises(InputError, match="no rasters to map"):
        map_index(open_index(), tmp_path / "map.tif", "beach,forest")
    Image.new("RGB", (1_000, 100), "tan").save(tmp_path / "large.png")
    build(tmp_path / "large.png")
    assert rskg("map", tmp_path / "index", *LABELS, "--out", tmp_path / "map.tif", "--json").json["tiles"] == 10


def test_a_map_reads_a_picture_without_the_remembered_bands(ponds, write_raster, build, rskg, tmp_path):
    build(write_raster("deep.tif", np.full((4, 64, 64), 900, np.uint16)), bands="4,3,2", tiles=32, overlap=0)
    build(ponds)
    assert rskg("map", tmp_path / "index", *LABELS, "--out", tmp_path / "map.tif", "--json").json["tiles"] == 8 * 6


def test_a_map_names_the_sizes_that_the_index_has(places, tmp_path):
    with pytest.raises(InputError, match="32, 64 pixels"):
        map_index(places, tmp_path / "map.tif", "beach,forest", layout=Layout(100))


@pytest.mark.parametrize(("change", "message"), [(Path.touch, "has changed"), (Path.unlink, "was moved or deleted")])
def test_a_map_needs_its_raster_as_it_was(places, ponds, tmp_path, change, message):
    change(ponds)
    with pytest.raises(InputError, match=message):
        map_index(places, tmp_path / "map.tif", "beach,forest")


def test_the_export_has_every_vector_and_footprint(places, images, build, rskg, tmp_path, encoder, pooled):
    build(images, tiles="auto")
    assert rskg("export", places.folder, "--out", tmp_path / "all.parquet").status == 0
    rows = geopandas.read_parquet(tmp_path / "all.parquet")
    pond = rows.query("left == 32 and top == 32 and width == 32").to_crs(32633).iloc[0]
    assert (len(rows), rows.geometry.isna().sum()) == (200 + 24, 24)
    assert pond.geometry.bounds == pytest.approx((500_064, 3_999_872, 500_128, 3_999_936), abs=0.01)
    assert pond.embedding == pytest.approx(pooled(encoder, [Image.new("RGB", (32, 32), (20, 40, 160))])[0], abs=2e-3)


def serving(encoder, *folders):
    live = LiveModels(STORED / "graph.ttl", models=[STORED / "dan"], encoder=encoder.record.name, device="cpu")
    return TestClient(create_app(live, ServiceSettings(indexes=list(folders))), "http://127.0.0.1")


@pytest.fixture(scope="module")
def client(scenes, encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    build_index(scenes, folder / "all", encoder=encoder)
    build_index(scenes / "beach", folder / "beaches", encoder=encoder)
    with serving(encoder, folder / "all", folder / "beaches") as client:
        yield client


def test_the_service_keeps_its_folders_to_itself(chips, images, encoder, tmp_path):
    manifest = chips.folder / "rskg-index.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"vectors": None}))
    shutil.rmtree(images)
    with serving(encoder, chips.folder) as client:
        answer = client.post("/v1/search", data={"text": "beach"})
        manifest.write_text("{")
        refusal = client.post("/v1/search", data={"text": "beach"})
    assert "is unfinished" in answer.text
    assert ".png was moved or deleted" in answer.text
    assert "The index 'index' can't be read" in refusal.json()["detail"]
    assert tmp_path.name not in answer.text + refusal.text


def test_the_service_finds_an_upload_and_shows_it(client, scenes):
    files = {"like": (scenes / "harbor/harbor2.png").read_bytes()}
    hit = client.post("/v1/search", files=files, data={"top": 2}).json()["hits"][0]
    picture = Image.open(io.BytesIO(base64.b64decode(hit["thumbnail"].removeprefix("data:image/jpeg;base64,"))))
    assert hit["image"] == "harbor2.png"
    assert np.asarray(picture).mean(axis=(0, 1)) == pytest.approx((20, 40, 160), abs=5)


def test_the_service_takes_a_hit_and_another_index(client):
    first = client.post("/v1/search", data={"text": "beach", "index": "beaches"}).json()["hits"]
    form = {"like": first[4]["id"], "index": "beaches", "thumbnails": False}
    best = client.post("/v1/search", data=form).json()["hits"][0]
    assert client.get("/v1/indexes").json() == {"indexes": ["all", "beaches"]}
    assert (len(first), best["image"], best["thumbnail"]) == (6, first[4]["image"], None)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"data": {"top": 3}}, "The query is empty"),
        ({"json": {"text": "beach"}}, "fields of a form"),
        ({"data": {"text": "beach", "index": "other"}}, "There are: all, beaches"),
        ({"data": {"like": str(STORED / "image.png")}}, "'like' is an image file"),
        ({"data": {"text": "beach", "area": str(STORED / "graph.ttl")}}, "'area' is west"),
        ({"files": {"like": b"no image"}}, "not an image"),
    ],
)
def test_a_bad_request_names_its_fault(client, request_, message):
    answer = client.post("/v1/search", **request_)
    assert answer.status_code == 422
    assert message in answer.json()["detail"]
