"""An evaluation as one HTML file that loads nothing from elsewhere."""

from __future__ import annotations

import base64
import io
import json
import os
from collections import Counter
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ..core.files import write_atomically
from ..imagery import read_image
from .evaluation import Evaluation

_MISTAKES = 48
_MISTAKES_OF_A_PAIR = 4


def write_report(evaluation: Evaluation, path: str | os.PathLike[str]) -> None:
    count, predicted = len(evaluation.labels), evaluation.scores.argmax(axis=1)
    confusion = np.bincount(evaluation.truth * count + predicted, minlength=count**2).reshape(count, count)
    rows = [(label, row.tolist()) for label, row in zip(evaluation.labels, confusion, strict=True) if row.any()]
    source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        evaluation=evaluation,
        accuracies=evaluation.class_accuracies,
        rows=rows,
        mistakes=_worst_mistakes(evaluation),
        record=json.dumps(evaluation.record, indent=2, ensure_ascii=False),
    )
    write_atomically(Path(path), page.encode(errors="replace"))


def _worst_mistakes(evaluation: Evaluation) -> list[dict[str, Any]]:
    """Those that gave the true class the least, and only a few of each confusion."""
    scores, truth, labels = evaluation.scores, evaluation.truth, evaluation.labels
    predicted, true_scores = scores.argmax(axis=1), scores[np.arange(len(truth)), truth]
    mistakes: dict[str, dict[str, Any]] = {}
    shown: Counter[tuple[str, str]] = Counter()
    for row in np.argsort(true_scores):
        image, pair = evaluation.images[row], (labels[truth[row]], labels[predicted[row]])
        if (
            pair[0] != pair[1]
            and image not in mistakes
            and shown[pair] < _MISTAKES_OF_A_PAIR
            and len(mistakes) < _MISTAKES
        ):
            shown[pair] += 1
            mistakes[image] = {
                "name": Path(image).name,
                "pair": pair,
                "score": scores[row].max(),
                "jpeg": _thumbnail(image),
            }
    return list(mistakes.values())


def _thumbnail(path: str) -> str:
    image, content = read_image(path, path), io.BytesIO()
    image.thumbnail((200, 200))
    image.save(content, "JPEG", quality=85)
    return base64.b64encode(content.getvalue()).decode()
