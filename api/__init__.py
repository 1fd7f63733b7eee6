"""The HTTP service."""

from .app import create_app, serve
from .settings import ServiceSettings

__all__ = ["ServiceSettings", "create_app", "serve"]
