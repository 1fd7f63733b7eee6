"""Errors as RFC 9457 problem documents."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..core.errors import ConflictError, InputError, RskgError, UnknownNameError, describe_invalid
from ..kg.categories import CATEGORY_FORM
from ..kg.sparql.pool import QueryBusyError, QueryTimeoutError

MEDIA_TYPE = "application/problem+json"
_LONGEST_DETAIL = 4_000


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    #: The detail again, in the two places where OpenAI's clients and their like look for it.
    message: str
    error: dict[str, str]


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    printable = detail[:_LONGEST_DETAIL].encode(errors="replace").decode()  # a client's text may hold lone surrogates
    error = {"message": printable}
    document = Problem(title=HTTPStatus(status).phrase, status=status, detail=printable, message=printable, error=error)
    return JSONResponse(document.model_dump(), status, headers, MEDIA_TYPE)


def answer_errors_with_problems(app: FastAPI) -> None:
    @app.exception_handler(RskgError)
    async def _ours(_: Request, error: RskgError) -> JSONResponse:
        if isinstance(error, UnknownNameError):
            return problem(404, str(error))
        if isinstance(error, QueryBusyError):
            return problem(503, str(error), {"Retry-After": "5"})
        if isinstance(error, QueryTimeoutError):
            return problem(504, str(error))
        # Anything but bad input is a conflict with the models or the graph that the service was given.
        return problem(
            422 if isinstance(error, InputError) and not isinstance(error, ConflictError) else 409, str(error)
        )

    @app.exception_handler(ClientDisconnect)
    async def _left(_: Request, error: ClientDisconnect) -> JSONResponse:
        return problem(400, "The client has left.")

    @app.exception_handler(OSError)
    async def _disk(_: Request, error: OSError) -> JSONResponse:
        logging.getLogger(__name__).error("A file could not be used: %s", error)
        return problem(503, f"The service can't use its files ({error.strerror}). Nothing was changed.")

    @app.exception_handler(RequestValidationError)
    async def _invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        detail, places = describe_invalid(error.errors()), [tuple(found["loc"][:2]) for found in error.errors()]
        if ("body", "image") in places:
            detail += ". Send a multipart form with a file, as curl does with -F image=@scene.jpg."
        elif request.url.path.startswith("/v1/categories"):
            detail += f". Send one JSON object, with Content-Type: application/json. {CATEGORY_FORM}"
        return problem(422, detail)

    @app.exception_handler(HTTPException)
    async def _http(_: Request, error: HTTPException) -> JSONResponse:
        return problem(error.status_code, error.detail, error.headers)

    @app.exception_handler(Exception)
    async def _unexpected(_: Request, error: Exception) -> JSONResponse:
        return problem(500, "The service failed on this request. Its log has the cause.")
