"""The HTTP service."""

from .app import create_app, serve
from .live import LiveModels
from .settings import ServiceSettings

__all__ = ["LiveModels", "ServiceSettings", "create_app", "serve"]
