from .assessment.assessing import assess_map as assess_map
from .assessment.records import (
    Assessment as Assessment,
    ClassAccuracy as ClassAccuracy,
    Sample as Sample,
    SampledClass as SampledClass,
)
from .assessment.sampling import sample_map as sample_map
from .distilling import train_on_tiles as train_on_tiles
from .inputs import Layout as Layout
from .mapper import make_map as make_map, preview as preview
from .outputs.summary import ClassArea as ClassArea
from .results import MapResult as MapResult
