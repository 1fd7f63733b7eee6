"""A query's result in the media types of the SPARQL protocol."""

from __future__ import annotations

import re
from collections.abc import Iterable

import pyoxigraph as ox

from .engine import QueryResult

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


def serialise(result: QueryResult, accept: str) -> tuple[str, bytes]:
    """In the best type that an HTTP Accept header allows or, if it allows none, in the default one."""
    media_type = _negotiate(accept, GRAPH_TYPES if result.is_graph else TABLE_TYPES)
    if media_type in TABLE_TYPES:
        return media_type, result.serialise(TABLE_TYPES[media_type])
    triples, form = (ox.Triple(*row) for row in result.rows), ox.RdfFormat.from_media_type(media_type)
    return media_type, ox.serialize(triples, format=form, prefixes=dict(result.prefixes)) or b""


def _negotiate(accept: str, offered: Iterable[str]) -> str:
    qualities = {}
    for item in accept.lower().split(","):
        quality = re.search(r";\s*q=([01](?:\.\d+)?)", item)
        qualities[item.partition(";")[0].strip()] = float(quality[1]) if quality else 1.0
    return max(offered, key=lambda media_type: qualities.get(media_type, 0.99 * qualities.get("*/*", 0)))
