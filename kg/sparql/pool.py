"""SPARQL with a deadline. Oxigraph can't be interrupted, so queries run in processes that can be killed."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

from ...core import limits
from ...core.errors import InputError, RskgError
from ...core.files import file_stamps
from ..sources import locate
from .engine import SparqlEngine
from .results import serialise

_PROCESSES = 2


class QueryTimeoutError(RskgError):
    """A query ran for too long."""


class QueryBusyError(RskgError):
    """Other queries kept one waiting for too long."""


class QueryPool:
    def __init__(self, source: str, seconds: float) -> None:
        self._source = source
        self._seconds = seconds
        self._started: set[subprocess.Popen[bytes]] = set()
        self._idle: queue.LifoQueue[subprocess.Popen[bytes] | None] = queue.LifoQueue()
        for _ in range(_PROCESSES):
            self._idle.put(None)

    def query(self, sparql: str, accept: str) -> tuple[str, bytes]:
        """The media type and the content of the answer, for the graph as its file is now."""
        limits.check_limit(len(sparql), limits.QUERY_CHARACTERS, "characters in the query")
        try:
            process = self._idle.get(timeout=min(max(limits.QUERY_SECONDS - self._seconds, 0.5), 10))
        except queue.Empty as error:
            raise QueryBusyError("Other queries are taking a long time. Try again shortly.") from error
        deadline = time.monotonic() + self._seconds
        try:
            process = process if process and process.poll() is None else self._start()
            kind, content = _exchange(process, json.dumps([sparql, accept]).encode(), deadline)
        finally:
            self._idle.put(process)
        if not kind and time.monotonic() >= deadline:
            raise QueryTimeoutError(f"The query was stopped after {self._seconds:g} s. Narrow it, or add a LIMIT.")
        if kind in ("", "error"):
            raise InputError(content.decode() or "The query needs too much memory. Narrow it, or add a LIMIT.")
        return kind, content

    def close(self) -> None:
        for process in list(self._started):
            _end(process)

    def _start(self) -> subprocess.Popen[bytes]:
        for process in [process for process in list(self._started) if process.poll() is not None]:
            _end(process)
            self._started.discard(process)
        # -P keeps the working folder's files from being imported.
        command = [sys.executable, "-P", "-m", __name__, self._source, str(self._seconds)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self._started.add(process)
        return process


def _exchange(process: subprocess.Popen[bytes], request: bytes, deadline: float) -> tuple[str, bytes]:
    """Send a request, and read the answer's media type and content. Both are empty if the process has ended."""
    assert process.stdin and process.stdout
    timer = threading.Timer(deadline - time.monotonic(), process.kill)
    timer.start()
    try:
        process.stdin.write(request + b"\n")
        process.stdin.flush()
        kind, size = process.stdout.readline().split()
        if len(content := process.stdout.read(int(size))) == int(size):
            return kind.decode(), content
    except (OSError, ValueError):
        pass
    finally:
        timer.cancel()
    _end(process)
    return "", b""


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(OSError), process:
        pass


def _answer_queries(source: str, seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the service stops this process after its last answer
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (limits.QUERY_MEMORY, limits.QUERY_MEMORY))
        os.nice(5)
    engine = loaded = None
    for line in sys.stdin.buffer:
        if sys.platform != "win32":
            signal.alarm(int(seconds) + 2)  # in case the service itself is killed
        sparql, accept = json.loads(line)
        try:
            stamps = file_stamps(locate(source).paths)
            if engine is None:
                engine = SparqlEngine(source)
            elif stamps != loaded:
                engine.reload()
            loaded = stamps
            kind, content = serialise(engine.query(sparql, limits.SERVED_ROWS), accept)
            limits.check_limit(len(content), limits.SERVED_BYTES, "bytes in the result")
        except (RskgError, ValueError, OSError) as error:  # some formats can't hold every kind of term
            kind, content = "error", (str(error) or "The query failed.").encode(errors="replace")
        if sys.platform != "win32":
            signal.alarm(0)
        sys.stdout.buffer.write(f"{kind} {len(content)}\n".encode() + content)
        sys.stdout.buffer.flush()
        if engine:
            engine.prepare_reload()


if __name__ == "__main__":
    _answer_queries(sys.argv[1], float(sys.argv[2]))
