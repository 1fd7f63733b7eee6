"""Read-only SPARQL 1.1 over a graph, on Oxigraph."""

import re
import secrets
import string
import textwrap
from itertools import islice

import pyoxigraph as ox

from ...core import limits
from ...core.errors import InputError, first_line
from .. import vocabulary as v
from ..sources import GraphSource, locate, rdf_parser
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
        self._store = ox.Store()
        with rdf_parser(files.turtle(), files.name) as parser:
            self._store.extend(parser)
        self._prefixes = v.PREFIXES | parser.prefixes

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
