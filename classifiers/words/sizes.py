"""Which categories are too small to be seen in imagery of a known pixel size."""

from collections.abc import Sequence
from dataclasses import replace

from ...core.errors import InputError
from ...core.notes import Note, NoteKind
from ...kg.measurements import SIZE
from .candidates import Candidate, Candidates

#: Across fewer pixels than this, a thing has no shape.
FEWEST_PIXELS = 5


def is_too_small(candidate: Candidate, pixel_metres: float) -> bool:
    """Whether even a large one is. A candidate with no size, such as water, never is."""
    size = dict(candidate.measurements).get(SIZE)
    return size is not None and size.high < FEWEST_PIXELS * pixel_metres


def size_notes(candidates: Sequence[Candidate], pixel_metres: float, *, are_named: bool) -> list[Note]:
    small = [candidate for candidate in candidates if is_too_small(candidate, pixel_metres)]
    pixels = f"{FEWEST_PIXELS} pixels of {float(f'{pixel_metres:.2g}'):g} m"
    if are_named or len(small) == len(candidates):
        sizes = [(candidate.label, dict(candidate.measurements)[SIZE]) for candidate in small]
        return [
            Note(f"'{label}' measures {size} m, under {pixels}, so it is hard to find.", NoteKind.WARNING, label)
            for label, size in sizes
        ]
    text = f"Categories that measure under {pixels} are left out: {len(small)} of {len(candidates)}."
    return [Note(text, NoteKind.METHOD)] if small else []


def visible_positions(candidates: Sequence[Candidate], pixel_metres: float) -> list[int]:
    """Those that are large enough or, if none is, all."""
    positions = range(len(candidates))
    return [n for n in positions if not is_too_small(candidates[n], pixel_metres)] or list(positions)


def for_pixel_size(candidates: Candidates, pixel_metres: float) -> Candidates:
    """Named candidates that are too small get a note. The graph's own are left out."""
    if not 0 < pixel_metres < float("inf"):
        raise InputError(f"The pixel size must be a number of metres above 0, not {pixel_metres}.")
    items = candidates.items
    notes = [*candidates.notes, *size_notes(items, pixel_metres, are_named=candidates.are_named)]
    kept = items if candidates.are_named else [items[n] for n in visible_positions(items, pixel_metres)]
    left_out = {item.iri for item in items} - {item.iri for item in kept}
    return replace(candidates, items=kept, notes=notes, left_out=frozenset(left_out))
