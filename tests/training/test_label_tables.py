import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as npst

from rskg.core import InputError
from rskg.core.tables import delimited_text, workbook_bytes
from rskg.training.label_tables import read_label_tables

FILES = ["a/one1.jpg", "a/007.PNG", "b/forêt 3.tif", "b/unlisted.jpg", "a/twin.jpg", "b/twin.jpg"]
WANTED = {"one1": {"bare_soil", "cars"}, "007": {"cars", "trees"}, "forêt 3": {"trees"}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    for name in FILES:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()
    return root


def read(folder, *texts, suffix=".csv"):
    paths = [folder.parent / f"table{n}{suffix}" for n in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    table = read_label_tables(folder, paths)
    return {p.stem: set(np.array(table.labels)[row]) for p, row in zip(table.images, table.targets, strict=True)}


@pytest.mark.parametrize(
    "text",
    [
        "image,bare_soil,cars,trees\none1,1,1,0\n007,0,1,1\nforêt 3,0,0,1",
        "Survey;2024\n\nFile;trees;cars;bare_soil\r\na\\one1.jpg;FALSE;TRUE;yes\r\n"
        ";;;\r\n7;1,0;1,0;0,0\r\nFORE\u0302T 3.jpg;1;0;0",
        ",name,split,bare_soil,cars,trees\n0,/old/one1.tif,a,x,x,\n1,007,a,,x,x\n2,forêt 3,b,,,X",
        "image,labels\none1,bare_soil;cars\n007,cars; trees\nforêt 3,trees",
        'image\tlabels\none1\tbare_soil, cars\n007\t["cars", "trees"]\nforêt 3\ttrees',
        "fname,labels,is_valid\none1,\"['bare_soil' 'cars']\",True\n007,cars|trees,False\nforêt 3,trees,False",
        "image,labels\none1,bare_soil,cars\n007,cars,trees\nforêt 3,trees",
        "one1,bare_soil,cars\n007,cars,trees\nforêt 3,trees",
        "image,labels,is_valid,checked\none1,\"('bare_soil', 'cars')\",1,0\n"
        "007,\"[np.str_('cars'), np.str_('trees')]\",1,1\n"
        "forêt 3,{'trees'},0,0",
        "image bare_soil cars trees\none1 1.0e+00 1 0e0\n007 0 1 1\n".replace(" ", ",") + "forêt 3,0,0,1",
        "image,label1,label2\none1,bare_soil,cars\n007,cars,trees\nforêt 3,trees,",
    ],
)
def test_tables_read_as_they_come(folder, text):
    assert read(folder, text) == WANTED


def test_spaces_separate_labels_only_where_that_is_plain(folder):
    rows = "image_name,tags\none1,haze primary\n007,primary\nforêt 3,haze\nunlisted,"
    assert read(folder, rows) == {
        "one1": {"haze", "primary"},
        "007": {"primary"},
        "forêt 3": {"haze"},
        "unlisted": set(),
    }
    assert read(folder, "image,labels\none1,bare soil;cars\n007,bare soil")["007"] == {"bare soil"}
    with pytest.raises(InputError, match="'bare soil' could be one label or several"):
        read(folder, "image,labels\none1,bare soil\n007,cars")


@given(npst.arrays(bool, (3, 3)).filter(np.any), st.sampled_from([",", ";", "\t", "xlsx"]), st.permutations(range(4)))
def test_any_marks_come_back(folder, marks, form, order):
    labels = ["p", "q q", "=r"]
    rows = [["image", *labels], *([name, *(str(int(m)) for m in row)] for name, row in zip(WANTED, marks, strict=True))]
    rows = [[row[n] for n in order] for row in rows]
    content = workbook_bytes({"s": rows}) if form == "xlsx" else delimited_text(rows, form)
    found = read(folder, content, suffix=".xlsx" if form == "xlsx" else ".csv")
    assert found == {name: set(np.array(labels)[row]) for name, row in zip(WANTED, marks, strict=True)}


def test_every_problem_is_reported_at_once(folder):
    first = "image,cars,trees\ngone9,1,0\none1,1,0\n007,maybe,0\nforêt 3,,1\ntwin,1,0\nb/one1,1,1\nb/twin,0,1"
    with pytest.raises(InputError) as error:
        read(folder, first, "image,cars\none1.jpg,1")
    for words in (
        "row 2: no image 'gone9'",
        "row 4, column B: 'cars' is 'maybe'",
        "row 5, column B: 'cars' is empty",
        "'twin' could be",
        "no image 'b/one1'",
        "'one1.jpg' is a duplicate of",
        "no column for the label 'trees'",
    ):
        assert words in str(error.value)
    assert "b/twin'" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("one1,1,0\n007,0,1", "no header"),
        ("image,a,b\nx1,1,0", "names an image"),
        ("image,a,A\none1,1,0", "of its own"),
        ("image,a,b,c\none1,x,,\n007,,x,v", "'c' is 'v'"),
        ("image,labels\none1,a;b\n007,NA", "'NA' is not a label"),
        ('image,labels\none1,"[1, 0, 1]"', "list of 0 and 1"),
        ("image,labels,split\none1,a,b,train\n007,a,test", "more cells"),
        ("image\none1", "needs a column"),
    ],
)
def test_unusable_tables_name_the_cause(folder, text, words):
    with pytest.raises(InputError, match=words):
        read(folder, text)


@pytest.mark.parametrize("header", [",id,a,b", "No,Tile,a,b"])
def test_row_numbers_are_not_taken_for_numbered_images(tmp_path, header):
    (tmp_path / "in").mkdir()
    for number in range(3):
        (tmp_path / f"in/{number}.png").touch()
    assert read(tmp_path / "in", f"{header}\n0,2,1,0\n1,1,1,1\n2,0,0,1") == {"0": {"b"}, "1": {"a", "b"}, "2": {"a"}}


def test_the_public_tables_agree(data):
    parts = [data / f"ucm/multilabel_{part}.csv" for part in ("train", "val", "test")]
    whole = read_label_tables(data / "ucm/images", parts)
    assert whole.targets.shape == (2100, 17)
    for name in ("LandUse_Multilabeled.txt", "LandUse_Multilabeled.xlsx"):
        np.testing.assert_array_equal(
            read_label_tables(data / "ucm/images", data / "ucm" / name).targets, whole.targets
        )
    assert read_label_tables(data / "aid/images", data.glob("aid/*.csv")).targets.shape == (3000, 17)


def read_rows(root, files, names):
    for file in files.split():
        (root / "in" / file).parent.mkdir(parents=True, exist_ok=True)
        (root / "in" / file).touch()
    return read(root / "in", "image,labels\n" + "\n".join(f"{name},cars" for name in names.split()))


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ("a/1.jpg a/3.jpg", "a/1.jpg b/3.jpg"),
        ("a/1.jpg a/3.jpg", "c/1.jpg b/3.jpg"),
        ("a/1.jpg a/3.jpg", "/old/a/1.jpg /old/b/3.jpg"),
        ("1.jpg 3.jpg", "in/1.jpg b/3.jpg"),
        ("train/b/1.jpg train/b/3.jpg", "train/b/1.jpg test/b/3.jpg"),
    ],
)
def test_a_row_of_a_missing_folder_does_not_label_a_namesake(tmp_path, files, names):
    with pytest.raises(InputError, match=f"no image '{names.split()[1]}'"):
        read_rows(tmp_path, files, names)


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ("a/1.jpg b/3.jpg", "/old/a/1.jpg /old/b/3.jpg"),
        ("a/1.jpg b/3.jpg", "C:\\chips\\1.jpg C:\\chips\\3.jpg"),
        ("a/1.jpg b/3.jpg", "/old/train/a/1.jpg /old/test/b/3.jpg"),
        ("1.jpg 3.jpg", "/old/a/1.jpg /old/b/3.jpg"),
    ],
)
def test_tables_from_another_machine_still_match(tmp_path, files, names):
    assert read_rows(tmp_path, files, names).keys() == {"1", "3"}
