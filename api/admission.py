"""Bounded queues in front of the slow routes. A request takes its place before its body is read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import anyio
from fastapi import HTTPException, Request
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..core import limits
from .problems import problem

Result = TypeVar("Result")

# A client that stops sending would otherwise keep its place for good.
SILENT_SECONDS = 30.0
_CLIENT_LEFT = 400


@dataclass
class Lane:
    """One kind of work. It has its own threads, so that it can never starve the other routes of theirs."""

    paths: tuple[str, ...]
    body_bytes: int
    threads: anyio.CapacityLimiter
    under_way: int = 0


def make_lanes(queue: int) -> dict[str, Lane]:
    small = limits.SMALL_REQUEST_BYTES
    return {
        "images": Lane(("/v1/classify", "/v1/tag", "/v1/preview"), limits.REQUEST_BYTES, anyio.CapacityLimiter(8)),
        "embeddings": Lane(("/v1/embeddings",), limits.EMBEDDING_REQUEST_BYTES, anyio.CapacityLimiter(4)),
        # Each waits in the pool of query processes, against its deadline.
        "sparql": Lane(("/sparql",), small, anyio.CapacityLimiter(queue)),
        "edits": Lane(("/v1/categories",), small, anyio.CapacityLimiter(1)),
    }


async def in_lane(request: Request, work: Callable[[], Result]) -> Result:
    """Run on one of the lane's threads, unless the client has given up by then."""
    async with request.state.lane.threads:
        if await request.is_disconnected():
            raise HTTPException(_CLIENT_LEFT, "The client left before its turn.")
        return await anyio.to_thread.run_sync(work, limiter=anyio.CapacityLimiter(1))


class Admission:
    def __init__(self, app: ASGIApp, lanes: dict[str, Lane], queue: int) -> None:
        self._app, self._lanes, self._queue = app, lanes, queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        lane = next((lane for lane in self._lanes.values() if scope.get("path", "").startswith(lane.paths)), None)
        if lane is None or (scope.get("method") == "GET" and lane is not self._lanes["sparql"]):
            return await self._app(scope, receive, send)
        length = Headers(scope=scope).get("content-length", "")
        if length.isdecimal() and int(length) > lane.body_bytes:
            return await problem(413, f"The request is larger than {lane.body_bytes / 2**20:g} MiB.")(
                scope, receive, send
            )
        if lane.under_way >= self._queue:
            return await problem(503, "The service's queue is full. Try again shortly.", {"Retry-After": "2"})(
                scope, receive, send
            )

        async def receive_in_time() -> Message:
            with anyio.move_on_after(SILENT_SECONDS):
                return await receive()
            raise HTTPException(408, f"Nothing of the request's body came for {SILENT_SECONDS:g} s.")

        scope.setdefault("state", {})["lane"] = lane
        lane.under_way += 1
        try:
            await RequestBodyLimitMiddleware(self._app, max_body_size=lane.body_bytes)(scope, receive_in_time, send)
        finally:
            lane.under_way -= 1
