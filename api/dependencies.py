"""What the routes share."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import Response
from pydantic import BaseModel

from ..core import RskgError, limits
from ..imagery import ImageBytes
from ..imagery.images import count_pixels
from .live import LiveModels, Models
from .problems import MEDIA_TYPE, Problem

_PROBLEM = {"description": "A problem document", "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}


def new_router(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], responses={"4XX": _PROBLEM, "5XX": _PROBLEM})


def current_models(request: Request) -> Models:
    live: LiveModels = request.app.state.live
    try:
        return live.current(wait=request.scope["path"] != "/health")
    except RskgError as error:
        raise HTTPException(503, str(error)) from error


Served = Annotated[Models, Depends(current_models)]


def as_response(body: BaseModel, status: int = 200) -> Response:
    """For large bodies, on a worker's thread. FastAPI would check and write them on the event loop."""
    return Response(body.model_dump_json(), status, media_type="application/json")


def check_pixels(files: Sequence[ImageBytes]) -> None:
    if len(files) > 1:  # one image has a lower limit of its own
        limits.check_limit(sum(map(count_pixels, files)), limits.REQUEST_PIXELS, "pixels in one request")
