"""The statements of a Turtle file, each with its text and its triples, and reading them again after an edit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import pyoxigraph as ox

from ...core.errors import InputError
from .. import vocabulary as v
from ..sources import parse_turtle
from .scanner import Comment, Statement, comment_lines, inner_comments, statement_at

_MARK = ox.NamedNode(v.ONTOLOGY + "end-of-statement")


@dataclass(eq=False, slots=True)
class Block:
    """One statement: a directive, or a subject with its triples."""

    lead: str = "\n\n"
    #: The text in the file, or None once the statement has changed.
    text: str | None = None
    directive: Statement | None = None
    subject: Any = None
    triples: dict[ox.Triple, None] = field(default_factory=dict)
    #: The triples that it had in the file.
    stated: Iterable[ox.Triple] = ()
    #: Stands for the directives above it, which the meaning of its text depends on.
    context: int = 0
    _comments: dict[ox.Triple, list[Comment]] | None = None

    @property
    def comments(self) -> dict[ox.Triple, list[Comment]]:
        if self._comments is None:
            self._comments = defaultdict(list)
            if own := [triple for triple in self.triples if triple.subject == self.subject]:
                for position, comment in inner_comments(self.text or ""):
                    self._comments[own[min(position, len(own) - 1)]].append(comment)
        return self._comments

    def open(self) -> None:
        """Call this before changing its triples or comments. It is then written afresh."""
        if self.text is not None:
            self._comments = self.comments
            self.triples = dict(self.triples)
            self.text = None

    def keep_above(self, lines: Iterable[str]) -> None:
        if comments := as_lines(lines):
            self.lead = (self.lead if self.lead.endswith("\n") else f"{self.lead}\n") + comments

    def replace(self, changes: Mapping[ox.Triple, ox.Triple | None]) -> None:
        """Put each triple's replacement in its place, with its comments. None removes it."""
        self.open()
        comments = {old: self.comments.pop(old, []) for old in changes}
        for old in changes:
            del self.triples[old]
        for old, new in changes.items():
            if new:
                self.triples[new] = None
                self.comments[new] += comments[old]
            else:
                self.keep_above(comment.text for comment in comments[old])

    def take(self, source: Block) -> None:
        """Move another statement's triples and comments here."""
        self.open()
        source.open()
        self.keep_above(comment_lines(source.lead))
        self.triples |= source.triples
        for triple, comments in source.comments.items():
            self.comments[triple] += comments
        source.lead = ""
        source.triples = {}
        source.comments.clear()


def split_blocks(turtle: str, earlier: Sequence[Block]) -> tuple[list[Block], list[Block], str]:
    """All the statements, the new ones among them, and the text after the last. `parse_blocks` fills the new ones.

    A statement that `earlier` has, with the same text below the same directives, is taken from there.
    """
    blocks: list[Block] = []
    new: list[Block] = []
    unused: list[Block | None] = [block for block in earlier if block.text is not None]
    places = {block.text: place for place, block in enumerate(unused) if block}
    unused.append(None)
    position = place = context = 0
    while True:
        # Most often the next statement is the one that came next before, and comparing is quicker than scanning.
        block = unused[place]
        whole = f"{block.lead}{block.text}\n" if block else ""
        if block and block.context == context and turtle.startswith(whole, position):
            position += len(whole) - 1
        elif statement := statement_at(turtle, position):
            position += len(statement.lead) + len(statement.text)
            found = places.get(statement.text, -1)
            block = unused[found]
            if block and block.context == context:
                place, block.lead = found, statement.lead
            else:
                block = Block(statement.lead, statement.text, statement if statement.is_directive else None)
                block.context = context
                new.append(block)
        else:
            return blocks, new, turtle[position:]
        if block is unused[place]:
            unused[place] = None
            place += 1
        if block.directive:
            context = hash((context, block.text))
        blocks.append(block)


def set_contexts(blocks: Iterable[Block]) -> None:
    """After adding a directive that changes the meaning of no statement."""
    context = 0
    for block in blocks:
        block.context = context
        if block.directive:
            context = hash((context, block.text))


def parse_blocks(blocks: Sequence[Block], new: Sequence[Block], tail: str, blank_labels: set[str]) -> None:
    """Give each of the `new` statements among `blocks` its triples and its subject."""
    wanted = set(new)
    parsed = [block for block in blocks if block.directive or block in wanted]
    # A mark after each statement tells which triples it holds.
    ending = f"\n{_MARK} {_MARK} {_MARK} .\n"
    triples = parse_turtle("".join(f"{block.text}{ending}" for block in parsed) + tail, "")
    mark = ox.Triple(_MARK, _MARK, _MARK)
    if triples.count(mark) != len(parsed) or (triples and triples[-1] != mark):
        raise InputError("Its statements can't be told apart.")
    stream = iter(triples)
    for block in parsed:
        block.stated = block.triples = dict.fromkeys(iter(stream.__next__, mark))
        subjects = [subject for subject, _ in groupby(triple.subject for triple in block.triples)]
        if len(subjects) > 1:
            blank = (triple.object for triple in block.triples if isinstance(triple.object, ox.BlankNode))
            nested = {node for node in blank if node.value not in blank_labels}
            subjects = [subject for subject in subjects if subject not in nested]
        block.subject = next(iter(subjects), None)


def as_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
