"""An assessment's figures as text, rounded to what their margins allow. The terminal and the report share them."""

import math

from ..outputs.key import UNKNOWN
from .records import Assessment, ClassAccuracy

_UNITS = {"stratified": "points", "points": "points", "polygons": "polygons", "census": "pixels"}


def evidence(assessment: Assessment) -> str:
    """Such as '500 points'."""
    unit = _UNITS[assessment.design]
    return f"{assessment.samples:,} {unit if assessment.samples > 1 else unit.removesuffix('s')}"


def percent(share: float | None, margin: float | None = None) -> str:
    """With its interval, if it has one."""
    if share is None:
        return "-"
    if not margin:
        return f"{share:.1%}"
    digits = 0 if margin >= 0.02 else 1
    low, high = 100 * max(0, share - margin), 100 * min(1, share + margin)
    return f"{share:.{digits}%} ({low:.{digits}f} to {high:.{digits}f})"


def area_unit(assessment: Assessment) -> str:
    return "% of the area" if assessment.classes[0].mapped_square_metres is None else "hectares"


def areas(item: ClassAccuracy, assessment: Assessment) -> tuple[str, str, str]:
    """The mapped area, the estimated area and its margin, in `area_unit`."""
    metres = sum(other.mapped_square_metres or 0 for other in assessment.classes)
    scale = metres / 1e4 or 100
    mapped, estimated, margin = (scale * s for s in (item.mapped_share, item.estimated_share, item.margin_share))
    # Two digits of the margin, or else four of the whole area and at least two of this one.
    step = margin / 10 if margin else min(scale / 1e3, max(mapped, estimated) / 10 or 1)
    decimals = -math.floor(math.log10(step))
    if not margin:
        decimals = max(0, decimals)
    texts = [f"{round(value, decimals):,.{max(0, decimals)}f}" for value in (mapped, estimated, margin)]
    if item.label == UNKNOWN and not estimated:
        return texts[0], "-", ""
    if margin:
        return texts[0], texts[1], f"± {texts[2]}"
    return texts[0], texts[1], "" if assessment.design == "census" else "no error seen"


def headline(assessment: Assessment) -> str:
    accuracy = percent(assessment.overall_accuracy, assessment.overall_margin)
    text = f"Overall accuracy {accuracy}, mean IoU {assessment.mean_iou:.1%}, from {evidence(assessment)}."
    intervals = "" if assessment.design == "census" else " Intervals and margins are at 95%."
    return f"{text}\nAreas are in {area_unit(assessment)}.{intervals}"


def class_table(assessment: Assessment) -> list[tuple[str, ...]]:
    truth = ("reference area", "") if assessment.design == "census" else ("estimated area", "margin")
    rows: list[tuple[str, ...]] = [("label", "user's accuracy", "producer's accuracy", "IoU", "mapped area", *truth)]
    for item in assessment.classes:
        users = percent(item.users_accuracy, item.users_margin)
        producers = percent(item.producers_accuracy, item.producers_margin)
        rows.append((item.label, users, producers, percent(item.iou), *areas(item, assessment)))
    return rows


def confusion_table(assessment: Assessment) -> list[tuple[str, ...]]:
    labels = [item.label for item in assessment.classes]
    rows = [(label, *(f"{n:,}" for n in row)) for label, row in zip(labels, assessment.confusion, strict=True)]
    return [("map \\ reference", *labels), *rows]
