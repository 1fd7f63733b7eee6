"""A query's result as a table, and in the media types of the SPARQL protocol."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pyoxigraph as ox

from ...core.tables import delimited_text
from ..turtle.writer import TermWriter

#: The first of each is the default.
TABLE_TYPES = {
    "application/sparql-results+json": ox.QueryResultsFormat.JSON,
    "application/json": ox.QueryResultsFormat.JSON,
    "application/sparql-results+xml": ox.QueryResultsFormat.XML,
    "application/xml": ox.QueryResultsFormat.XML,
    "text/csv": ox.QueryResultsFormat.CSV,
    "text/tab-separated-values": ox.QueryResultsFormat.TSV,
}
GRAPH_TYPES = (
    "text/turtle",
    "application/n-triples",
    "application/rdf+xml",
    "application/ld+json",
    "application/sparql-results+json",
)


@dataclass(frozen=True)
class QueryResult:
    """A table of RDF terms. CONSTRUCT and DESCRIBE give a row a triple; ASK gives only `boolean`."""

    variables: list[str]
    rows: list[tuple[Any, ...]]
    prefixes: Mapping[str, str]
    boolean: bool | None = None
    is_graph: bool = False

    def serialise(self, form: ox.QueryResultsFormat) -> bytes:
        """One of the W3C's result formats. Oxigraph writes only results that it made or parsed, so it parses TSV."""
        if self.boolean is not None:
            rows = [[str(self.boolean).lower()]]
        else:
            rows = [[f"?{name}" for name in self.variables], *(list(map(_tsv_cell, row)) for row in self.rows)]
        text = "".join("\t".join(row) + "\n" for row in rows)
        return ox.parse_query_results(text, ox.QueryResultsFormat.TSV).serialize(format=form) or b""

    def to_json(self) -> str:
        """The SPARQL 1.1 JSON results format."""
        return self.serialise(ox.QueryResultsFormat.JSON).decode()

    def to_csv(self) -> str:
        """For spreadsheets: a cell that one would run gets an apostrophe in front."""
        if self.boolean is not None:
            return f"{str(self.boolean).lower()}\n"
        return delimited_text([self.variables, *([_cell(term, _plain) for term in row] for row in self.rows)])

    def to_table(self) -> list[list[str]]:
        """Text for people: a header row, then IRIs with their prefixes and literals as plain values."""
        if self.boolean is not None:
            return [[str(self.boolean).lower()]]
        terms = TermWriter(self.prefixes, set(), {})
        return [self.variables, *([_cell(term, terms.term) for term in row] for row in self.rows)]


def serialise(result: QueryResult, accept: str) -> tuple[str, bytes]:
    """In the best type that an HTTP Accept header allows or, if it allows none, in the default one."""
    media_type = _negotiate(accept, GRAPH_TYPES if result.is_graph else TABLE_TYPES)
    if media_type in TABLE_TYPES:
        return media_type, result.serialise(TABLE_TYPES[media_type])
    triples = (ox.Triple(*row) for row in result.rows)
    form = ox.RdfFormat.from_media_type(media_type)
    return media_type, ox.serialize(triples, format=form, prefixes=dict(result.prefixes)) or b""


def _negotiate(accept: str, offered: Iterable[str]) -> str:
    qualities = {}
    for item in accept.lower().split(","):
        quality = re.search(r";\s*q=([01](?:\.\d+)?)", item)
        qualities[item.partition(";")[0].strip()] = float(quality[1]) if quality else 1.0
    return max(offered, key=lambda media_type: qualities.get(media_type, 0.99 * qualities.get("*/*", 0)))


def _tsv_cell(term: Any) -> str:
    if isinstance(term, ox.Triple):
        return f"<<( {term} )>>"
    return "" if term is None else str(term)


def _cell(term: Any, write_node: Callable[[Any], str]) -> str:
    if isinstance(term, ox.Literal):
        return term.value
    return "" if term is None else write_node(term)


def _plain(node: Any) -> str:
    return node.value if isinstance(node, ox.NamedNode) else str(node)
