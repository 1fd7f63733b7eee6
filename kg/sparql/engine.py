"""Read-only SPARQL 1.1 over a graph, on Oxigraph."""

from __future__ import annotations

import re
import secrets
import string
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyoxigraph as ox

from ...core import limits
from ...core.errors import InputError, first_line
from ...core.tables import delimited_text
from .. import vocabulary as v
from ..sources import GraphSource, invalid_turtle, locate
from ..turtle.writer import Spelling

_REACHING_KEYWORDS = re.compile("service|from", re.IGNORECASE)


@dataclass(frozen=True)
class QueryResult:
    """A table of RDF terms. CONSTRUCT and DESCRIBE give a row a triple; ASK gives only `boolean`."""

    variables: list[str]
    rows: list[tuple[Any, ...]]
    prefixes: Mapping[str, str]
    boolean: bool | None = None
    is_graph: bool = False

    def serialise(self, form: ox.QueryResultsFormat) -> bytes:
        """One of the W3C's result formats, exactly. Oxigraph writes only the results that it has made or parsed,
        and these rows have been taken out to count them. So they go back in as TSV."""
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
        return delimited_text([self.variables, *([_csv_cell(term) for term in row] for row in self.rows)])

    def to_table(self) -> list[list[str]]:
        """Text for people: a header row, then IRIs with their prefixes and literals as plain values."""
        if self.boolean is not None:
            return [[str(self.boolean).lower()]]
        spelling = Spelling(self.prefixes, set(), {})

        def cell(term: Any) -> str:
            return "" if term is None else term.value if isinstance(term, ox.Literal) else spelling.term(term)

        return [self.variables, *([cell(term) for term in row] for row in self.rows)]


class SparqlEngine:
    """Loads the graph once, for any number of queries. The project's prefixes and the file's are declared."""

    def __init__(self, source: GraphSource = None) -> None:
        files = locate(source)
        self._store = ox.Store()
        parser = ox.parse(files.turtle(), ox.RdfFormat.TURTLE)
        try:
            self._store.extend(parser)
        except SyntaxError as error:
            raise invalid_turtle(files.name, error) from error
        self._prefixes = v.PREFIXES | parser.prefixes

    def query(self, sparql: str, most_rows: int | None = None) -> QueryResult:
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
        """SERVICE opens a connection and FROM names another graph. Oxigraph shows no parse tree, and another
        parser might read the query differently, so ask Oxigraph's: with those words spoilt wherever they
        stand, a query parses only if neither was a keyword."""
        if not _REACHING_KEYWORDS.search(sparql):
            return
        # Unguessable, and of the same length so that an error's position holds.
        letters = "".join(secrets.choice(string.ascii_lowercase) for _ in "service")

        def spoilt(text: str) -> str:
            return _REACHING_KEYWORDS.sub(lambda word: word[0][0] + letters[1 : len(word[0])], text)

        try:
            ox.Store().query(spoilt(sparql), prefixes={spoilt(name): iri for name, iri in self._prefixes.items()})
        except SyntaxError as error:
            if re.search(r"(?<![\w?$:/])(?:service|from)\b", sparql, re.IGNORECASE):
                raise InputError("SERVICE and FROM are refused, because a query reads only this graph.") from error
            raise

    def _syntax_error(self, sparql: str, error: SyntaxError) -> InputError:
        used = re.findall(r"(?<![\w?$])([A-Za-z][\w-]*):", re.sub(r'<[^\s<>]*>|"[^"]*"', "", sparql))
        declared = {*self._prefixes, *re.findall(r"(?i)prefix\s+([\w-]+):", sparql)}
        if unknown := [prefix for prefix in used if prefix not in declared]:
            return InputError(f"The prefix '{unknown[0]}:' is not declared. Add a PREFIX line for it.")
        return InputError(f"This is not a SPARQL SELECT, ASK, CONSTRUCT or DESCRIBE query: {_brief(error)}")


def _check_nesting(sparql: str) -> None:
    """Oxigraph parses by recursion, and running out of stack would end the process."""
    operators = re.findall(r"[({\[!|&/+*-]|<<", re.sub(r"<(?:https?://|urn:rskg:)[\w./#:%-]*>", "", sparql))
    limits.check_limit(len(operators), limits.QUERY_OPERATORS, "brackets and operators")


def _brief(error: SyntaxError) -> str:
    text = " ".join(str(error).split())
    return text if len(text) < 200 else f"{text[:200]}..."


def _tsv_cell(term: Any) -> str:
    return "" if term is None else f"<<( {term} )>>" if isinstance(term, ox.Triple) else str(term)


def _csv_cell(term: Any) -> str:
    return "" if term is None else term.value if isinstance(term, ox.Literal | ox.NamedNode) else str(term)
