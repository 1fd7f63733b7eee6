"""Build the HTML reference of the Python API, in the folder that is given."""

import re
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pdoc.doc
import pdoc.render

REPOSITORY = Path(__file__).parents[1]


def document(name):
    package = import_module(f"rskg.{name}")
    # pdoc reads a module's `__dict__`, which lacks the names that are loaded lazily.
    vars(package).update({name: getattr(package, name) for name in package.__all__})
    module = pdoc.doc.Module(package)
    for member in module.members.values():
        if isinstance(member, pdoc.doc.Class):
            describe_fields(member)
    return module


def describe_fields(cls):
    """Use the `#:` comment above a field as its docstring, because pdoc ignores comments."""
    for comment, field in re.findall(r"((?:^ *#: .*\n)+) *(?:self\.)?(\w+)", cls.source, re.MULTILINE):
        if field in cls.members:
            cls.members[field].docstring = re.sub(r" *#: ", "", comment)


def main(folder):
    names = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["rskg"]["public-packages"]
    modules = {f"rskg.{name}": document(name) for name in names if (REPOSITORY / name).is_dir()}
    pdoc.render.configure(docformat="google", show_source=False)
    pages = {"index.html": pdoc.render.html_index(modules), "search.js": pdoc.render.search_index(modules)}
    for name, module in modules.items():
        pages[f"{name.replace('.', '/')}.html"] = pdoc.render.html_module(module, modules)
    (folder / "rskg").mkdir(parents=True, exist_ok=True)
    for file, content in pages.items():
        (folder / file).write_text(content, encoding="utf-8")
    print(f"Wrote {folder / 'index.html'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
