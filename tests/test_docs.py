"""Runs every sh and python example in the docs, with the default encoder and only a few steps of any training."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from importlib import import_module
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

from rskg.classifiers.distillation.network import StudentNetwork
from rskg.kg import Kind, init_graph, load_graph
from rskg.training import loop as training

REPOSITORY = Path(__file__).parents[1]
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
PUBLIC_PACKAGES = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["rskg"]["public-packages"]
SERVICE = "http://127.0.0.1:8000"


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)
    return [(language, code) for language, code in found if language in languages]


@pytest.fixture
def workspace(tmp_path, monkeypatch, scenes, tiny_student, write_raster):
    """The files that the examples speak of."""
    monkeypatch.chdir(tmp_path)
    colours = sorted(scenes.iterdir())
    for name, folder in zip(("beach", "river", "forest", "harbor"), colours, strict=True):
        Path("labelled", name).mkdir(parents=True)
        for file in sorted(folder.iterdir())[:2]:
            shutil.copy(file, Path("labelled", name))
    images = sorted(Path("labelled").glob("*/*"))
    shutil.copytree("labelled", "tiles")
    for copy in ("tiles/a.jpg", "scene.jpg"):
        Image.open(images[0]).save(copy)
    for number, scene in enumerate(load_graph("published").of_kind(Kind.SCENE)[:12]):
        shutil.copytree(images[2 * number % len(images)].parent, Path("IMAGES", scene.name))
    for table, rows in (("train", images[:6]), ("val", images[6:]), ("test", images)):
        lines = [f"{image.name},{'sand' if n % 2 else 'trees;water'}" for n, image in enumerate(rows)]
        Path(f"{table}.csv").write_text("\n".join(["image,labels", *lines]))
    mosaic = np.hstack([np.asarray(Image.open(image).resize((64, 64))) for image in images[:4]]).transpose(2, 0, 1)
    write_raster("scene.tif", mosaic)
    write_raster("landcover.tif", np.tile(np.arange(40, dtype=np.uint8) // 20 + 1, (1, 40, 1)))
    checked = [f"{500_005 + 10 * n},3999990,{1 + (n > 2)}" for n in range(8)]
    Path("checked.csv").write_text("\n".join(["x,y,label", *checked]))
    write_raster("landsat7.tif", np.concatenate([mosaic, mosaic]))
    for number in (3, 4, 5):
        write_raster(f"LC08_scene/LC08_B{number}.TIF", mosaic[number - 3, None].astype(np.uint16) * 40)
    shutil.copytree(tiny_student, "my-student")
    return tmp_path


@pytest.fixture
def brief_training(monkeypatch, tiny_encoders):
    pretrained = StudentNetwork.pretrained
    monkeypatch.setattr(training, "track", lambda steps, *_, **__: islice(steps, 3))
    monkeypatch.setattr(StudentNetwork, "pretrained", lambda _, *rest: pretrained(str(tiny_encoders["timm"]), *rest))


@pytest.mark.real
@pytest.mark.usefixtures("real_encoder", "workspace", "brief_training")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "python")], ids=lambda page: page.stem)
def test_the_examples_run(page, rskg, server, monkeypatch):
    text = page.read_text(encoding="utf-8")
    if "rskg kg init my.ttl" not in text:
        init_graph("my.ttl")
    for language, code in blocks(page, "sh", "python", "json", "csv"):
        code = code.replace(SERVICE, server[0])
        if language == "python":
            exec(code, {})
        elif language != "sh":
            Path({"json": "new.json", "csv": "categories.csv"}[language]).write_text(code)
        else:
            for program, *arguments in commands(code):
                if program == "export":
                    monkeypatch.setenv(*arguments[0].split("=", 1))
                elif program == "curl":
                    reply = subprocess.run([program, "--fail-with-body", *arguments], capture_output=True, text=True)
                    assert reply.returncode == 0, reply.stdout
                elif program == "make":
                    assert re.search(rf"^{arguments[0]}:", (REPOSITORY / "Makefile").read_text(), re.M)
                else:
                    outcome = rskg(*arguments)
                    assert (program, outcome.status) == ("rskg", 0), (arguments, outcome.err)


@pytest.mark.real
@pytest.mark.usefixtures("real_encoder", "workspace", "brief_training")
@pytest.mark.parametrize("package", [name for name in PUBLIC_PACKAGES if (REPOSITORY / name).is_dir()])
def test_the_docstring_examples_run(package):
    module = import_module(f"rskg.{package}")
    names = {name: getattr(module, name) for name in module.__all__}
    Path("splits.json").write_text('{"unseen": [["beach", "river"]]}')
    Path("categories.csv").write_text("name,definition\nlido,a pool in the open air\n")
    Path("facts.tsv").write_text("ship\tin\tharbor\ntree\tin\tpark\npark\tnear\tharbor\n")
    for name, item in names.items():
        if not getattr(item, "__module__", "").startswith("rskg."):
            continue
        for docstring in doctest.DocTestFinder().find(item, name):
            if examples := [example for example in docstring.examples if not example.options.get(doctest.SKIP)]:
                Path("my.ttl").unlink(missing_ok=True)  # an earlier example may have edited it
                init_graph("my.ttl")
                code = "".join(example.source for example in examples)
                exec(compile(code, f"<the example of {docstring.name}>", "exec"), dict(names))


def commands(code):
    pending = ""
    for line in code.replace("\\\n", "").splitlines(keepends=True):
        try:
            words, pending = shlex.split(pending := pending + line, comments=True), ""
        except ValueError:  # a quotation that goes on in the next line
            continue
        if words:
            yield list(map(os.path.expandvars, words))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for link in map(urlsplit, re.findall(r"\]\(([^)]+)\)", page.read_text(encoding="utf-8"))):
        target = page.parent / link.path if link.path else page
        assert link.scheme or target.exists(), link
        if link.fragment and not link.scheme:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert link.fragment in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], link
