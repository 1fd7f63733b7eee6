"""What a user should know about how a request was understood."""

from enum import StrEnum
from typing import Self


class NoteKind(StrEnum):
    """What a note is about."""

    #: How a label or a name was understood.
    LABEL = "label"
    #: What a method had to go without.
    METHOD = "method"
    #: Which bands and scaling were used.
    RENDERING = "rendering"
    #: Images or areas that were left out, or that flatter a result.
    DATA = "data"
    #: What an edit of the graph did besides what was asked.
    EDIT = "edit"
    #: Something in the input that is probably a mistake.
    WARNING = "warning"


class Note(str):
    """A sentence for people, with a `kind` for programs. `subject` is the label that it is about, if any."""

    kind: NoteKind
    subject: str | None

    def __new__(cls, text: str, kind: NoteKind = NoteKind.LABEL, subject: str | None = None) -> Self:
        note = super().__new__(cls, text)
        note.kind = kind
        note.subject = subject
        return note
