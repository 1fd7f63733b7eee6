"""What the reader of an assessment must know before trusting its figures."""

from collections.abc import Iterator

import numpy as np

from ...core.errors import first_few
from ...core.notes import Note, NoteKind
from ..outputs.key import UNKNOWN
from .records import Assessment

# With fewer points than this, a class's interval is only rough.
_FEW = 20
# A reference that agrees this much better once its classes are swapped probably means other things by its codes.
_SWAPPED_GAIN = 0.4


def caveats(assessment: Assessment) -> list[Note]:
    notes = [Note(text, NoteKind.METHOD) for text in _on_design(assessment)]
    if assessment.design != "census":
        notes += [Note(text, NoteKind.WARNING) for text in _on_sizes(assessment)]
    if assessment.examples_left_out:
        unit = "point(s)" if assessment.design in ("stratified", "points") else "pixel(s)"
        text = f"Left out {assessment.examples_left_out:,} reference {unit} that the map was taught with."
        notes.append(Note(text, NoteKind.DATA))
    if _looks_swapped(assessment):
        text = "The reference agrees far better with its classes swapped. Check that its codes mean what the map's do."
        notes.append(Note(text, NoteKind.WARNING))
    return notes


def _on_design(assessment: Assessment) -> Iterator[str]:
    if assessment.design == "points":
        yield (
            "It is not known how these points were chosen. The estimates and intervals hold only if they fell at "
            "random within each class of the map. Points picked by eye flatter a map."
        )
    elif assessment.design == "polygons":
        yield (
            f"The pixels of a polygon are not independent, so the intervals rest on {assessment.samples:,} "
            f"polygon(s), not on {np.sum(assessment.confusion):,} pixels."
        )
        yield (
            "Polygons drawn by eye are not a probability sample. They avoid mixed and doubtful ground, so the true "
            "accuracy is probably lower, and the true areas may lie outside the intervals."
        )
    elif assessment.design == "census":
        yield "The reference was counted pixel by pixel, so there is no sampling error. Its own errors remain."
        if assessment.assessed_share < 1:
            share = min(assessment.assessed_share, 0.999)
            yield f"The reference covers {share:.1%} of the map. Every figure, areas too, is about that part alone."


def _on_sizes(assessment: Assessment) -> Iterator[str]:
    unit = "polygon" if assessment.design == "polygons" else "point"
    mapped = [item for item in assessment.classes if item.mapped_share]
    if missed := [item for item in mapped if not item.samples]:
        names, share = first_few([item.label for item in missed]), sum(item.mapped_share for item in missed)
        yield (
            f"No reference {unit} falls in {names} ({share:.1%} of the map). Its area stays as mapped, the accuracy "
            "of a class there is not measured, and the intervals are widened to allow for that."
        )
    if lone := [item.label for item in mapped if item.samples == 1]:
        yield f"Only one reference {unit} falls in {first_few(lone)}, so the intervals assume the most variance there."
    if few := [item.label for item in mapped if 1 < item.samples < _FEW and item.label != UNKNOWN]:
        yield f"Under {_FEW} reference {unit}s fall in {first_few(few)}, so the intervals are rough."
    matrix = np.array(assessment.confusion)
    omitted = matrix.sum(axis=0) - matrix.diagonal()
    never_missed = [item.label for item, count in zip(assessment.classes, omitted, strict=True) if not count]
    if len(mapped) > 1 and (names := first_few([label for label in never_missed if label != UNKNOWN])):
        yield (
            f"No {unit} showed {names} where the map has another class. An interval can't allow for errors that the "
            "sample never met, so such a class may be larger than its interval says."
        )


def _looks_swapped(assessment: Assessment) -> bool:
    from scipy.optimize import linear_sum_assignment

    matrix = np.array(assessment.confusion)
    best = matrix[linear_sum_assignment(matrix, maximize=True)].sum() / matrix.sum()
    return bool(best - assessment.agreement > _SWAPPED_GAIN)
