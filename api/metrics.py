"""Prometheus metrics."""

import time
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .admission import Lane

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self, lanes: dict[str, Lane]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("rskg_requests", "Requests answered", ["route", "method", "status"], registry=registry)
        self.seconds = Histogram(
            "rskg_request_seconds", "Time to answer", ["route"], buckets=_SECONDS, registry=registry
        )
        self.images = Counter("rskg_images", "Images classified or tagged", registry=registry)
        queued = Gauge("rskg_queued_requests", "Requests waiting or running", ["lane"], registry=registry)
        for name, lane in lanes.items():
            queued.labels(name).set_function(lambda lane=lane: lane.under_way)  # type: ignore[misc]


class Measure:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        status, started = 500, time.perf_counter()

        async def watch(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, watch)
        finally:
            # Never a client's own text, which would make a series for each.
            route = getattr(scope.get("route"), "path", "unrouted")
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            self._metrics.requests.labels(route, method, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - started)
