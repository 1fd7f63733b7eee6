"""A map's accuracy and its classes' true areas, from reference data."""

from pathlib import Path

import numpy as np

from ...core.files import FilePath
from ...core.outputs import protecting
from ...kg.graph import KnowledgeGraph
from ...kg.legends import LegendSource, load_legend
from ...kg.sources import GraphSource
from ..outputs.key import UNKNOWN
from .burning import examples_of
from .caveats import caveats
from .class_files import open_classes
from .classes import OTHER
from .comparison import Comparer, Comparison
from .estimators import Estimate, StratifiedEstimator, Values
from .records import Assessment, ClassAccuracy
from .report import check_report_path, write_report

_Z_95 = 1.96


def assess_map(
    path: FilePath,
    reference: FilePath,
    *,
    report: FilePath | None = None,
    legend: LegendSource | None = None,
    label_field: str | None = None,
    layer: str | None = None,
    examples: FilePath | None = None,
    graph: KnowledgeGraph | GraphSource = None,
    force: bool = False,
    progress: bool = False,
) -> Assessment:
    """Measure a map's accuracy, and estimate each class's area with a 95% interval (Olofsson et al., 2014).

    Args:
        path: A raster of class codes, from rskg or from any other program.
        reference: The truth: labelled points or polygons in any coordinate system, or a raster of codes on any grid.
        report: An HTML file to write, which needs no other file.
        legend: Names for the codes of the map or the reference: a file, or a bundled legend's name.
        label_field: The reference's field with each class's name or code. By default `label`, or else `class`.
        layer: The reference's layer. By default, every layer that has the field.
        examples: A file of points or polygons to leave out, besides the examples that the map records.
        graph: The graph whose synonyms match the reference's names to the map's.
        force: Replace a file that is not an earlier report.
        progress: Show a bar on a terminal.

    Example:
        >>> assessment = assess_map("landcover.tif", "checked.csv", report="accuracy.html")
        >>> assessment.overall_accuracy
        0.875
    """
    reference = Path(reference).expanduser()
    with protecting(reference, examples, legend, graph, force=force), open_classes(path) as file:
        if report is not None:
            check_report_path(Path(report).expanduser())
        named = None if legend is None else load_legend(legend)
        comparer = Comparer(file, examples_of(file, examples), named, graph, progress)
        comparison = comparer.compare(reference, label_field, layer)
        assessment = _assess(comparison, str(file.path), str(reference), file.areas.is_on_earth)
        if report is not None:
            write_report(Path(report).expanduser(), assessment, file, comparison, named)
    return assessment


def _assess(comparison: Comparison, name: str, reference: str, is_on_earth: bool) -> Assessment:
    seen, taught, items = comparison.seen, comparison.taught, comparison.classes.items
    count, is_census = len(items), comparison.design == "census"
    whole = np.array([item.area for item in items])
    strata = np.bincount(seen.mapped, seen.weights, count).astype(float) if is_census else whole
    estimator = StratifiedEstimator(seen, strata, comparison.classes.find(UNKNOWN))
    confusion = np.zeros((count, count), np.int64)
    np.add.at(confusion, (seen.mapped, seen.actual), seen.counts)
    samples = confusion.sum(axis=1) if is_census else estimator.sizes
    units = int(confusion.sum()) if is_census else len(np.unique(seen.units))
    factor = _factor(comparison.design, units, int((samples > 0).sum()))
    # Examples flatter a map's accuracy, but a census can still count their area.
    mapped = strata + np.bincount(taught.mapped, taught.weights, count) if is_census else whole
    counted = np.bincount(seen.actual, seen.weights, count) + np.bincount(taught.actual, taught.weights, count)
    shown = np.flatnonzero((mapped > 0) | (counted > 0))
    total = float(mapped.sum())

    def with_margin(estimate: Estimate | None, size: int) -> tuple[float | None, float | None]:
        return (None, None) if estimate is None else (estimate.value, _margin(estimate, factor, size))

    classes = []
    for number in shown.tolist():
        area = Estimate(counted[number] / total, 0) if is_census else estimator.area_share(number)
        shares: Values = np.array([mapped[number] / total, area.value, min(1, factor * area.standard_error)])
        is_unknown, iou = items[number].name == UNKNOWN, estimator.iou(number)
        # A class that the map lacks is surely never found, whatever the sample.
        in_truth = len(np.unique(seen.units[seen.actual == number])) if mapped[number] else 0
        classes.append(
            ClassAccuracy(
                items[number].name,
                items[number].code,
                int(samples[number]),
                *((0.0, 0.0) if is_unknown else with_margin(estimator.users_accuracy(number), int(samples[number]))),
                *with_margin(estimator.producers_accuracy(number), in_truth),
                None if iou is None else iou.value,
                *shares.tolist(),
                *((shares * total).tolist() if is_on_earth else [None] * 3),
            )
        )
    overall = estimator.overall_accuracy() or Estimate(0, 0)
    ious = [item.iou for item in classes if item.iou is not None and (item.mapped_share or item.label != OTHER)]
    assessment = Assessment(
        map=name,
        reference=reference,
        design=comparison.design,
        samples=units,
        overall_accuracy=overall.value,
        overall_margin=_margin(overall, factor, units),
        agreement=float(confusion.trace() / confusion.sum()),
        mean_iou=float(np.mean(ious)) if ious else 0.0,
        assessed_share=min(1.0, round(total / float(whole.sum()), 9)),
        classes=classes,
        confusion=confusion[np.ix_(shown, shown)].tolist(),
        proportions=estimator.proportions()[np.ix_(shown, shown)].tolist(),
        examples_left_out=int(taught.counts.sum()),
        notes=list(comparison.notes),
    )
    assessment.notes[:0] = caveats(assessment)
    return assessment


def _factor(design: str, units: int, strata: int) -> float:
    """The standard errors in a margin. A census has no sampling error, and polygons are often few."""
    from scipy.special import stdtrit

    if design == "polygons":
        return float(stdtrit(max(1, units - strata), 0.975))
    return 0.0 if design == "census" else _Z_95


def _margin(accuracy: Estimate, factor: float, size: int) -> float:
    """Where all of a sample is right or all is wrong, its variance is 0. The margin is then that of Wilson (1927)."""
    if factor and not accuracy.standard_error and size:
        return _Z_95**2 / (size + _Z_95**2)
    return min(1.0, factor * accuracy.standard_error)
