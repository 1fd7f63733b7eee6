"""The classifiers."""

from .dan_head import DanHead
from .dan_run import train_dan
from .dan_training import DanSettings
from .results import Classification, Method, Prediction
from .task import Task
from .zero_shot import ZeroShotClassifier

__all__ = [
    "Classification",
    "DanHead",
    "DanSettings",
    "Method",
    "Prediction",
    "Task",
    "ZeroShotClassifier",
    "train_dan",
]
