"""From files and arrays to scenes, and from scenes to the chips that models see."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
