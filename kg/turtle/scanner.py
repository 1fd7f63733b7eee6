"""Cutting Turtle into its statements, and finding their comments, which RDF parsers throw away.

Only valid Turtle is cut rightly, so what is found here must still be parsed.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_STRING = "|".join(
    [rf"{q}{q}{q}(?:[^{q}\\]++|\\.|{q}(?!{q}{q}))*+{q}{q}{q}" for q in "\"'"]
    + [rf"{q}(?:[^{q}\\]++|\\.)*+{q}" for q in "\"'"]
)
_IRI = r'<[^\s<>"]*+>'
_COMMENT = r"\#[^\n]*+"
_WORD_PART = r"""(?:[^\s"'<\#.;,()\[\]\\]++|\\.)++"""
# A dot inside a name or a number doesn't end a statement.
_WORD = rf"{_WORD_PART}(?:\.++{_WORD_PART})*+|\.\d++"
_GAP = rf"(?:\s++|{_COMMENT})*+"
_DIRECTIVE = (
    rf"(?:@prefix|(?i:prefix)(?=[\s\#])){_GAP}(?P<prefix>[^\s:]*+):{_GAP}(?P<namespace>{_IRI})"
    rf"|@?(?i:base|version){_GAP}(?:{_IRI}|{_STRING})"
)
_TRIPLES = rf"(?:\s++|{_WORD}|{_STRING}|{_IRI}|{_COMMENT}|[^.])++\."
_STATEMENT = re.compile(
    rf"(?P<lead>{_GAP})(?P<text>(?:(?P<directive>{_DIRECTIVE})(?:{_GAP}\.)?|{_TRIPLES})(?:[ \t]*+{_COMMENT})?)",
    re.DOTALL,
)
_TOKEN = re.compile(rf"{_STRING}|{_IRI}|{_COMMENT}|{_WORD}|\S", re.DOTALL)


@dataclass(frozen=True)
class Statement:
    #: The white space and comments before it.
    lead: str
    #: With the comment that follows it on its last line.
    text: str
    is_directive: bool
    #: A prefix declaration's name and IRI.
    prefix: tuple[str, str] | None


@dataclass(frozen=True)
class Comment:
    text: str
    #: Whether it ends a line of Turtle, and is not on a line of its own.
    trails: bool


def statement_at(turtle: str, position: int) -> Statement | None:
    """The statement that starts here, or None after the last."""
    if not (match := _STATEMENT.match(turtle, position)):
        return None
    prefix = (match["prefix"], match["namespace"][1:-1]) if match["namespace"] else None
    return Statement(match["lead"], match["text"], match["directive"] is not None, prefix)


def comment_lines(gap: str) -> list[str]:
    """The comments in the text between two statements."""
    return [line.strip() for line in gap.split("\n") if line.strip()]


def inner_comments(text: str) -> Iterator[tuple[int, Comment]]:
    """A statement's comments, each with the index of the object that it is beside."""
    if "#" not in text:
        return
    depth = objects = previous_end = 0
    previous = ""
    for token in _TOKEN.finditer(text):
        if token[0].startswith("#"):
            trails = "\n" not in text[previous_end : token.start()]
            is_after_separator = depth == 0 and previous in (";", ",")
            yield objects - (trails and is_after_separator), Comment(token[0].rstrip(), trails)
        else:
            previous = token[0]
            depth += (previous in ("(", "[")) - (previous in (")", "]"))
            objects += depth == 0 and previous in (";", ",")
        previous_end = token.end()
