"""`rskg serve`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from .options import Device, EncoderOption, GraphOption


def serve(
    host: Annotated[str, Option(envvar="RSKG_HOST", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(envvar="RSKG_PORT", min=0, max=65535, help="The port.")] = 8000,
    token: Annotated[str | None, Option(envvar="RSKG_TOKEN", help="A bearer token. Needed off loopback.")] = None,
    model: Annotated[
        list[Path] | None, Option(envvar="RSKG_MODELS", metavar="DIR", help="A DAN, tagger or student. Repeatable.")
    ] = None,
    index: Annotated[
        list[Path] | None, Option(envvar="RSKG_INDEXES", metavar="DIR", help="An index to search. Repeatable.")
    ] = None,
    queue: Annotated[int, Option(envvar="RSKG_QUEUE", help="Requests of one kind that may be under way.")] = 64,
    query_seconds: Annotated[float, Option(envvar="RSKG_QUERY_SECONDS", help="SPARQL's time limit, up to 30.")] = 20,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Option(envvar="RSKG_LOG_LEVEL", help="'info' logs each request.")
    ] = "info",
    vectors: Annotated[Path | None, Option(envvar="RSKG_VECTORS", metavar="DIR", help="Graph vectors.")] = None,
    encoder: EncoderOption = None,
    graph: GraphOption = None,
    device: Annotated[Device, Option(envvar="RSKG_DEVICE", help="Where to compute.")] = Device.AUTO,
) -> None:
    """Serve classification, tagging, search and the graph over HTTP, with a page for people."""
    from ..api import ServiceSettings, app
    from ..api.live import LiveModels

    settings = ServiceSettings(host, port, token, queue, query_seconds, log_level, tuple(index or ()))
    app.check_address(settings)
    app.serve(LiveModels(graph, models=model or (), vectors=vectors, encoder=encoder, device=device), settings)
