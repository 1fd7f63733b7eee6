"""A Turtle file that can be changed without disturbing the rest of it.

A statement that no edit touches keeps its text to the byte. One that an edit touches is written afresh in
the standard form, with its comments. `format` writes them all afresh.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import pyoxigraph as ox

from ...core.errors import InputError
from .. import vocabulary as v
from ..sources import parse_turtle
from .blocks import Block, as_lines, parse_blocks, set_contexts, split_blocks
from .scanner import Statement, comment_lines, inner_comments
from .writer import BlockWriter, TermWriter

_SECTIONS = (v.ONTOLOGY, v.RELATION, v.ENTITY, "")
_BLANK_LABEL = re.compile(r"_:((?:[^\s\"'<#.;,()\[\]]|\.+(?=[\w-]))+)")
_LANGUAGE_TAG = re.compile(r"@(?<=[\"']@)([a-zA-Z][a-zA-Z0-9-]*)")

#: Gives a triple's replacement. None removes it.
Change = Callable[[ox.Triple], ox.Triple | None]


class Document:
    def __init__(self, turtle: str, origin: str) -> None:
        self._origin = origin
        self._blank_labels: set[str] = set()
        self._languages: dict[str, str] = {}
        #: The statements of the text that was last read.
        self._read: list[Block] = []
        self._blocks: list[Block] = []
        self._new: list[Block] = []
        self._by_subject: dict[Any, dict[Block, None]] = defaultdict(dict)
        self._mentions: dict[Any, list[tuple[Block, ox.Triple]]] | None = None
        self.read(turtle)

    def read(self, turtle: str) -> tuple[list[ox.Triple], list[ox.Triple]]:
        """Become this text, whatever was edited. Only the statements that differ from the last text are parsed.

        Returns the triples of the last text's statements that are gone, and those of the new statements.
        """
        blocks, new, tail = split_blocks(turtle, self._blocks)
        new_text = "\n".join(block.text or "" for block in new)
        self._blank_labels.update(_BLANK_LABEL.findall(new_text))
        self._languages |= {tag.lower(): tag for tag in _LANGUAGE_TAG.findall(new_text)}
        try:
            parse_blocks(blocks, new, tail, self._blank_labels)
        except InputError as error:
            parse_turtle(turtle, self._origin)  # reports errors at their true lines
            raise InputError(f"{self._origin} uses Turtle that rskg can't edit. {error}") from error
        places = {block: place for place, block in enumerate(blocks)}
        gone = [block for block in (*self._read, *self._new) if block not in places]
        self._read, self._blocks, self._new, self._tail = blocks, list(blocks), [], tail
        for block in gone:
            self._by_subject[block.subject].pop(block, None)
            block.triples = {}
        for block in new:
            self._by_subject[block.subject][block] = None
            self._note_mentions(block, block.triples)
        for subject in {block.subject for block in new}:
            self._by_subject[subject] = dict.fromkeys(sorted(self._by_subject[subject], key=places.__getitem__))
        return [t for block in gone for t in block.stated], [t for block in new for t in block.stated]

    @property
    def prefixes(self) -> dict[str, str]:
        return dict(block.directive.prefix for block in self._blocks if block.directive and block.directive.prefix)

    def triples(self) -> list[ox.Triple]:
        return [triple for block in (*self._blocks, *self._new) for triple in block.triples]

    def rewritten(self) -> list[ox.Triple]:
        """The triples of the statements that were changed or added since the text was read."""
        return [triple for block in (*self._blocks, *self._new) if block.text is None for triple in block.triples]

    def about(self, subject: Any) -> list[ox.Triple]:
        return [t for block in self._by_subject.get(subject, ()) for t in block.triples if t.subject == subject]

    def mentioning(self, node: Any) -> list[ox.Triple]:
        """The triples that have the node in any place."""
        return [triple for triples in self._holding(node).values() for triple in triples]

    def __contains__(self, triple: ox.Triple) -> bool:
        return any(triple in block.triples for block in self._by_subject.get(triple.subject, ()))

    def add(self, triple: ox.Triple) -> None:
        """Add a triple, unless it is there. Its blank nodes are written by their labels."""
        if triple in self:
            return
        self._blank_labels.update(node.value for node in triple if isinstance(node, ox.BlankNode))
        block = self._block_of(triple.subject)
        block.open()
        block.triples[triple] = None
        self._note_mentions(block, [triple])

    def take_comments(self, other: Document, added: set[ox.Triple]) -> None:
        """Copy another file's comments on the triples that were added from it, and its spelling of language tags."""
        self._languages = other._languages | self._languages
        for source in (*other._blocks, *other._new):
            if self._by_subject.get(source.subject) and not added.isdisjoint(source.triples):
                target = self._block_of(source.subject)
                target.open()
                target.keep_above(comment_lines(source.lead))
                for triple in source.comments.keys() & target.triples.keys():
                    target.comments[triple] += [c for c in source.comments[triple] if c not in target.comments[triple]]

    def rewrite(self, change: Change, subject: Any = None) -> None:
        """Replace each triple, or each of one subject, by what `change` gives for it."""
        for block in list(self._by_subject.get(subject, ())) if subject else [*self._blocks, *self._new]:
            self._change(block, block.triples, change)

    def rewrite_mentions(self, change: Change, node: Any) -> None:
        """Like `rewrite`, for the triples that have the node in any place. It takes time only for those."""
        for block, triples in self._holding(node).items():
            self._change(block, triples, change)

    def remove(self, triples: Iterable[ox.Triple]) -> None:
        unwanted = defaultdict(list)
        for triple in dict.fromkeys(triples):
            for block in self._by_subject.get(triple.subject, ()):
                if triple in block.triples:
                    unwanted[block].append(triple)
        for block, own in unwanted.items():
            self._change(block, own, lambda _: None)

    def declare(self, prefixes: Mapping[str, str]) -> None:
        """Declare those prefixes whose name and namespace are both new."""
        known = self.prefixes
        for name, namespace in prefixes.items():
            if name in known or namespace in known.values():
                continue
            known[name] = namespace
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
            set_contexts(self._blocks)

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
            first.lead = f"{as_lines(header)}\n" if header else ""
        self._new = []
        self._by_subject.clear()
        self._mentions = None
        loose = comment_lines(self._tail)
        for block in statements:
            if block.triples:
                self._block_of(block.subject).take(block)
            else:
                loose += comment_lines(block.lead)
        self._tail = f"\n\n{as_lines(loose)}" if loose else "\n"

    def turtle(self) -> str:
        parts: list[str] = []
        orphaned: list[str] = []  # the comments of statements that are gone
        terms = TermWriter({}, self._blank_labels, self._languages)
        is_rewritten = False
        for block in self._in_order():
            if block.text and not (block.directive or orphaned or is_rewritten):
                parts += (block.lead, block.text)
                continue
            if block.directive and block.directive.prefix:
                prefixes = {**terms.prefixes, block.directive.prefix[0]: block.directive.prefix[1]}
                terms = TermWriter(prefixes, self._blank_labels, self._languages)
            if block.text is None and not block.triples:
                orphaned += comment_lines(block.lead)
                continue
            lead = "\n\n" + as_lines(orphaned + comment_lines(block.lead)) if orphaned else block.lead
            # A changed statement may end in a comment, which would swallow a statement on the same line.
            if parts and "\n" not in lead and is_rewritten:
                lead = "\n"
            is_rewritten = block.text is None
            parts += [lead, block.text or BlockWriter(block.triples, block.comments, terms).write()]
            orphaned = []
        tail = "\n\n" + as_lines(orphaned + comment_lines(self._tail)) if orphaned else self._tail
        if is_rewritten and not tail:
            tail = "\n"
        return "".join(parts) + tail

    def _in_order(self) -> list[Block]:
        """New subjects go to their places in a sorted file, and at the end of any other."""
        terms = TermWriter({}, self._blank_labels, self._languages)

        def place(block: Block) -> tuple[int, str]:
            if isinstance(block.subject, ox.NamedNode):
                iri = block.subject.value
                return next(rank for rank, start in enumerate(_SECTIONS) if iri.startswith(start)), iri
            if block.directive:
                return -1, ""
            if getattr(block.subject, "value", None) in self._blank_labels:
                return len(_SECTIONS), str(block.subject)
            return len(_SECTIONS), BlockWriter(block.triples, {}, terms).write()

        new = sorted(self._new, key=place)
        if not new or any(first > second for first, second in pairwise(map(place, self._blocks))):
            return [*self._blocks, *new]
        merged: list[Block] = []
        start = 0
        for block in new:
            end = bisect_right(self._blocks, place(block), start, key=place)
            merged += [*self._blocks[start:end], block]
            start = end
        return merged + self._blocks[start:]

    def _block_of(self, subject: Any) -> Block:
        if not self._by_subject[subject]:
            self._new.append(Block(subject=subject))
            self._by_subject[subject][self._new[-1]] = None
        return next(iter(self._by_subject[subject]))

    def _change(self, block: Block, triples: Iterable[ox.Triple], change: Change) -> None:
        changes = {old: new for old in triples if (new := change(old)) != old}
        if not changes:
            return
        _drop_detached_blank_nodes(block, changes, self._blank_labels)
        block.replace(changes)
        renamed = next((new.subject for old, new in changes.items() if new and old.subject == block.subject), None)
        if renamed and renamed != block.subject:
            self._note_mentions(self._block_of(renamed), block.triples)
            self._block_of(renamed).take(block)
        else:
            self._note_mentions(block, filter(None, changes.values()))

    def index_mentions(self) -> dict[Any, list[tuple[Block, ox.Triple]]]:
        """Where each node stands, other than as a statement's subject. Entries stay when their triples go."""
        if self._mentions is None:
            self._mentions = defaultdict(list)
            for block in (*self._blocks, *self._new):
                self._note_mentions(block, block.triples)
        return self._mentions

    def _note_mentions(self, block: Block, triples: Iterable[ox.Triple]) -> None:
        if self._mentions is not None:
            for triple in triples:
                place = block, triple
                for node in _named_nodes(triple):
                    if node != block.subject:
                        self._mentions[node].append(place)

    def _holding(self, node: Any) -> dict[Block, dict[ox.Triple, None]]:
        found: dict[Block, dict[ox.Triple, None]] = defaultdict(dict)
        for block in self._by_subject.get(node, ()):
            found[block] = {triple: None for triple in block.triples if node in _named_nodes(triple)}
        for block, triple in self.index_mentions().get(node, ()):
            if triple in block.triples:
                found[block][triple] = None
        return found


def _named_nodes(triple: ox.Triple) -> Iterator[ox.NamedNode]:
    for node in (triple.subject, triple.predicate, triple.object):
        if isinstance(node, ox.NamedNode):
            yield node
        elif isinstance(node, ox.Triple):
            yield from _named_nodes(node)


def _drop_detached_blank_nodes(block: Block, changes: dict[ox.Triple, ox.Triple | None], labels: set[str]) -> None:
    """Also remove the triples that were nested in a removed triple's brackets."""
    removed = [old for old, new in changes.items() if new is None and isinstance(old.object, ox.BlankNode)]
    inside = defaultdict(list)
    for triple in block.triples if removed else ():
        inside[triple.subject].append(triple)
    for triple in removed:
        if isinstance(triple.object, ox.BlankNode) and triple.object.value not in labels:
            nested = inside.pop(triple.object, [])
            changes |= dict.fromkeys(nested)
            removed += nested


def _directive_block(text: str, prefix: tuple[str, str] | None = None) -> Block:
    return Block("\n", text, Statement("\n", text, True, prefix))


def _prefix_block(name: str, namespace: str) -> Block:
    return _directive_block(f"@prefix {name}: <{namespace}> .", (name, namespace))


def _all_comments(directive: Block) -> list[str]:
    return comment_lines(directive.lead) + [comment.text for _, comment in inner_comments(directive.text or "")]


def _without_comments(text: str) -> str:
    for _, comment in inner_comments(text):
        text = "".join(text.rsplit(comment.text, 1))
    return " ".join(text.split())
