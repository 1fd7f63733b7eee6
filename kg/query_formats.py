"""A query's result in the media types of the SPARQL protocol."""

from __future__ import annotations

import json
import re
from xml.etree.ElementTree import Element, SubElement, tostring

import pyoxigraph as ox

from .query import QueryResult

#: The first of each is the default.
TABLE_TYPES = (
    "application/sparql-results+json",
    "application/json",
    "application/sparql-results+xml",
    "application/xml",
    "text/csv",
    "text/tab-separated-values",
)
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
    if media_type in GRAPH_TYPES[:-1]:
        triples, form = (ox.Triple(*row) for row in result.rows), ox.RdfFormat.from_media_type(media_type)
        return media_type, ox.serialize(triples, format=form, prefixes=dict(result.prefixes)) or b""
    if media_type.endswith("xml"):
        return media_type, _xml(result)
    if media_type.endswith("json"):
        return media_type, result.to_json().encode()
    if media_type == "text/csv" or result.boolean is not None:
        return media_type, result.to_csv().encode()
    rows = [[f"?{name}" for name in result.variables], *(["" if t is None else str(t) for t in r] for r in result.rows)]
    return media_type, "".join("\t".join(row) + "\n" for row in rows).encode()


def _negotiate(accept: str, offered: tuple[str, ...]) -> str:
    qualities = {}
    for item in accept.lower().split(","):
        quality = re.search(r";\s*q=([01](?:\.\d+)?)", item)
        qualities[item.partition(";")[0].strip()] = float(quality[1]) if quality else 1.0
    return max(offered, key=lambda media_type: qualities.get(media_type, 0.99 * qualities.get("*/*", 0)))


def _xml(result: QueryResult) -> bytes:
    root = Element("sparql", xmlns="http://www.w3.org/2005/sparql-results#")
    head = SubElement(root, "head")
    head.extend(Element("variable", name=name) for name in result.variables)
    if result.boolean is not None:
        SubElement(root, "boolean").text = str(result.boolean).lower()
    else:
        results = SubElement(root, "results")
        for bindings in json.loads(result.to_json())["results"]["bindings"]:
            row = SubElement(results, "result")
            for name, term in bindings.items():
                kind, value = term.pop("type"), term.pop("value")
                SubElement(SubElement(row, "binding", name=name), kind, term).text = value
    return bytes(tostring(root, "utf-8", xml_declaration=True))
