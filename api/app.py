"""Putting the service together and running it."""

from __future__ import annotations

import logging
import socket
from importlib.metadata import version

import uvicorn
from anyio import CapacityLimiter
from fastapi import FastAPI
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from ..classifiers.live import LiveClassifier
from ..core import limits
from ..core.errors import InputError
from .guard import Guard, is_loopback
from .problems import answer_errors_with_problems
from .routes import router

_log = logging.getLogger(__name__)


def create_app(live: LiveClassifier, *, token: str | None = None) -> FastAPI:
    # FastAPI's documentation pages load scripts from the network, so only the schema is served.
    app = FastAPI(title="rskg", version=version("rskg"), docs_url=None, redoc_url=None)
    app.state.live = live
    app.state.inference = CapacityLimiter(2)
    app.include_router(router)
    answer_errors_with_problems(app)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=limits.REQUEST_BYTES)
    app.add_middleware(Guard, token=token)
    return app


def check_address(host: str, port: int, token: str | None) -> None:
    """Refuse an address that is unsafe or taken. Call it before the models load, which takes a while."""
    if not is_loopback(host) and not token:
        raise InputError(f"Other machines could reach {host}, so the service needs --token or RSKG_TOKEN.")
    _listen(host, port).close()


def serve(live: LiveClassifier, host: str = "127.0.0.1", port: int = 8000, token: str | None = None) -> None:
    """Serve until stopped. The port opens only once the models are loaded."""
    check_address(host, port, token)
    live.current().warm_up()
    with _listen(host, port) as listener:
        shown = f"[{host}]" if ":" in host else host
        _log.info("Ready at http://%s:%d", shown, listener.getsockname()[1])
        uvicorn.Server(uvicorn.Config(create_app(live, token=token))).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Can't listen on {host}, port {port}: {error.strerror}. Try another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
