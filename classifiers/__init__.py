"""The classifiers. Each name loads its libraries on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.lazy import lazy_names
from .results import Classification, Method, Prediction, Tag, Tagging

if TYPE_CHECKING:
    from .dan.head import DanHead
    from .dan.run import train_dan
    from .dan.training import DanSettings
    from .distillation.evaluation import evaluate_student
    from .distillation.inference import StudentClassifier
    from .distillation.settings import DkdSettings
    from .distillation.student import Student
    from .distillation.training import train_dkd
    from .evaluation import evaluate, evaluate_splits
    from .exporting import export_model
    from .models import open_classifier
    from .report import write_report
    from .tagging.evaluation import evaluate_tags
    from .tagging.head import LdGcnHead
    from .tagging.label_graph import LabelGraphSettings
    from .tagging.label_graph_files import write_label_graph
    from .tagging.settings import LdGcnSettings
    from .tagging.tagger import Tagger
    from .tagging.training import train_ldgcn
    from .task import Task
    from .zero_shot import ZeroShotClassifier

__all__ = [
    "Classification",
    "DanHead",
    "DanSettings",
    "DkdSettings",
    "LabelGraphSettings",
    "LdGcnHead",
    "LdGcnSettings",
    "Method",
    "Prediction",
    "Student",
    "StudentClassifier",
    "Tag",
    "Tagger",
    "Tagging",
    "Task",
    "ZeroShotClassifier",
    "evaluate",
    "evaluate_splits",
    "evaluate_student",
    "evaluate_tags",
    "export_model",
    "open_classifier",
    "train_dan",
    "train_dkd",
    "train_ldgcn",
    "write_label_graph",
    "write_report",
]

_LAZY = {
    "dan.head": ["DanHead"],
    "dan.run": ["train_dan"],
    "dan.training": ["DanSettings"],
    "distillation.evaluation": ["evaluate_student"],
    "distillation.inference": ["StudentClassifier"],
    "distillation.settings": ["DkdSettings"],
    "distillation.student": ["Student"],
    "distillation.training": ["train_dkd"],
    "evaluation": ["evaluate", "evaluate_splits"],
    "report": ["write_report"],
    "exporting": ["export_model"],
    "models": ["open_classifier"],
    "tagging.evaluation": ["evaluate_tags"],
    "tagging.head": ["LdGcnHead"],
    "tagging.label_graph": ["LabelGraphSettings"],
    "tagging.label_graph_files": ["write_label_graph"],
    "tagging.settings": ["LdGcnSettings"],
    "tagging.tagger": ["Tagger"],
    "tagging.training": ["train_ldgcn"],
    "task": ["Task"],
    "zero_shot": ["ZeroShotClassifier"],
}

__getattr__ = lazy_names(__name__, _LAZY)
