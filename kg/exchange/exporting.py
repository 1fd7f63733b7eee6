"""Writing a graph in other formats."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import pyoxigraph as ox

from ...core.errors import InputError
from ...core.outputs import protecting, write_output
from ...core.tables import delimited_text, workbook_bytes
from .. import vocabulary as v
from ..editing.saving import standard_form
from ..graph import KnowledgeGraph
from ..names import local_name
from ..reader import load_graph
from ..sources import RDF_FORMATS, GraphFiles, GraphSource, locate, parse_with_prefixes
from ..turtle.blank_nodes import canonical
from .cells import join_entities, join_names

_CYPHER_BATCH = 1_000


def export_graph(
    path: str | os.PathLike[str], source: GraphSource = None, *, table: str = "facts", force: bool = False
) -> None:
    """Write the format that the extension names. CSV and TSV hold one `table`: facts, entities or relations.
    Without `force`, the only file that it replaces is an earlier export that is unchanged."""
    path, files = Path(path), locate(source)
    suffix = path.suffix.lower()
    if table not in ("facts", "entities", "relations"):
        raise InputError(f"Unknown table '{table}'. Use facts, entities or relations.")

    # The byte-order mark tells Excel that the text is UTF-8. Other readers like plain ASCII without it.
    def delimited(graph: KnowledgeGraph, separator: str) -> bytes:
        text = delimited_text(_sheets(graph)[table], separator)
        return text.encode("ascii" if text.isascii() else "utf-8-sig")

    writers: dict[str, Callable[[KnowledgeGraph], bytes]] = {
        ".csv": lambda graph: delimited(graph, ","),
        ".tsv": lambda graph: delimited(graph, "\t"),
        ".xlsx": lambda graph: workbook_bytes(_sheets(graph)),
        ".graphml": _graphml,
        ".cypher": lambda graph: "".join(f"{statement};\n" for statement in _cypher(graph)).encode(),
    }
    if suffix not in writers and suffix not in RDF_FORMATS:
        raise InputError(f"Can't export {path}: its extension must be one of {', '.join([*RDF_FORMATS, *writers])}.")
    content = writers[suffix](load_graph(source)) if suffix in writers else _rdf(files, RDF_FORMATS[suffix])
    with protecting(*files.paths, force=force):
        write_output(path, "graph export", content)


def _sheets(graph: KnowledgeGraph) -> dict[str, list[list[str]]]:
    groups = {iri: name for name, iri in v.GROUPS.items()}
    return {
        "facts": [
            ["head", "relation", "tail"],
            *([h, r, join_entities([t])] for h, r, t in map(graph.named, graph.facts)),
        ],
        "entities": [["name", "kind", "label", "synonyms", "definition", "broader", "hidden names"]]
        + [
            [
                e.name,
                e.kind,
                e.label,
                join_names(e.synonyms),
                e.definition or "",
                join_entities(map(local_name, e.broader)),
                join_names(e.hidden_names),
            ]
            for e in graph.entities.values()
        ],
        "relations": [["relation", "group", "synonyms", "definition"]]
        + [
            [r.name, next((groups[g] for g in r.groups if g in groups), ""), join_names(r.synonyms), r.definition or ""]
            for r in graph.relations.values()
        ],
    }


def _rdf(files: GraphFiles, rdf_format: ox.RdfFormat) -> bytes:
    if rdf_format == ox.RdfFormat.TURTLE:
        return standard_form(files).turtle().encode()
    triples, declared = parse_with_prefixes(files.turtle(), files.name)
    # JSON-LD has no empty prefix, and XML's would hide the RDF vocabulary.
    prefixes = {name or "entity": iri for name, iri in declared.items() if ":" in iri}
    content = ox.serialize(sorted(canonical(triples), key=str), format=rdf_format, prefixes=prefixes) or b""
    if rdf_format == ox.RdfFormat.RDF_XML:
        try:
            ElementTree.fromstring(content)
        except ElementTree.ParseError as error:
            raise InputError("XML can't express one of the graph's properties or texts. Export .ttl or .nt.") from error
    return content


def _graphml(graph: KnowledgeGraph) -> bytes:
    import networkx as nx

    from ..structure import to_networkx

    network = to_networkx(graph)
    for iri, entity in graph.entities.items():
        network.nodes[iri].update(synonyms="; ".join(entity.synonyms), definition=entity.definition or "")
    content = io.BytesIO()
    nx.write_graphml(network, content)
    return content.getvalue()


def _cypher(graph: KnowledgeGraph) -> Iterator[str]:
    """Statements for cypher-shell. They merge, so running them twice changes nothing."""
    yield "CREATE CONSTRAINT rskg_entity_iri IF NOT EXISTS FOR (e:Entity) REQUIRE e.iri IS UNIQUE"
    actions: dict[str, list[str]] = {}
    for e in graph.entities.values():
        texts = {"iri": e.iri, "name": e.name, "label": e.label, "definition": e.definition or ""}
        fields = [f"{key}: {_quoted(text)}" for key, text in texts.items()]
        row = f"{{{', '.join(fields)}, synonyms: [{', '.join(map(_quoted, e.synonyms))}]}}"
        actions.setdefault(f"MERGE (e:Entity {{iri: row.iri}}) SET e += row, e:{e.kind.title()}", []).append(row)
    links = [(fact.head, graph.relations[fact.relation].name, fact.tail) for fact in graph.facts]
    links += [(e.iri, "broader", parent) for e in graph.entities.values() for parent in e.broader]
    for head, relation, tail in links:
        # Neo4j expands \u0060 to a backtick even inside a quoted name.
        kind = relation.upper().replace("\\", "_").replace("`", "``")
        action = f"MATCH (h:Entity {{iri: row[0]}}), (t:Entity {{iri: row[1]}}) MERGE (h)-[:`{kind}`]->(t)"
        actions.setdefault(action, []).append(f"[{_quoted(head)}, {_quoted(tail)}]")
    for action, rows in actions.items():
        for start in range(0, len(rows), _CYPHER_BATCH):
            yield "UNWIND [\n  " + ",\n  ".join(rows[start : start + _CYPHER_BATCH]) + f"\n] AS row\n{action}"


def _quoted(text: str) -> str:
    return "'" + text.translate({ord("\\"): "\\\\", ord("'"): "\\'", ord("\n"): "\\n", ord("\r"): "\\r"}) + "'"
