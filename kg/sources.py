"""What `--graph` names, and the RDF triples in it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import pyoxigraph as ox

import rskg_data

from ..core import limits
from ..core.errors import InputError
from ..core.files import read_text

GraphSource = str | os.PathLike[str] | None

RDF_FORMATS = {
    ".ttl": ox.RdfFormat.TURTLE,
    ".nt": ox.RdfFormat.N_TRIPLES,
    ".jsonld": ox.RdfFormat.JSON_LD,
    ".json": ox.RdfFormat.JSON_LD,
    ".rdf": ox.RdfFormat.RDF_XML,
    ".xml": ox.RdfFormat.RDF_XML,
    ".owl": ox.RdfFormat.RDF_XML,
}

_BUNDLED = {"published": (rskg_data.PUBLISHED_GRAPH,), "default": (rskg_data.PUBLISHED_GRAPH, rskg_data.SCENES_GRAPH)}


@dataclass(frozen=True)
class GraphFiles:
    name: str
    paths: tuple[Path, ...]

    @property
    def is_bundled(self) -> bool:
        return self.paths[0].resolve().parent == rskg_data.FOLDER

    def turtle(self) -> str:
        return "\n".join(read_text(path, limits.GRAPH_BYTES) for path in self.paths)

    def triples(self) -> list[ox.Triple]:
        return parse_turtle(self.turtle(), self.name)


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
    return GraphFiles(str(path.resolve()), (path.resolve(),))


def parse_turtle(turtle: str, origin: str) -> list[ox.Triple]:
    return parse_with_prefixes(turtle, origin)[0]


def parse_with_prefixes(turtle: str, origin: str) -> tuple[list[ox.Triple], dict[str, str]]:
    try:
        parser = ox.parse(turtle, ox.RdfFormat.TURTLE)
        return [quad.triple for quad in parser], parser.prefixes
    except SyntaxError as error:
        raise invalid_turtle(origin, error) from error


def invalid_turtle(origin: str, error: SyntaxError) -> InputError:
    hint = ". A relative IRI, such as <>, needs an @base line above it." if "No scheme" in error.msg else ""
    return InputError(f"{origin} is not valid Turtle. {error.msg}{hint}")
