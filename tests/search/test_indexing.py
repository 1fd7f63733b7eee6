import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pyproj
import pytest
import rasterio
from PIL import Image

from rskg.core import InputError, ModelError
from rskg.encoders import PretrainedEncoder
from rskg.search import Index, build_index, thumbnails, write_hits, writing
from rskg.search.store import column

ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def rows(index, *columns):
    return index.snapshot().table.read(["id", *columns]).sort_by("id")


def test_each_chip_has_the_encoders_own_vector(chips, encoder, pooled):
    table = rows(chips, "image", "vector")
    wanted = pooled(encoder, [Image.open(name) for name in table["image"].to_pylist()])
    assert len(table) == 24
    np.testing.assert_allclose(column(table, "vector"), wanted, atol=2e-3)


def test_a_second_run_encodes_nothing(chips, images, build, no_encoding):
    no_encoding()
    result = build(images)
    assert (result.added, result.unchanged, result.vectors) == (0, 24, 24)


def test_a_run_adds_replaces_and_drops(chips, images, build):
    (images / "beach/beach0.png").rename(images / "beach/new.png")
    shutil.copy(images / "harbor/harbor1.png", images / "forest/forest1.png")
    shutil.rmtree(images / "desert")
    result = build(images)
    assert (result.added, result.unchanged, result.dropped) == (2, 16, 7)
    assert sorted(rows(chips, "image")["image"].to_pylist()) == sorted(map(str, images.glob("*/*")))


def test_images_that_are_not_named_again_stay(images, build):
    build(images / "beach")
    assert build(images / "forest").vectors == 12


def test_an_image_named_in_two_ways_is_indexed_once(images, build, monkeypatch):
    monkeypatch.chdir(images)
    build(images)
    assert build(["beach", "../images/beach/beach0.png"]).vectors == 24


@pytest.mark.parametrize("left", ["", "other disk", "disk", "disk/tiles"])
def test_the_images_of_an_unplugged_disk_stay(images, build, tmp_path, left):
    build(shutil.copytree(images / "beach", tmp_path / "mount/disk/tiles"))
    shutil.rmtree(tmp_path / "mount/disk")
    (tmp_path / "mount" / left).mkdir(parents=True, exist_ok=True)
    assert build(images / "forest").dropped == 0
    assert build(tmp_path / "mount").dropped == 6


def test_a_file_deleted_from_among_others_is_dropped_unnamed(chips, images, build):
    (images / "beach/beach0.png").unlink()
    assert build(images / "forest").dropped == 1


@pytest.mark.parametrize("with_images", [True, False])
def test_a_moved_index_finds_its_images(chips, images, encoder, tmp_path, with_images):
    (tmp_path / "new/place").mkdir(parents=True)
    moved = shutil.move(chips.folder, tmp_path / "new/place")
    images = shutil.move(images, tmp_path / "new/place") if with_images else images
    hits = Index(moved, encoder=encoder).search("forest", top=24).hits
    assert all(os.path.exists(hit.image) for hit in hits)  # noqa: PTH110
    assert build_index(images, moved, encoder=encoder).unchanged == 24


def test_a_raster_has_overlapping_windows_at_each_scale(places):
    windows = set(map(tuple, column(rows(places, "window"), "window").tolist()))
    wanted = {(x, y, s, s) for s in (32, 64) for x in range(0, 257 - s, s // 2) for y in range(0, 193 - s, s // 2)}
    assert windows == wanted


def test_footprints_are_in_degrees(places):
    table = rows(places, "window", "corners")
    left, top = column(table, "window")[:, :2].T
    wanted = pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform(500_000 + 2 * left, 4e6 - 2 * top)
    np.testing.assert_allclose(column(table, "corners")[:, :2], np.transpose(wanted), atol=1e-9)


def test_the_default_scales_suit_the_resolution(write_raster, build, open_index):
    build(write_raster("wide.tif", np.full((3, 64, 300), 90, np.uint8)))
    assert set(column(rows(open_index(), "window"), "window")[:, 2]) == {64, 128, 256}


def test_a_georeferenced_chip_stays_whole(ponds, build, open_index):
    build(ponds)
    (hit,) = open_index().search("forest").hits
    assert (hit.window, hit.pixel_metres) == (None, 2)


def test_windows_without_data_are_left_out_and_not_tried_again(write_raster, build):
    pixels = np.zeros((3, 64, 64), np.uint8)
    pixels[:, :32] = 90
    path = write_raster("half.tif", pixels, nodata=0)
    assert build(path, tiles=32, overlap=0).vectors == 2
    assert build(path).unchanged == 1


def test_settings_last_until_others_are_given(places, ponds, build):
    assert build(ponds).unchanged == 1
    assert build(ponds, tiles="128m", overlap=0).vectors == 12


@pytest.mark.parametrize("setting", [{"stretch": "0,3000"}, {"bands": "4,3,2"}])
def test_remembered_settings_spare_pictures(ponds, images, write_raster, build, open_index, encoder, tmp_path, setting):
    build(write_raster("deep.tif", np.full((4, 32, 32), 900, np.uint16)), **setting)
    build(images / "beach")
    build(ponds, tiles=128)
    build_index(images / "beach", tmp_path / "plain", encoder=encoder)
    build_index(ponds, tmp_path / "plain", encoder=encoder, tiles=128)

    def seen(index):
        hits = [hit for hit in index.search("forest", top=50).hits if "deep" not in hit.image]
        vectors = rows(index, "image", "window", "vector").drop_columns("id").to_pylist()
        chips = {(row["image"], *row["window"]): row["vector"] for row in vectors if "deep" not in row["image"]}
        return chips, {hit.image: np.mean(one) for hit, one in zip(hits, thumbnails(index, hits), strict=True)}

    (vectors, tones), (plain_vectors, plain_tones) = seen(open_index()), seen(Index(tmp_path / "plain"))
    assert vectors.keys() == plain_vectors.keys()
    np.testing.assert_allclose([vectors[key] for key in plain_vectors], list(plain_vectors.values()), atol=2e-3)
    assert tones == pytest.approx(plain_tones, abs=3)


def test_a_remembered_stretch_still_applies_to_deep_rasters(write_raster, build, open_index):
    first, second = (write_raster(name, np.full((3, 32, 32), 600, np.uint16)) for name in ("a.tif", "b.tif"))
    build(first, stretch="0,3000")
    build(second)
    pictures = thumbnails(open_index(), open_index().search("forest").hits)
    assert {picture.getpixel((5, 5)) for picture in pictures} == {(51, 51, 51)}
    assert build(second, stretch="0,3000").unchanged == 1


def test_a_picture_takes_bands_that_are_given_for_it_and_keeps_them(images, build, open_index):
    build(images / "beach/beach0.png", bands="3,2,1")
    build(harbor := images / "harbor/harbor0.png")
    assert build(harbor, bands="3,2,1").added == 1
    os.utime(harbor, (0, 0))
    assert build(harbor).added == 1
    hits = [hit for hit in open_index().search("forest").hits if hit.image == str(harbor)]
    assert np.mean(thumbnails(open_index(), hits)[0], axis=(0, 1)) == pytest.approx((160, 40, 20), abs=3)


def test_settings_that_fit_no_image_are_not_kept(images, build):
    assert len(build(images, bands="7,8,9").errors) == 24
    assert build(images).vectors == 24


def test_a_stac_item_is_indexed_and_shown(ponds, build, open_index, tmp_path):
    item = {"type": "Feature", "stac_version": "1.0.0", "id": "ponds-1", "geometry": None, "properties": {}}
    (tmp_path / "item.json").write_text(json.dumps(item | {"assets": {"visual": {"href": ponds.name}}}))
    build(tmp_path / "item.json", tiles=64)
    hits = open_index().search("forest", top=1).hits
    assert hits[0].image == "ponds-1"
    assert thumbnails(open_index(), hits)[0].size == (64, 64)


def test_bands_in_separate_files_are_one_scene(write_raster, build, open_index, tmp_path):
    for band, value in {"B02": 200, "B03": 900, "B04": 300}.items():
        write_raster(f"scene/x_{band}.tif", np.full((1, 64, 64), value, np.uint16))
    build(tmp_path / "scene", tiles=64, bands="B04,B03,B02", stretch="0,1000")
    (picture,) = thumbnails(open_index(), open_index().search("forest").hits)
    assert picture.getpixel((5, 5)) == pytest.approx((76, 230, 51), abs=1)


def test_an_unreadable_image_is_named_and_the_rest_are_indexed(images, rskg, encoder, tmp_path):
    (images / "broken.jpg").write_bytes(b"not an image")
    outcome = rskg("index", images, "--out", tmp_path / "index", "--encoder", encoder.record.name, "--json")
    assert (outcome.status, outcome.json["vectors"]) == (1, 24)
    assert outcome.err.count("broken.jpg") == 1


def test_a_contact_sheet_among_the_images_is_not_indexed(chips, images, build):
    write_hits(chips, chips.search("forest").hits, [images / "sheet.png", images / "sheet.jpg"])
    assert build(images).vectors == 24


def test_another_encoder_is_refused(chips, images, build, encoder, tmp_path):
    other = shutil.copytree(encoder.record.name, tmp_path / "other")
    (other / "config.json").write_text(json.dumps(encoder.files.config | {"note": 1}))
    with pytest.raises(ModelError, match="can't be compared"):
        build(images, encoder=other)
    with pytest.raises(ModelError, match="can't be compared"):
        Index(chips.folder, encoder=other)


def test_a_folder_of_other_files_is_not_written_to(images, encoder):
    with pytest.raises(InputError, match="holds other files"):
        build_index(images, images, encoder=encoder)


def test_a_second_writer_is_refused(chips, images, build):
    with writing.locked(chips.folder), pytest.raises(InputError, match="Another rskg"):
        build(images)


@pytest.mark.parametrize("options", [{"tiles": "big"}, {"tiles": 0}, {"overlap": 1}, {"area": "0,0,1,1"}])
def test_bad_options_leave_no_index(images, build, tmp_path, options):
    with pytest.raises(InputError):
        build(images, **options)
    assert not (tmp_path / "index").exists()


def test_it_is_searched_while_it_grows(images, build, open_index, monkeypatch):
    build(images / "beach")
    index, counts, save = open_index(), [], writing.Writer.save

    def save_and_search(writer):
        save(writer)
        counts.append(len(index.search("forest", top=50).hits))

    monkeypatch.setattr(writing, "SAVE_SECONDS", 0)
    monkeypatch.setattr("rskg.search.store._MOST_SMALL_FRAGMENTS", 3)
    monkeypatch.setattr(writing.Writer, "save", save_and_search)
    build(images / "forest")
    assert counts[:6] == [7, 8, 9, 10, 11, 12]
    assert len(index.search("forest", top=50).hits) == 12


KILLED = """
import os, signal, sys
from rskg.search import build_index, writing
writing.SAVE_SECONDS, save = 0, writing.Writer.save
writing.Writer.save = lambda writer: save(writer) or (len(writer) == 5 and os.kill(os.getpid(), signal.SIGKILL))
build_index(sys.argv[1], sys.argv[2], encoder=sys.argv[3], tiles=64, device="cpu")
"""


def test_a_killed_run_is_searchable_and_resumes(ponds, build, open_index, encoder, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED, ponds, tmp_path / "index", encoder.record.name])
    assert killed.returncode == -signal.SIGKILL
    assert "is unfinished, with 5 vectors" in open_index().search("forest").notes[0]
    assert build(ponds).encoded == 30
    build_index(ponds, tmp_path / "whole", encoder=encoder, tiles=64)
    assert rows(open_index(), "window", "vector") == rows(
        Index(tmp_path / "whole", encoder=encoder), "window", "vector"
    )


def test_ctrl_c_keeps_what_was_encoded(images, build, open_index, monkeypatch):
    calls, encode = iter(range(10)), PretrainedEncoder.encode

    def interrupted(*arguments, **options):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return encode(*arguments, **options)

    monkeypatch.setattr(PretrainedEncoder, "encode", interrupted)
    with pytest.raises(KeyboardInterrupt):
        build(images)
    assert 0 < len(open_index()) <= 10


def test_a_raster_across_the_antimeridian_is_found_from_both_sides(write_raster, build, open_index):
    x, y = pyproj.Transformer.from_crs(4326, 32660, always_xy=True).transform(180, 10)
    place = {"crs": "EPSG:32660", "transform": rasterio.Affine(10, 0, x - 640, 0, -10, y)}
    build(write_raster("date.tif", np.full((3, 32, 128), 90, np.uint8), **place), tiles=32, overlap=0)
    areas = [(179, 9, 180, 11), (-180, 9, -179, 11), (179, 9, -179, 11)]
    assert [len(open_index().search("forest", area=area).hits) for area in areas] == [2, 2, 4]


OFFLINE = """
import sys
from pathlib import Path
from rskg.search import Index, build_index
build_index(sys.argv[1:3], sys.argv[3], encoder=sys.argv[4], tiles=64, device="cpu", ray="local")
Index(sys.argv[3]).search("forest")
names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
print(values[names.index("OutNoRoutes")])
"""


def test_ray_gives_the_same_index_and_nothing_leaves_the_machine(ponds, images, build, open_index, encoder, tmp_path):
    pytest.importorskip("ray")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("Ray is tested only in a network namespace, which needs Linux's unshare and ip")
    arguments = [ponds, images, tmp_path / "ray", encoder.record.name]
    run = subprocess.run([*ISOLATED, sys.executable, "-c", OFFLINE, *arguments], capture_output=True, text=True)
    assert run.stdout.split()[-1:] == ["0"], run.stderr
    build([ponds, images], tiles=64)
    assert rows(open_index(), "window", "vector") == rows(Index(tmp_path / "ray", encoder=encoder), "window", "vector")
