"""An evaluation as one HTML file that loads nothing from elsewhere."""

import base64
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from ...core.files import FilePath
from ...core.outputs import mark, protecting, write_output
from ...imagery import Scene
from ...imagery.images import thumbnail
from .records import Evaluation

REPORT = "report"
_MISTAKES = 48
_MISTAKES_OF_A_KIND = 4


class _Mistake(NamedTuple):
    image: Scene
    label: str
    fault: str
    score: float


def write_report(evaluation: Evaluation, path: FilePath, *, force: bool = False) -> None:
    """Write the metrics and the worst mistakes as one HTML file.

    Args:
        evaluation: Of a classifier or a tagger.
        path: The file to write.
        force: Replace a file that is not an earlier report.

    Example:
        >>> write_report(evaluate(ZeroShotClassifier(), "labelled/"), "report.html")
    """
    if evaluation.is_multilabel:
        template, values, mistakes = "tags.html", {}, _wrong_tags(evaluation)
    else:
        confusion = zip(evaluation.labels, evaluation.confusion, strict=True)
        rows = [(label, row.tolist()) for label, row in confusion if row.any()]
        template, values = "classes.html", {"accuracies": evaluation.class_accuracies, "rows": rows}
        mistakes = _wrong_classes(evaluation)
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    record = json.dumps(evaluation.record, indent=2, ensure_ascii=False)
    page = templates.get_template(template).render(
        values, evaluation=evaluation, mistakes=_varied(mistakes), record=record, mark=mark(REPORT)
    )
    with protecting(*(part for image in evaluation.images for part in image.parts), force=force):
        write_output(Path(path), REPORT, page.encode(errors="replace"))


def _wrong_classes(evaluation: Evaluation) -> Iterator[_Mistake]:
    """Those that gave the true class the least come first."""
    scores, truth, labels = evaluation.scores, evaluation.truth.argmax(axis=1), evaluation.labels
    for row in np.argsort(scores[np.arange(len(truth)), truth]):
        if (predicted := scores[row].argmax()) != truth[row]:
            yield _Mistake(
                evaluation.images[row], labels[truth[row]], f"taken for {labels[predicted]}", scores[row].max()
            )


def _wrong_tags(evaluation: Evaluation) -> Iterator[_Mistake]:
    scores, truth, labels = evaluation.scores, evaluation.truth, evaluation.labels
    wrong = np.argwhere(truth != evaluation.predicted)
    for row, column in wrong[np.argsort(-np.abs(truth - scores)[tuple(wrong.T)])]:
        fault = "missed" if truth[row, column] else "tagged, but not in the table"
        yield _Mistake(evaluation.images[row], labels[column], fault, scores[row, column])


def _varied(mistakes: Iterable[_Mistake]) -> list[dict[str, Any]]:
    """The first ones, but only a few of each kind."""
    shown: dict[int, _Mistake] = {}
    kinds: Counter[tuple[str, str]] = Counter()
    for mistake in mistakes:
        kind = (mistake.label, mistake.fault)
        if id(mistake.image) not in shown and kinds[kind] < _MISTAKES_OF_A_KIND and len(shown) < _MISTAKES:
            kinds[kind] += 1
            shown[id(mistake.image)] = mistake
    return list(map(_as_card, shown.values()))


def _as_card(mistake: _Mistake) -> dict[str, Any]:
    name, jpeg = mistake.image.name, base64.b64encode(thumbnail(mistake.image, 200, "JPEG")).decode()
    return mistake._asdict() | {"image": name, "name": Path(name).name, "jpeg": jpeg}
