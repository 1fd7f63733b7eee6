"""Who may use the service, checked before any of a request's body is read."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .problems import problem

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """With a token, every route needs it but /health and the page's own files, which hold no data. Without one,
    only this machine's own programs and pages are answered: another site's page can reach a loopback port
    through the user's browser."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(scope["path"], Headers(scope=scope)) or self._app)(scope, receive, send_guarded)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        host = headers.get("host", "")
        is_page = path == "/" and "text/html" in headers.get("accept", "")
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), self._token.encode())
            if not is_right and not (is_page or path == "/health" or path.startswith("/static/")):
                detail = "Send the service's token in the header 'Authorization: Bearer TOKEN'."
                return problem(401, detail, {"WWW-Authenticate": "Bearer"})
        elif not is_loopback(_host_name(host)):
            return problem(403, "Without a token, the service answers only to localhost. Start it with --token.")
        elif headers.get("origin", f"http://{host}") != f"http://{host}" or (
            # An image or a link sends no Origin.
            headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_page
        ):
            return problem(403, "Requests from another site's page are refused.")
        return None


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
