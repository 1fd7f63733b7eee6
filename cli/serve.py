"""`rskg serve`."""

from __future__ import annotations

from typing import Annotated

from typer import Option

from .options import Device, DeviceOption, EncoderOption, GraphOption, ModelOption, VectorsOption


def serve(
    host: Annotated[str, Option(envvar="RSKG_HOST", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(envvar="RSKG_PORT", min=0, max=65535, help="The port.")] = 8000,
    token: Annotated[str | None, Option(envvar="RSKG_TOKEN", help="A bearer token. Needed off loopback.")] = None,
    model: ModelOption = None,
    vectors: VectorsOption = None,
    encoder: EncoderOption = None,
    graph: GraphOption = None,
    device: DeviceOption = Device.AUTO,
) -> None:
    """Serve classification and the graph over HTTP."""
    from ..api import app
    from ..classifiers.live import LiveClassifier

    app.check_address(host, port, token)
    app.serve(LiveClassifier(graph, model=model, vectors=vectors, encoder=encoder, device=device), host, port, token)
