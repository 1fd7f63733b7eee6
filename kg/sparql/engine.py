"""Read-only SPARQL 1.1 over a graph, on Oxigraph."""

import re
import secrets
import string
import textwrap
from contextlib import suppress
from itertools import count, islice
from operator import itemgetter

import pyoxigraph as ox

from ...core import limits
from ...core.errors import InputError, first_line
from .. import vocabulary as v
from ..sources import GraphSource, locate, rdf_parser
from ..turtle.blocks import Block, parse_blocks, split_blocks
from ..turtle.writer import blank_nodes
from .results import QueryResult

_REMOTE_KEYWORDS = re.compile("service|from", re.IGNORECASE)


class SparqlEngine:
    """Loads a graph once, for any number of queries. rskg's prefixes and the file's are declared.

    Args:
        graph: A Turtle file, `default` or `published`. Without one: `$RSKG_GRAPH`, else `default`.

    Example:
        >>> rows = SparqlEngine("my.ttl").query("SELECT ?part WHERE { :harbor rel:have ?part }").to_table()
    """

    def __init__(self, graph: GraphSource = None) -> None:
        files = locate(graph)
        self._source = files.name
        self._blocks: list[Block] = []
        self._load(files.turtle())

    def reload(self) -> None:
        """@private Follow the file's changes. Usually only the statements that differ are parsed."""
        turtle = locate(self._source).turtle()
        with suppress(InputError):  # loading it whole reports the error at its true line
            if self._apply_changes(turtle):
                return
        self._load(turtle)

    def prepare_reload(self) -> None:
        """@private Find the statements of the loaded text, which the first `reload` would otherwise have to do."""
        self._blocks = self._blocks or split_blocks(self._turtle, [])[0]

    def _load(self, turtle: str) -> None:
        store, counter = ox.Store(), count()
        with rdf_parser(turtle, self._source) as parser:
            store.extend(map(itemgetter(0), zip(parser, counter, strict=False)))
        self._store, self._turtle = store, turtle
        self._prefixes = v.PREFIXES | parser.prefixes
        #: More than the store holds, if the file says something twice.
        self._stated = next(counter)
        self._blocks = []

    def _apply_changes(self, turtle: str) -> bool:
        """False, with the store as it was, if the changed statements alone don't tell what to remove from it."""
        self.prepare_reload()
        earlier = self._blocks
        blocks, new, tail = split_blocks(turtle, earlier)
        gone = list(set(earlier).difference(blocks))
        if any(block.directive for block in (*gone, *new)):
            return False
        parse_blocks(earlier, gone, "", set())
        parse_blocks(blocks, new, tail, set())
        removed, added = ([triple for block in part for triple in block.triples] for part in (gone, new))
        if any(any(True for _ in blank_nodes(triple)) for triple in removed):
            return False
        if set(removed).difference(added) and self._stated != len(self._store):
            return False
        for triple in removed:
            self._store.remove(ox.Quad(*triple))
        self._store.extend(ox.Quad(*triple) for triple in added)
        self._blocks, self._turtle = blocks, turtle
        self._stated += len(added) - len(removed)
        return True

    def query(self, sparql: str, most_rows: int | None = None) -> QueryResult:
        """Run the read-only query `sparql`. A result of more than `most_rows` rows is an error."""
        limits.check_limit(len(sparql), limits.QUERY_CHARACTERS, "characters in the query")
        _check_nesting(sparql)
        most_rows = most_rows or limits.QUERY_ROWS
        try:
            self._refuse_other_sources(sparql)
            answer = self._store.query(sparql, prefixes=self._prefixes)
            if isinstance(answer, ox.QueryBoolean):
                return QueryResult([], [], self._prefixes, bool(answer))
            rows = [tuple(row) for row in islice(answer, most_rows + 1)]
        except SyntaxError as error:
            raise self._syntax_error(sparql, error) from error
        except (RuntimeError, ValueError) as error:
            raise InputError(f"The query failed: {first_line(error)}") from error
        if len(rows) > most_rows:
            raise InputError(f"The query gives more than {most_rows:,} rows. Add a LIMIT.")
        if isinstance(answer, ox.QuerySolutions):
            return QueryResult([variable.value for variable in answer.variables], rows, self._prefixes)
        return QueryResult(["subject", "predicate", "object"], rows, self._prefixes, is_graph=True)

    def _refuse_other_sources(self, sparql: str) -> None:
        """Refuse SERVICE, which opens a connection, and FROM, which names another graph.

        Oxigraph exposes no parse tree, and another parser might read the query differently. So both words are
        masked everywhere, and Oxigraph parses the result. That succeeds only if neither was used as a keyword.
        """
        if not _REMOTE_KEYWORDS.search(sparql):
            return
        # Unguessable, and of the same length so that an error's position holds.
        letters = "".join(secrets.choice(string.ascii_lowercase) for _ in "service")

        def masked(text: str) -> str:
            return _REMOTE_KEYWORDS.sub(lambda word: word[0][0] + letters[1 : len(word[0])], text)

        try:
            ox.Store().query(masked(sparql), prefixes={masked(name): iri for name, iri in self._prefixes.items()})
        except SyntaxError as error:
            if re.search(r"(?<![\w?$:/])(?:service|from)\b", sparql, re.IGNORECASE):
                raise InputError("SERVICE and FROM are refused, because a query reads only this graph.") from error
            raise

    def _syntax_error(self, sparql: str, error: SyntaxError) -> InputError:
        used = re.findall(r"(?<![\w?$])([A-Za-z][\w-]*):", re.sub(r'<[^\s<>]*>|"[^"]*"', "", sparql))
        declared = {*self._prefixes, *re.findall(r"(?i)prefix\s+([\w-]+):", sparql)}
        if unknown := [prefix for prefix in used if prefix not in declared]:
            return InputError(f"The prefix '{unknown[0]}:' is not declared. Add a PREFIX line for it.")
        reason = textwrap.shorten(str(error), 200, placeholder="...")
        return InputError(f"This is not a SPARQL SELECT, ASK, CONSTRUCT or DESCRIBE query: {reason}")


def _check_nesting(sparql: str) -> None:
    """Oxigraph parses by recursion, and running out of stack would end the process."""
    operators = re.findall(r"[({\[!|&/+*-]|<<", re.sub(r"<(?:https?://|urn:rskg:)[\w./#:%-]*>", "", sparql))
    limits.check_limit(len(operators), limits.QUERY_OPERATORS, "brackets and operators")
