from .files import DEFAULT_ENCODER as DEFAULT_ENCODER
from .interface import Features as Features
from .pretrained import PretrainedEncoder as PretrainedEncoder
