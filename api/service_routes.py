"""Readiness, metrics and the page."""

from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel

from .dependencies import Served, new_router

router = new_router("service")

STATIC = Path(__file__).with_name("static")


class Health(BaseModel):
    status: str
    encoder: str
    entities: int


@router.get("/health")
def health(models: Served) -> Health:
    """200 once the service can classify."""
    classifier = models.zero_shot
    return Health(status="ok", encoder=classifier.encoder.record.name, entities=len(classifier.graph.entities))


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(request: Request) -> Response:
    """For Prometheus."""
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/", response_class=HTMLResponse)
def page() -> Response:
    """The page for people."""
    return FileResponse(STATIC / "index.html")
