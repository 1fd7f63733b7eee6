"""The HTTP service."""

from .app import create_app, serve

__all__ = ["create_app", "serve"]
