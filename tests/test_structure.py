import ast
import subprocess
import sys
import tomllib
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

import networkx as nx
import pytest

REPOSITORY = Path(__file__).parents[1]
LAYERS = "rskg_data core kg embeddings imagery encoders training classifiers mapping search api cli"
ORDER = [folder for folder in LAYERS.split() if (REPOSITORY / folder).is_dir()]


def module_name(path):
    parts = path.relative_to(REPOSITORY).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


@cache
def imports():
    """For each module, what it imports anywhere in its text, as pairs of a local name and a full name."""
    found = {}
    for path in (path for folder in ORDER for path in (REPOSITORY / folder).rglob("*")):
        if path.suffix not in (".py", ".pyi"):
            continue
        pairs = found.setdefault(module_name(path), [])
        package = ".".join(["rskg", *path.relative_to(REPOSITORY).parts[:-1]])
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                pairs += [(alias.asname, alias.name.removeprefix("rskg.")) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    pairs.append((alias.asname or alias.name, f"{module}.{alias.name}".removeprefix("rskg.")))
    return found


def is_package(module):
    return (REPOSITORY / module.replace(".", "/")).is_dir()


def defining_module(name):
    """The module behind a full name, following a package's `__init__` to it. None for a library's name."""
    if name in imports():
        return name
    module, _, attribute = name.rpartition(".")
    if module not in imports():
        return None
    origin = dict(imports()[module]).get(attribute)
    return defining_module(origin) if origin and is_package(module) else module


def module_graph():
    edges = ((module, defining_module(name)) for module, pairs in imports().items() for _, name in pairs)
    return nx.DiGraph((module, other) for module, other in edges if other not in (None, module))


def cycles(graph):
    """One cycle from each group of nodes that depend on each other."""
    return [nx.find_cycle(graph.subgraph(group)) for group in nx.strongly_connected_components(graph) if len(group) > 1]


@pytest.mark.parametrize("folder", ORDER)
def test_a_folder_imports_only_from_those_above_it(folder):
    banned = ORDER[ORDER.index(folder) + 1 :]
    if folder == "kg":
        banned.append("torch")
    own = {module: pairs for module, pairs in imports().items() if module.split(".")[0] == folder}
    assert [(module, name) for module, pairs in own.items() for _, name in pairs if name.split(".")[0] in banned] == []


def test_no_modules_import_each_other():
    assert cycles(module_graph()) == []


def test_no_sibling_subpackages_import_each_other():
    graph = nx.DiGraph()
    for module, other in module_graph().edges:
        ours, theirs = module.split("."), other.split(".")
        for depth in range(1, min(len(ours), len(theirs)) + 1):
            if ours[:depth] != theirs[:depth]:
                siblings = ".".join(ours[:depth]), ".".join(theirs[:depth])
                if all(map(is_package, siblings)):
                    graph.add_edge(*siblings)
                break
    assert cycles(graph) == []


def test_a_name_is_followed_through_its_package():
    assert defining_module("embeddings.open_space") == "embeddings.store"


def test_the_command_starts_without_heavy_libraries():
    program = (
        "import sys, rskg.cli.commands; print(*sorted({'numpy', 'torch', 'pydantic', 'rdflib'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "\n"


def test_the_service_starts_without_torch():
    program = "import sys, rskg.api; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "False\n"


def test_every_package_goes_into_the_wheel():
    listed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {path.parent for folder in ORDER for path in (REPOSITORY / folder).rglob("*.py")}
    assert found == {REPOSITORY / name.removeprefix("rskg.").replace(".", "/") for name in listed}
