"""What `--graph` names, and the RDF triples in it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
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
    with rdf_parser(turtle, origin) as parser:
        return [quad.triple for quad in parser]


@contextmanager
def rdf_parser(
    text: str, origin: str, form: ox.RdfFormat = ox.RdfFormat.TURTLE, base: str | None = None
) -> Iterator[ox.QuadParser]:
    """A parser whose syntax errors become `InputError`s that name `origin`."""
    try:
        yield ox.parse(text, form, base_iri=base)
    except SyntaxError as error:
        message = f"{origin} is not valid {form.name}. {error.msg}"
        if form == ox.RdfFormat.TURTLE and re.match(r'\s*(?:<\?xml|<rdf:RDF|[\[{\s]+"|Prefix[(:]|format-v)', text):
            message = f"{origin} is not Turtle. Make a graph with 'rskg kg init', and add it with 'rskg kg import'."
        elif "No scheme" in error.msg and form == ox.RdfFormat.TURTLE:
            message += ". A relative IRI, such as <>, needs an @base line above it."
        if "remote context" in error.msg:
            message += " A remote @context is never fetched: put it in the file."
        raise InputError(message) from error
