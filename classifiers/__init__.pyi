from .dan.head import DanHead as DanHead
from .dan.run import DanRun as DanRun, train_dan as train_dan
from .dan.settings import DanSettings as DanSettings
from .distillation.classifier import StudentClassifier as StudentClassifier
from .distillation.settings import DkdSettings as DkdSettings
from .distillation.student import Student as Student
from .distillation.training import DkdRun as DkdRun, train_dkd as train_dkd
from .evaluation.measuring import (
    evaluate as evaluate,
    evaluate_student as evaluate_student,
    evaluate_tags as evaluate_tags,
)
from .evaluation.records import Evaluation as Evaluation
from .evaluation.report import write_report as write_report
from .evaluation.splits import (
    Splits as Splits,
    evaluate_splits as evaluate_splits,
    random_splits as random_splits,
    read_splits as read_splits,
)
from .exporting import export_model as export_model
from .models import open_classifier as open_classifier
from .results import (
    Classification as Classification,
    FactEvidence as FactEvidence,
    Method as Method,
    Prediction as Prediction,
    Tag as Tag,
    Tagging as Tagging,
)
from .tagging.head import LdGcnHead as LdGcnHead
from .tagging.label_graph import LabelGraphSettings as LabelGraphSettings
from .tagging.settings import LdGcnSettings as LdGcnSettings
from .tagging.tagger import Tagger as Tagger
from .tagging.training import LdGcnRun as LdGcnRun, train_ldgcn as train_ldgcn
from .task import Task as Task
from .zero_shot.classifier import ZeroShotClassifier as ZeroShotClassifier
