"""Putting the service together and running it."""

import asyncio
import ctypes
import gc
import logging
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from threadpoolctl import threadpool_limits

from ..core.errors import InputError
from ..kg.sources import locate
from ..kg.sparql.pool import QueryPool
from . import (
    category_routes,
    embedding_routes,
    graph_routes,
    image_routes,
    search_routes,
    service_routes,
    sparql_routes,
)
from .admission import Admission, make_lanes
from .guard import Guard, is_loopback
from .live import LiveModels
from .metrics import Measure, Metrics
from .problems import answer_errors_with_problems
from .settings import ServiceSettings

_STOP_SECONDS = 60
_TRIM_SECONDS = 3

_log = logging.getLogger(__name__)


def create_app(live: LiveModels, settings: ServiceSettings | None = None) -> FastAPI:
    """The service as an ASGI application, for a server of your own.

    Args:
        live: What to serve.
        settings: Its token and limits.

    Example:
        >>> app = create_app(LiveModels("my.ttl"))
    """
    settings = settings or ServiceSettings()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        trimming = asyncio.create_task(_return_freed_memory())
        yield
        trimming.cancel()
        app.state.queries.close()

    # FastAPI's documentation pages load scripts from the network, so only the schema is served.
    app = FastAPI(title="rskg", version=version("rskg"), docs_url=None, redoc_url=None, lifespan=lifespan)
    lanes = make_lanes(settings.queue)
    app.state.live, app.state.metrics = live, Metrics(lanes)
    app.state.queries = QueryPool(live.graph_source, settings.query_seconds)
    for routes in (service_routes, image_routes, graph_routes, embedding_routes, category_routes, sparql_routes):
        app.include_router(routes.router)
    app.state.indexes = search_routes.open_indexes(settings.indexes, live)
    app.include_router(search_routes.router)
    app.mount("/static", StaticFiles(directory=service_routes.STATIC))
    _untuple(app.openapi())
    answer_errors_with_problems(app)
    app.add_middleware(Admission, lanes=lanes, queue=settings.queue)
    app.add_middleware(Guard, token=settings.token)
    app.add_middleware(Measure, metrics=app.state.metrics)
    return app


async def _return_freed_memory() -> None:
    """glibc keeps what each thread has freed, which after a burst of images is hundreds of megabytes."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    while trim:
        await asyncio.sleep(_TRIM_SECONDS)
        await asyncio.to_thread(trim, 0)


def _untuple(schema: object) -> None:
    """A fact is three strings. Many OpenAPI tools can't read that as `prefixItems`, but all can as `items`."""
    if isinstance(schema, dict) and "prefixItems" in schema:
        schema["items"] = schema.pop("prefixItems")[0]
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        _untuple(part)


def check_address(settings: ServiceSettings) -> None:
    """Refuse an address that is unsafe or taken. Call it before the models load, which takes a while."""
    if not is_loopback(settings.host) and not settings.token:
        raise InputError(f"Other machines could reach {settings.host}, so the service needs --token or RSKG_TOKEN.")
    _listen(settings.host, settings.port).close()


def serve(live: LiveModels, settings: ServiceSettings | None = None) -> None:
    """Serve until stopped, then finish the requests under way. The port opens only once the models are loaded.

    Args:
        live, settings: As for `create_app`.

    Example:
        >>> serve(LiveModels("my.ttl"))  # doctest: +SKIP
    """
    settings = settings or ServiceSettings()
    check_address(settings)
    graph = locate(live.graph_source)
    live.warm_up()
    app = create_app(live, settings)
    config = uvicorn.Config(app, log_level=settings.log_level, timeout_graceful_shutdown=_STOP_SECONDS, ws="none")
    # A full collection would walk the libraries' million objects, and stall every request meanwhile.
    gc.freeze()
    try:
        # numpy's threads spin for a while after each small product, on the cores that the encoder needs next.
        with threadpool_limits(1, "blas"), _listen(settings.host, settings.port) as listener:
            shown = f"[{settings.host}]" if ":" in settings.host else settings.host
            _log.info("Serving the graph %s%s", graph.name, ", which is read-only" if graph.is_bundled else "")
            _log.info("Ready at http://%s:%d", shown, listener.getsockname()[1])
            uvicorn.Server(config).run([listener])
    finally:
        gc.unfreeze()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Can't listen on {host}, port {port}: {error.strerror}. Try another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
