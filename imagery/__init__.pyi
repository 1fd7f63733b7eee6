from .containers import Member as Member
from .folders import find_classes as find_classes
from .images import read_image as read_image
from .rendering import Rendering as Rendering
from .scenes import ImageBytes as ImageBytes, Scene as Scene
from .stac import StacSearch as StacSearch
