"""Writing a graph in other formats."""

import io
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import pyoxigraph as ox

from ...core.errors import InputError
from ...core.files import FilePath
from ...core.outputs import protecting, write_output
from ...core.tables import delimited_text, workbook_bytes
from .. import vocabulary as v
from ..editing.saving import standard_form
from ..graph import KnowledgeGraph
from ..measurements import QUANTITIES
from ..names import local_name
from ..reader import load_graph
from ..sources import RDF_FORMATS, GraphFiles, GraphSource, locate, rdf_parser
from ..turtle.blank_nodes import canonical
from .cells import join_entities, join_looks, join_names

_CYPHER_BATCH = 1_000


def export_graph(
    graph: KnowledgeGraph | GraphSource, path: FilePath, *, table: str = "facts", force: bool = False
) -> None:
    """Write a graph in another format.

    Args:
        graph: A graph, or what `load_graph` takes. RDF formats need the file, because they hold all its triples.
        path: The file to write. Its extension names the format.
        table: What a CSV or TSV file holds: `facts`, `entities` or `relations`.
        force: Replace a file that is not an unchanged earlier export.

    Example:
        >>> export_graph("my.ttl", "entities.csv", table="entities")
    """
    path = Path(path)
    files = locate(graph.source if isinstance(graph, KnowledgeGraph) else graph)
    suffix = path.suffix.lower()
    if table not in ("facts", "entities", "relations"):
        raise InputError(f"Unknown table '{table}'. Use facts, entities or relations.")
    if suffix in RDF_FORMATS:
        if isinstance(graph, KnowledgeGraph):
            raise InputError(f"A loaded graph lacks its file's other triples. To write {path}, give `graph.source`.")
        content = _rdf(files, RDF_FORMATS[suffix])
    elif suffix in (".csv", ".tsv"):
        text = delimited_text(_sheets(load_graph(graph))[table], "," if suffix == ".csv" else "\t")
        # The byte-order mark tells Excel that the text is UTF-8. Other readers like plain ASCII without it.
        content = text.encode("ascii" if text.isascii() else "utf-8-sig")
    elif suffix == ".xlsx":
        content = workbook_bytes(_sheets(load_graph(graph)))
    elif suffix == ".graphml":
        content = _graphml(load_graph(graph))
    elif suffix == ".cypher":
        content = "".join(f"{statement};\n" for statement in _cypher(load_graph(graph))).encode()
    else:
        known = ", ".join([*RDF_FORMATS, ".csv", ".tsv", ".xlsx", ".graphml", ".cypher"])
        raise InputError(f"Can't export {path}: its extension must be one of {known}.")
    with protecting(*files.paths, force=force):
        write_output(path, "graph export", content)


def _sheets(graph: KnowledgeGraph) -> dict[str, list[list[str]]]:
    facts = [["head", "relation", "tail"]]
    facts += [[head, relation, join_entities([tail])] for head, relation, tail in map(graph.named, graph.facts)]
    entities = [["name", "kind", "label", "synonyms", "definition", "broader", "hidden names"]]
    entities[0] += ["looks", "code", "map color", *QUANTITIES]
    for entity in graph.entities.values():
        words = [entity.label, join_names(entity.synonyms), entity.definition or ""]
        broader = join_entities(map(local_name, entity.broader))
        values = [join_looks(entity.looks), entity.code or "", entity.map_color or ""]
        values += [str(dict(entity.measurements).get(quantity, "")) for quantity in QUANTITIES]
        entities.append([entity.name, entity.kind, *words, broader, join_names(entity.hidden_names), *values])
    group_names = {iri: name for name, iri in v.GROUPS.items()}
    relations = [["relation", "group", "synonyms", "definition"]]
    for term in graph.relations.values():
        group = next((group_names[iri] for iri in term.groups if iri in group_names), "")
        relations.append([term.name, group, join_names(term.synonyms), term.definition or ""])
    return {"facts": facts, "entities": entities, "relations": relations}


def _rdf(files: GraphFiles, rdf_format: ox.RdfFormat) -> bytes:
    if rdf_format == ox.RdfFormat.TURTLE:
        return standard_form(files).turtle().encode()
    with rdf_parser(files.turtle(), files.name) as parser:
        triples = [quad.triple for quad in parser]
    # JSON-LD has no empty prefix, and XML's would hide the RDF vocabulary.
    prefixes = {name or "entity": iri for name, iri in parser.prefixes.items() if ":" in iri}
    content = ox.serialize(sorted(canonical(triples), key=str), format=rdf_format, prefixes=prefixes) or b""
    if rdf_format == ox.RdfFormat.RDF_XML:
        try:
            ElementTree.fromstring(content)
        except ElementTree.ParseError as error:
            raise InputError("XML can't express one of the graph's properties or texts. Export .ttl or .nt.") from error
    return content


def _graphml(graph: KnowledgeGraph) -> bytes:
    import networkx as nx

    network = nx.MultiDiGraph()
    for iri, entity in graph.entities.items():
        network.add_node(iri, name=entity.name, label=entity.label, kind=str(entity.kind))
        network.nodes[iri].update(synonyms="; ".join(entity.synonyms), definition=entity.definition or "")
    for number, (head, relation, tail) in enumerate(graph.facts):
        network.add_edge(head, tail, key=number, relation=graph.relations[relation].name)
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
