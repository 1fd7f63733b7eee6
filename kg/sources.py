"""What `--graph` names, and the RDF triples in it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import pyoxigraph as ox

import rskg_data

from ..core.errors import InputError
from ..core.files import write_atomically

GraphSource = str | os.PathLike[str] | None

_BUNDLED = {"published": (rskg_data.PUBLISHED_GRAPH,), "default": (rskg_data.PUBLISHED_GRAPH, rskg_data.SCENES_GRAPH)}


@dataclass(frozen=True)
class GraphFiles:
    name: str
    paths: tuple[Path, ...]

    def triples(self) -> list[ox.Triple]:
        try:
            return [
                quad.triple
                for path in self.paths
                for quad in ox.parse(path.read_text(encoding="utf-8-sig"), ox.RdfFormat.TURTLE)
            ]
        except UnicodeDecodeError as error:
            raise InputError(f"{self.name} is not UTF-8 text. Save it as UTF-8, as Turtle requires.") from error
        except SyntaxError as error:
            raise InputError(f"{self.name} is not valid Turtle. {error.msg}") from error


def locate(source: GraphSource = None) -> GraphFiles:
    """`source` is a file, `published` or `default`. Without one: `$RSKG_GRAPH`, else `default`."""
    source = source or os.environ.get("RSKG_GRAPH") or "default"
    if isinstance(source, str) and source in _BUNDLED:
        return GraphFiles(source, _BUNDLED[source])
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(
            f"No graph file at {path}. Give a Turtle file, 'default' or 'published', "
            "or make a file with 'rskg kg init'."
        )
    return GraphFiles(str(path.resolve()), (path,))


def init_graph(path: str | os.PathLike[str]) -> None:
    """Write a full copy of the default graph, to edit."""
    path = Path(path)
    if path.exists():
        raise InputError(f"{path} already exists. Choose another path, or delete it first.")
    write_atomically(path, b"\n".join(file.read_bytes() for file in locate("default").paths))
