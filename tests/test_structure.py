import ast
import subprocess
import sys
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[1]
ORDER = ["rskg_data", "core", "kg", "embeddings", "imagery", "classifiers", "mapping", "api", "cli"]


def imported(path):
    package = ".".join(["rskg", *path.relative_to(REPOSITORY).parts[:-1]])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", ORDER)
def test_a_folder_imports_only_from_those_above_it(folder):
    banned = {*ORDER[ORDER.index(folder) + 1 :], *["torch"] * (folder == "kg")}
    paths = list((REPOSITORY / folder).rglob("*.py"))
    found = [
        (p.name, name) for p in paths for name in imported(p) if name.removeprefix("rskg.").split(".")[0] in banned
    ]
    assert paths and not found


def test_the_command_starts_without_heavy_libraries():
    program = (
        "import sys, rskg.cli.commands; print(*sorted({'numpy', 'torch', 'pydantic', 'rdflib'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "\n"


def test_every_package_goes_into_the_wheel():
    listed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {path.parent for folder in ORDER for path in (REPOSITORY / folder).rglob("*.py")}
    assert found == {REPOSITORY / name.removeprefix("rskg.").replace(".", "/") for name in listed}
