"""Bounded queues in front of the slow routes. A request takes its place before its body is read."""

import asyncio
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import anyio
from fastapi import HTTPException, Request
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..core import limits
from ..core.progress import step_guard
from .problems import problem

Result = TypeVar("Result")

# A client that stops sending would otherwise keep its place for good.
SILENT_SECONDS = 30.0
BODY_SECONDS = 300.0
_MOST_SEPARATORS = 100_000


@dataclass
class Lane:
    """One kind of work. It has its own threads, so that it can never starve the other routes of theirs."""

    paths: tuple[str, ...]
    body_bytes: int
    threads: anyio.CapacityLimiter
    under_way: int = 0


def make_lanes(queue: int) -> dict[str, Lane]:
    small = limits.SMALL_REQUEST_BYTES
    image_paths = ("/v1/classify", "/v1/tag", "/v1/preview", "/v1/search")
    return {
        "images": Lane(image_paths, limits.REQUEST_BYTES, anyio.CapacityLimiter(8)),
        "embeddings": Lane(("/v1/embeddings",), limits.EMBEDDING_REQUEST_BYTES, anyio.CapacityLimiter(4)),
        # Each waits in the pool of query processes, against its deadline.
        "sparql": Lane(("/sparql",), small, anyio.CapacityLimiter(queue)),
        "edits": Lane(("/v1/categories",), small, anyio.CapacityLimiter(1)),
    }


async def in_lane(request: Request, work: Callable[[], Result]) -> Result:
    """Run on one of the lane's threads, unless the client has given up by then."""
    request.state.has_left = False
    step_guard.set(partial(while_wanted, request))  # each request has a context of its own

    async def watch() -> None:
        while not await request.is_disconnected():
            await anyio.sleep(0.5)
        request.state.has_left = True

    async with request.state.lane.threads:
        if await request.is_disconnected():
            raise ClientDisconnect
        watcher = asyncio.create_task(watch())
        try:
            return await anyio.to_thread.run_sync(work, limiter=anyio.CapacityLimiter(1))
        finally:
            watcher.cancel()


def while_wanted(request: Request, items: Iterable[Result]) -> Iterator[Result]:
    """For work in a lane: it stops once the client has left."""
    for item in items:
        if request.state.has_left:
            raise ClientDisconnect
        yield item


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

        deadline, separators = anyio.current_time() + BODY_SECONDS, 0

        async def receive_in_time() -> Message:
            nonlocal deadline, separators
            with anyio.CancelScope(deadline=min(deadline, anyio.current_time() + SILENT_SECONDS)):
                message = await receive()
                deadline = deadline if message.get("more_body") else math.inf
                if lane is not self._lanes["images"]:  # these bodies are parsed on the event loop
                    separators += sum(map(message.get("body", b"").count, (b",", b"&")))
                if separators > _MOST_SEPARATORS:
                    raise HTTPException(413, f"The request has more than {_MOST_SEPARATORS:,} commas and ampersands.")
                return message
            raise HTTPException(408, "The request's body came too slowly.")

        scope.setdefault("state", {})["lane"] = lane
        lane.under_way += 1
        try:
            await RequestBodyLimitMiddleware(self._app, max_body_size=lane.body_bytes)(scope, receive_in_time, send)
        finally:
            lane.under_way -= 1
