"""Writing one subject's triples as Turtle: one object a line, in a fixed order, with values as written."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyoxigraph as ox

from .. import vocabulary as v
from .scanner import Comment

_LETTER = (
    "A-Za-z0-9_\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u02ff\u0370-\u037d\u037f-\u1fff\u2070-\u218f\u2c00-\u2fef"
    "\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufffd\U00010000-\U000effff"
)
_LOCAL_NAME = re.compile(rf"(?![.-])(?:[{_LETTER}.-]|%[0-9A-Fa-f]{{2}})*(?<!\.)")
_BARE_LITERALS = {
    v.XSD + "integer": re.compile(r"[+-]?[0-9]+"),
    v.XSD + "decimal": re.compile(r"[+-]?[0-9]*\.[0-9]+"),
    v.XSD + "double": re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)[eE][+-]?[0-9]+"),
    v.XSD + "boolean": re.compile("true|false"),
}
_NIL = ox.NamedNode(v.RDF + "nil")
_FIRST_PREDICATES = {iri: rank for rank, iri in enumerate([v.TYPE, *v.WORDS, v.BROADER])}


@dataclass
class TermWriter:
    """Writes RDF terms in the style of one file."""

    prefixes: Mapping[str, str]
    #: Blank nodes that the file names. The others are written in brackets.
    blank_labels: set[str]
    #: Language tags in the file's own letter case, which parsers fold.
    languages: Mapping[str, str]
    _iris: dict[str, str] = field(default_factory=dict)

    def term(self, node: Any) -> str:
        if isinstance(node, ox.NamedNode):
            return self.iri(node.value)
        if isinstance(node, ox.Triple):
            return f"<<( {' '.join(map(self.term, node))} )>>"
        if not isinstance(node, ox.Literal):
            return str(node)
        quoted = str(ox.Literal(node.value))
        datatype = node.datatype.value
        if node.language:
            tag = str(node).removeprefix(f"{quoted}@")
            return f"{quoted}@{self.languages.get(tag, tag)}"
        if datatype in _BARE_LITERALS and _BARE_LITERALS[datatype].fullmatch(node.value):
            return node.value
        return quoted if datatype == v.XSD + "string" else f"{quoted}^^{self.iri(datatype)}"

    def iri(self, iri: str) -> str:
        if iri not in self._iris:
            short = [
                f"{prefix}:{iri[len(namespace) :]}"
                for prefix, namespace in self.prefixes.items()
                if iri.startswith(namespace) and _LOCAL_NAME.fullmatch(iri, len(namespace))
            ]
            self._iris[iri] = min(short, key=lambda name: (len(name), name), default=f"<{iri}>")
        return self._iris[iri]


class BlockWriter:
    """Writes triples that belong together: those of one subject, and of the blank nodes inside it."""

    def __init__(
        self, triples: Iterable[ox.Triple], comments: Mapping[ox.Triple, Sequence[Comment]], terms: TermWriter
    ) -> None:
        self._comments = comments
        self._terms = terms
        self._by_subject: dict[Any, list[ox.Triple]] = defaultdict(list)
        self._uses: Counter[Any] = Counter()
        for triple in triples:
            self._by_subject[triple.subject].append(triple)
            self._uses.update(blank_nodes(triple.object))
            if isinstance(triple.object, ox.Triple):  # count its nodes twice, so that they are written with labels
                self._uses.update(blank_nodes(triple.object))

    def write(self) -> str:
        roots = [node for node in self._by_subject if not (self._is_anonymous(node) and self._uses[node])]
        return "\n\n".join(sorted(map(self._statement, roots)))

    def _statement(self, subject: Any) -> str:
        start = "[]" if self._is_anonymous(subject) else self._terms.term(subject)
        pairs = self._pairs(subject)
        lines = [start]
        for position, (text, triple) in enumerate(pairs):
            comments = list(self._comments.get(triple, ()))
            trailing = f"  {comments.pop().text}" if comments and comments[-1].trails else ""
            end = "." if position == len(pairs) - 1 else ";"
            if position == 0 and not comments:
                lines[0] += f" {text} {end}{trailing}"
            else:
                lines += [f"    {comment.text}" for comment in comments]
                lines.append(f"    {text} {end}{trailing}")
        return "\n".join(lines)

    def _pairs(self, subject: Any) -> list[tuple[str, ox.Triple]]:
        ranked = []
        for triple in self._by_subject.get(subject, ()):
            predicate = triple.predicate.value
            verb = "a" if predicate == v.TYPE else self._terms.iri(predicate)
            rank = _FIRST_PREDICATES.get(predicate, len(_FIRST_PREDICATES) + predicate.startswith(v.RELATION))
            ranked.append((rank, f"{verb} {self._object(triple.object)}", triple))
        return [(text, triple) for _, text, triple in sorted(ranked, key=lambda pair: pair[:2])]

    def _object(self, node: Any) -> str:
        if not self._is_anonymous(node):
            return "()" if node == _NIL else self._terms.term(node)
        if (items := self._list_items(node)) is not None:
            return f"( {' '.join(map(self._object, items))} )"
        inside = " ; ".join(text for text, _ in self._pairs(node))
        return f"[ {inside} ]" if inside else "[]"

    def _list_items(self, node: Any) -> list[Any] | None:
        items = []
        while self._is_anonymous(node):
            triples = self._by_subject.get(node, [])
            cell = {triple.predicate.value: triple.object for triple in triples}
            if len(triples) != 2 or cell.keys() != {v.RDF + "first", v.RDF + "rest"}:
                return None
            items.append(cell[v.RDF + "first"])
            node = cell[v.RDF + "rest"]
        return items if node == _NIL else None

    def _is_anonymous(self, node: Any) -> bool:
        return isinstance(node, ox.BlankNode) and node.value not in self._terms.blank_labels and self._uses[node] < 2


def blank_nodes(node: Any) -> Iterator[ox.BlankNode]:
    """The blank nodes in a term or a triple."""
    if isinstance(node, ox.BlankNode):
        yield node
    elif isinstance(node, ox.Triple):
        yield from blank_nodes(node.subject)
        yield from blank_nodes(node.object)
