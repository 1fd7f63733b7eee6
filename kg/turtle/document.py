"""A Turtle file that can be changed without disturbing the rest of it.

A statement that no edit touches keeps its text to the byte. One that an edit touches is written afresh in
the standard form, with its comments. `format` writes them all afresh.
"""

from __future__ import annotations

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import pyoxigraph as ox

from .. import vocabulary as v
from ..sources import parse_turtle
from .scanner import Comment, Statement, comment_lines, inner_comments, split_statements
from .writer import BlockWriter, TermWriter

_MARK = ox.NamedNode(v.ONTOLOGY + "end-of-statement")
_SECTIONS = (v.ONTOLOGY, v.RELATION, v.ENTITY, "")


@dataclass(eq=False)
class _Block:
    """One statement: a directive, or a subject with its triples."""

    lead: str = "\n\n"
    #: The original text, or None once the statement has changed.
    text: str | None = None
    directive: Statement | None = None
    subject: Any = None
    triples: dict[ox.Triple, None] = field(default_factory=dict)
    comments: dict[ox.Triple, list[Comment]] = field(default_factory=lambda: defaultdict(list))

    def keep_above(self, lines: Iterable[str]) -> None:
        if comments := _as_lines(lines):
            self.lead = (self.lead if self.lead.endswith("\n") else f"{self.lead}\n") + comments


class Document:
    def __init__(self, turtle: str, origin: str) -> None:
        parse_turtle(turtle, origin)  # reports errors at their true lines
        statements, self._tail = split_statements(turtle)
        self._blank_labels = set(re.findall(r"_:((?:[^\s\"'<#.;,()\[\]]|\.+(?=[\w-]))+)", turtle))
        self._languages = {tag.lower(): tag for tag in re.findall(r"[\"']@([a-zA-Z][a-zA-Z0-9-]*)", turtle)}
        # Parsing it again, with a mark after each statement, tells which triples each one holds.
        marked = "".join(f"{statement.text}\n{_MARK} {_MARK} {_MARK} .\n" for statement in statements)
        triples = iter(parse_turtle(marked, origin))
        mark = ox.Triple(_MARK, _MARK, _MARK)
        self._blocks = [_read_block(s, list(iter(triples.__next__, mark)), self._blank_labels) for s in statements]
        self._new: list[_Block] = []
        self._index()

    @property
    def prefixes(self) -> dict[str, str]:
        return dict(block.directive.prefix for block in self._blocks if block.directive and block.directive.prefix)

    def triples(self) -> list[ox.Triple]:
        return [triple for block in (*self._blocks, *self._new) for triple in block.triples]

    def about(self, subject: Any) -> list[ox.Triple]:
        return [t for block in self._by_subject.get(subject, ()) for t in block.triples if t.subject == subject]

    def add(self, triple: ox.Triple) -> None:
        """Add a triple, unless it is there. Its blank nodes are written by their labels."""
        if any(triple in block.triples for block in self._by_subject.get(triple.subject, ())):
            return
        self._blank_labels.update(node.value for node in triple if isinstance(node, ox.BlankNode))
        block = self._block_of(triple.subject)
        block.triples[triple] = None
        block.text = None

    def take_comments(self, other: Document, added: set[ox.Triple]) -> None:
        """Copy another file's comments on the triples that were added from it, and its spelling of language tags."""
        self._languages = other._languages | self._languages
        for source in (*other._blocks, *other._new):
            if source.subject in self._by_subject and not added.isdisjoint(source.triples):
                target = self._block_of(source.subject)
                target.keep_above(comment_lines(source.lead))
                for triple in source.comments.keys() & target.triples.keys():
                    target.comments[triple] += [c for c in source.comments[triple] if c not in target.comments[triple]]

    def rewrite(self, change: Callable[[ox.Triple], ox.Triple | None], subject: Any = None) -> None:
        """Replace each triple, or each of one subject, by what `change` gives for it. None removes it."""
        for block in list(self._by_subject.get(subject, ())) if subject else [*self._blocks, *self._new]:
            changed = {triple: change(triple) for triple in block.triples}
            if all(old == new for old, new in changed.items()):
                continue
            _drop_detached_blank_nodes(changed, self._blank_labels)
            old_comments = block.comments
            block.comments = defaultdict(list)
            block.text = None
            block.triples = {new: None for new in changed.values() if new}
            for old, comments in old_comments.items():
                if new := changed[old]:
                    block.comments[new] += comments
                else:
                    block.keep_above(comment.text for comment in comments)
            renamed = next((new.subject for old, new in changed.items() if new and old.subject == block.subject), None)
            if renamed and renamed != block.subject:
                _move(block, self._block_of(renamed))

    def remove(self, triples: Iterable[ox.Triple]) -> None:
        unwanted = set(triples)
        for subject in {triple.subject for triple in unwanted}:
            self.rewrite(lambda triple: None if triple in unwanted else triple, subject)

    def declare(self, prefixes: Mapping[str, str]) -> None:
        """Declare those prefixes whose name and namespace are both new."""
        for name, namespace in prefixes.items():
            if name in self.prefixes or namespace in self.prefixes.values():
                continue
            heading = next((n for n, block in enumerate(self._blocks) if not block.directive), len(self._blocks))
            declared = [(n, b.directive.prefix) for n, b in enumerate(self._blocks[:heading]) if b.directive]
            position = next((n for n, prefix in declared if prefix and prefix[0] > name), heading)
            block = _prefix_block(name, namespace)
            if position == 0:
                # A comment at the top of the file stays at the top.
                block.lead = self._blocks[0].lead if self._blocks else ""
                for first in self._blocks[:1]:
                    first.lead = "\n" if first.directive else "\n\n"
            self._blocks.insert(position, block)

    def format(self) -> None:
        """Put the whole file in the standard form: prefixes first, then one block a subject, in order."""
        directives = [block for block in self._blocks if block.directive]
        statements = [block for block in (*self._blocks, *self._new) if not block.directive]
        header = [line for block in directives for line in _all_comments(block)]
        others = [b.directive.text for b in directives if b.directive and not b.directive.prefix]
        prefixes = self.prefixes
        self._blocks = [_directive_block(_without_comments(text)) for text in others]
        self._blocks += [_prefix_block(name, prefixes[name]) for name in sorted(prefixes)]
        for first in self._blocks[:1]:
            first.lead = f"{_as_lines(header)}\n" if header else ""
        self._new = []
        self._index()
        loose = comment_lines(self._tail)
        for block in statements:
            if block.triples:
                _move(block, self._block_of(block.subject))
            else:
                loose += comment_lines(block.lead)
        self._tail = f"\n\n{_as_lines(loose)}" if loose else "\n"

    def turtle(self) -> str:
        parts: list[str] = []
        orphaned: list[str] = []  # the comments of statements that are gone
        terms = TermWriter({}, self._blank_labels, self._languages)
        is_rewritten = False
        for block in self._in_order():
            if block.directive and block.directive.prefix:
                prefixes = {**terms.prefixes, block.directive.prefix[0]: block.directive.prefix[1]}
                terms = TermWriter(prefixes, self._blank_labels, self._languages)
            if block.text is None and not block.triples:
                orphaned += comment_lines(block.lead)
                continue
            lead = "\n\n" + _as_lines(orphaned + comment_lines(block.lead)) if orphaned else block.lead
            # A changed statement may end in a comment, which would swallow a statement on the same line.
            if parts and "\n" not in lead and is_rewritten:
                lead = "\n"
            is_rewritten = block.text is None
            parts += [lead, block.text or BlockWriter(block.triples, block.comments, terms).write()]
            orphaned = []
        tail = "\n\n" + _as_lines(orphaned + comment_lines(self._tail)) if orphaned else self._tail
        if is_rewritten and not tail:
            tail = "\n"
        return "".join(parts) + tail

    def _in_order(self) -> Iterator[_Block]:
        """New subjects go to their places in a sorted file, and at the end of any other."""
        terms = TermWriter({}, self._blank_labels, self._languages)

        def place(block: _Block) -> tuple[int, str]:
            if isinstance(block.subject, ox.NamedNode):
                iri = block.subject.value
                return next(rank for rank, start in enumerate(_SECTIONS) if iri.startswith(start)), iri
            if block.directive:
                return -1, ""
            if getattr(block.subject, "value", None) in self._blank_labels:
                return len(_SECTIONS), str(block.subject)
            return len(_SECTIONS), BlockWriter(block.triples, {}, terms).write()

        new = sorted(self._new, key=place)
        if new and all(first <= second for first, second in pairwise(map(place, self._blocks))):
            return heapq.merge(self._blocks, new, key=place)
        return iter([*self._blocks, *new])

    def _index(self) -> None:
        self._by_subject: dict[Any, list[_Block]] = defaultdict(list)
        for block in self._blocks:
            if block.triples:
                self._by_subject[block.subject].append(block)

    def _block_of(self, subject: Any) -> _Block:
        if not self._by_subject[subject]:
            self._new.append(_Block(subject=subject))
            self._by_subject[subject].append(self._new[-1])
        return self._by_subject[subject][0]


def _read_block(statement: Statement, triples: list[ox.Triple], blank_labels: set[str]) -> _Block:
    if statement.is_directive:
        return _Block(statement.lead, statement.text, statement)
    blank = (triple.object for triple in triples if isinstance(triple.object, ox.BlankNode))
    nested = {node for node in blank if node.value not in blank_labels}
    subject = next((triple.subject for triple in triples if triple.subject not in nested), None)
    block = _Block(statement.lead, statement.text, None, subject, dict.fromkeys(triples))
    if own := [triple for triple in triples if triple.subject == subject]:
        for position, comment in inner_comments(statement.text):
            block.comments[own[min(position, len(own) - 1)]].append(comment)
    return block


def _move(source: _Block, target: _Block) -> None:
    target.keep_above(comment_lines(source.lead))
    target.triples |= source.triples
    for triple, comments in source.comments.items():
        target.comments[triple] += comments
    target.text = source.text = None
    source.lead = ""
    source.triples = {}
    source.comments.clear()


def _drop_detached_blank_nodes(changed: dict[ox.Triple, ox.Triple | None], labels: set[str]) -> None:
    """Also remove the triples that were nested in a removed triple's brackets."""
    inside = defaultdict(list)
    for triple in changed:
        inside[triple.subject].append(triple)
    removed = [old for old, new in changed.items() if new is None]
    for triple in removed:
        if isinstance(triple.object, ox.BlankNode) and triple.object.value not in labels:
            nested = inside.pop(triple.object, [])
            changed |= dict.fromkeys(nested)
            removed += nested


def _as_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _directive_block(text: str, prefix: tuple[str, str] | None = None) -> _Block:
    return _Block("\n", text, Statement("\n", text, True, prefix))


def _prefix_block(name: str, namespace: str) -> _Block:
    return _directive_block(f"@prefix {name}: <{namespace}> .", (name, namespace))


def _all_comments(directive: _Block) -> list[str]:
    return comment_lines(directive.lead) + [comment.text for _, comment in inner_comments(directive.text or "")]


def _without_comments(text: str) -> str:
    for _, comment in inner_comments(text):
        text = "".join(text.rsplit(comment.text, 1))
    return " ".join(text.split())
