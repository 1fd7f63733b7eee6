import csv
import json
import shutil
from pathlib import Path

import geopandas
import numpy as np
import pyproj
import pytest
import shapely
from hypothesis import given, strategies as st
from PIL import Image
from scipy.special import logsumexp

from rskg.core.arrays import unit
from rskg.search import Index, build_index, store, thumbnails, write_hits
from rskg.search.merging import Taken
from rskg.search.words import Words, read_words

BLUE = Image.new("RGB", (32, 32), (20, 40, 160))


def degrees(x, y):
    """Of a pixel of `ponds`."""
    return pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform(500_000 + 2 * x, 4e6 - 2 * y)


def classes(result):
    return [Path(hit.image).parent.name for hit in result.hits]


def test_an_example_finds_itself_and_then_its_kind(chips, images):
    result = chips.search(like=images / "harbor/harbor3.png", top=6)
    assert result.hits[0].image == str(images / "harbor/harbor3.png")
    assert classes(result) == ["harbor"] * 6


def test_several_examples_find_both_kinds(chips, images):
    result = chips.search(like=[images / "harbor/harbor0.png", images / "desert/desert0.png"], top=12)
    assert set(classes(result)) == {"harbor", "desert"}


def test_a_hit_is_an_example(chips, images):
    hit = chips.search(like=images / "beach/beach0.png").hits[3]
    assert chips.search(like=hit.id).hits[0].image == hit.image


def test_a_counter_example_pushes_its_kind_down(chips):
    before = chips.search("some words that describe a picture", top=24)
    after = chips.search("some words that describe a picture", unlike=before.hits[0], top=24)
    kind = classes(before)[0]
    assert classes(after).index(kind) > 0


def test_examples_lift_their_kind_over_the_words(chips):
    before = chips.search("some words that describe a picture", top=24)
    after = chips.search("some words that describe a picture", like=before.hits[8], unlike=before.hits[0], top=24)
    assert classes(after).index(classes(before)[8]) < classes(before).index(classes(before)[8])


def test_each_pond_is_one_hit(places):
    hits = places.search(like=BLUE, top=3).hits
    assert sorted(hit.window for hit in hits[:2]) == [(32, 32, 32, 32), (192, 128, 32, 32)]
    assert hits[2].score < 0.5


def test_a_place_is_an_example(places):
    hits = places.search(like=degrees(208, 144), top=2).hits
    assert {hit.window[:2] for hit in hits} == {(32, 32), (192, 128)}


def test_an_area_narrows_the_hits(places):
    (west, north), (east, south) = degrees(128, 96), degrees(256, 192)
    hits = places.search(like=BLUE, area=(west, south, east, north), top=50).hits
    assert (hits[0].longitude, hits[0].latitude) == pytest.approx(degrees(208, 144), abs=1e-6)
    assert all(hit.longitude >= west for hit in hits)


def test_a_polygon_narrows_them_more_than_its_box(places, tmp_path):
    triangle = shapely.Polygon([degrees(0, 0), degrees(256, 0), degrees(0, 192)])
    geopandas.GeoSeries([triangle], crs=4326).to_file(tmp_path / "area.gpkg")
    hits = places.search(like=BLUE, area=tmp_path / "area.gpkg", top=50).hits
    assert hits[0].window == (32, 32, 32, 32)
    assert all(triangle.buffer(1e-7).contains(shapely.Point(hit.longitude, hit.latitude)) for hit in hits)


def test_an_area_elsewhere_has_no_hits(places, tmp_path):
    result = places.search("forest", area="0,0,1,1")
    write_hits(places, result.hits, [tmp_path / f"none.{end}" for end in ("geojson", "gpkg", "png", "csv")])
    assert (result.hits, result.nothing_fits) == ([], True)


@pytest.mark.parametrize(("size", "side"), [("10", 32), ("300", 64)])
def test_a_categorys_size_picks_the_scale(places, rskg, graph_file, encoder, size, side):
    rskg("kg", "define", "zorp", "--graph", graph_file)
    assert rskg("kg", "add", "zorp", "size", size, "--graph", graph_file).status == 0
    hits = Index(places.folder, graph=graph_file, encoder=encoder).search("zorp", top=50).hits
    assert {hit.window[2] for hit in hits} == {side}


def test_a_category_has_its_looks_and_narrower_kinds(encoder, graph):
    lake, water = (read_words(encoder, graph, name) for name in ("lake", "water area"))
    assert len(lake.members) > len(graph.entity_names.find("lake").looks) > 0
    assert (water.members @ lake.members.T).max(axis=0)[0] == pytest.approx(1, abs=1e-4)


@given(st.integers(0, 2**32 - 1))
def test_the_words_score_and_its_slope_follow_their_formula(seed):
    members, others, x = (unit(np.random.default_rng([seed, n]).normal(size=(n, 16))) for n in (3, 5, 1))
    words = Words(members, np.log(np.float32([0.5, 0.3, 0.2])), others, 0.5)

    def formula(vector):
        return logsumexp(100 * members @ vector, b=[0.5, 0.3, 0.2]) - 0.5 * logsumexp(100 * others @ vector)

    slope = [(formula(x[0] + step) - formula(x[0] - step)) / 2e-6 for step in 1e-6 * np.eye(16)]
    assert words.scores(x)[0] == pytest.approx(formula(x[0]), abs=1e-3)
    assert words.slope(x) == pytest.approx(slope, abs=0.02)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40), st.sampled_from([8, 16])), max_size=30))
def test_a_window_is_kept_unless_it_overlaps_a_kept_one(squares):
    taken, kept = Taken(30), []
    for x, y, side in squares:
        box = shapely.box(x, y, x + side, y + side)
        is_free = all(box.intersection(other).area <= 0.2 * min(box.area, other.area) for other in kept)
        assert taken.add(1, np.array([x, y, side, side]), np.full(8, np.nan)) == is_free
        kept += [box] * is_free


def test_two_rasters_of_one_place_give_one_hit(ponds, build, open_index):
    build([ponds, shutil.copy(ponds, ponds.with_name("again.tif"))], tiles=32)
    assert [hit.score > 0.9 for hit in open_index().search(like=BLUE, top=4).hits] == [True, True, False, False]


def test_a_vector_index_finds_what_scoring_all_does(write_raster, build, open_index, monkeypatch, tmp_path):
    monkeypatch.setattr(store, "MOST_SCANNED", 100)
    # Lance's codes are random, and too coarse for the tiny encoder's vectors to rank as few candidates as usual.
    monkeypatch.setattr("rskg.search.snapshot._FEWEST_CANDIDATES", 250)
    colours = np.random.default_rng(0).integers(1, 255, (3, 20, 20), np.uint8)
    build(write_raster("a.tif", colours.repeat(4, 1).repeat(4, 2)), tiles=4, overlap=0)
    index = open_index()
    assert index.snapshot().table.has_vector_index
    for query in ({"text": "forest"}, {"like": BLUE}, {"like": BLUE, "top": 300}, {"like": BLUE, "area": "0,0,50,50"}):
        assert index.search(**query).hits == index.search(**query, exact=True).hits
    elsewhere = {"crs": "EPSG:32634"}
    build(write_raster("b.tif", np.asarray(BLUE).transpose(2, 0, 1)[:, :4, :4], **elsewhere))
    assert Path(index.search(like=BLUE).hits[0].image).name == "b.tif"
    (tmp_path / "b.tif").unlink()
    build(tmp_path / "a.tif")
    assert Path(index.search(like=BLUE).hits[0].image).name == "a.tif"


def test_hits_are_written_in_every_format(places, rskg, tmp_path):
    BLUE.save(tmp_path / "blue.png")
    outs = [word for end in ("geojson", "gpkg", "parquet", "csv", "png") for word in ("--out", tmp_path / f"h.{end}")]
    for _ in range(2):  # the second run replaces the first one's files
        outcome = rskg("search", places.folder, "--like", tmp_path / "blue.png", "--top", 2, "--json", *outs)
        assert outcome.status == 0, outcome.err
    layers = [geopandas.read_file(tmp_path / f"h.{end}") for end in ("geojson", "gpkg")]
    for layer in [*layers, geopandas.read_parquet(tmp_path / "h.parquet")]:
        assert layer.to_crs(32633).area.tolist() == pytest.approx([64 * 64] * 2, rel=1e-3)
        assert layer["score"].tolist() == [hit["score"] for hit in outcome.lines]
    with (tmp_path / "h.csv").open(encoding="utf-8-sig") as file:
        assert [row["id"] for row in csv.DictReader(file)] == [hit["id"] for hit in outcome.lines]
    assert Image.open(tmp_path / "h.png").getpixel((100, 100)) == (20, 40, 160)


def test_a_file_name_stays_text_in_a_table(images, build, open_index, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build(shutil.copy(images / "beach/beach0.png", "=1+1.png"))
    write_hits(open_index(), open_index().search("beach").hits, "hits.csv")
    assert ",'=1+1.png," in Path("hits.csv").read_text()


def test_hits_replace_no_other_file(chips, images, rskg):
    assert rskg("search", chips.folder, "beach", "--out", images / "forest/forest0.png").status == 2


def test_a_moved_image_is_still_found_with_one_note(chips, images, tmp_path):
    images.rename(tmp_path / "elsewhere")
    result = chips.search("forest")
    assert sum("was moved or deleted" in note for note in result.notes) == 1
    assert thumbnails(chips, result.hits) == [None] * 10


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "The query is empty"),
        ([" ?! "], "The query is empty"),
        (["--unlike", "hit:1"], "The query is empty"),
        (["--like", "hit:1"], "has no hit:1"),
        (["--like", "-3.5,40"], "No indexed image covers -3.5,40"),
        (["--like", "missing.jpg"], "No such file"),
        (["beach", "--top", "10001"], "from 1 to 10,000"),
        (["beach", "--out", "hits.xyz"], "End its name in"),
    ],
)
def test_a_bad_query_gets_one_message(chips, rskg, words, message):
    outcome = rskg("search", chips.folder, *words)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err


def cut_short(path):
    path.write_bytes(path.read_bytes()[:40])


def edit_manifest(folder, **fields):
    path = folder / "rskg-index.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def overwrite_vectors(folder):
    path = next(folder.glob("*/data/*"))
    vector = store.column(store.Table(folder).read(["vector"]), "vector")[3].tobytes()
    path.write_bytes(path.read_bytes().replace(vector, bytes(len(vector))))


DAMAGE = {
    "no folder": (shutil.rmtree, "doesn't exist"),
    "no manifest": (lambda folder: (folder / "rskg-index.json").unlink(), "is damaged"),
    "cut manifest": (lambda folder: cut_short(folder / "rskg-index.json"), "is damaged"),
    "later format": (lambda folder: edit_manifest(folder, format_version=2), "Upgrade rskg"),
    "no table": (lambda folder: shutil.rmtree(folder / "vectors.lance"), "is damaged"),
    "no data": (lambda folder: next(folder.glob("*/data/*")).unlink(), "is damaged"),
    "cut data": (lambda folder: cut_short(next(folder.glob("*/data/*"))), "is damaged"),
    "cut version": (lambda folder: cut_short(next(folder.glob("*/_versions/*.manifest"))), "is damaged"),
    "changed vectors": (overwrite_vectors, "is damaged"),
    "just begun": (
        lambda folder: shutil.rmtree(folder / "vectors.lance") or edit_manifest(folder, vectors=None),
        "has no vectors yet",
    ),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_broken_index_gets_one_message(chips, rskg, fault):
    damage, message = DAMAGE[fault]
    damage(chips.folder)
    outcome = rskg("search", chips.folder, "forest")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err


@pytest.mark.real
def test_real_images_are_found_by_name_and_an_absent_kind_is_said_to_be(real_encoder, data, tmp_path):
    files = [data / f"ucm/images/{name}/{name}{n}.jpg" for name in ("harbor", "forest", "river") for n in (60, 75, 90)]
    build_index(files, tmp_path / "index", encoder=real_encoder)
    index = Index(tmp_path / "index", encoder=real_encoder)
    assert classes(index.search("marina", top=3)) == ["harbor"] * 3
    assert classes(index.search("many white boats moored in rows", top=3)) == ["harbor"] * 3
    assert not index.search("forest").nothing_fits
    assert index.search("airport").nothing_fits
