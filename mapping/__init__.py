"""From a raster to a map, on one machine or on Ray."""

from .assessment.assessing import assess_map
from .assessment.records import Assessment, ClassAccuracy, Sample, SampledClass
from .assessment.sampling import sample_map
from .distilling import train_on_tiles
from .inputs import Layout
from .mapper import make_map, preview
from .outputs.summary import ClassArea
from .results import MapResult

__all__ = [
    "Assessment",
    "ClassAccuracy",
    "ClassArea",
    "Layout",
    "MapResult",
    "Sample",
    "SampledClass",
    "assess_map",
    "make_map",
    "preview",
    "sample_map",
    "train_on_tiles",
]
