"""Who may use the service, checked before any of a request's body is read."""

from __future__ import annotations

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ..core import limits
from .problems import problem


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """With a token, every route but /health needs it. Without one, only this machine's own programs and
    pages are answered: another site's page can reach a loopback port through the user's browser."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope["path"], Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        host = headers.get("host", "")
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), self._token.encode())
            if not is_right and path != "/health":
                detail = "Send the service's token in the header 'Authorization: Bearer TOKEN'."
                return problem(401, detail, {"WWW-Authenticate": "Bearer"})
        elif not is_loopback(_host_name(host)):
            return problem(403, "Without a token, the service answers only to localhost. Start it with --token.")
        elif headers.get("origin", f"http://{host}") != f"http://{host}":
            return problem(403, "Requests from another site's page are refused.")
        length = headers.get("content-length", "")
        if length.isdecimal() and int(length) > limits.REQUEST_BYTES:
            return problem(413, f"The request is larger than {limits.REQUEST_BYTES >> 20} MiB. Send fewer images.")
        return None


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
