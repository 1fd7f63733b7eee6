"""The SPARQL 1.1 Protocol, for queries only."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Query, Request, Response
from starlette.datastructures import ImmutableMultiDict, QueryParams

from ..core import InputError
from ..kg.sparql.pool import QueryPool
from ..kg.sparql.results import GRAPH_TYPES, TABLE_TYPES
from .admission import in_lane
from .dependencies import current_models, new_router

router = new_router("sparql")
router.dependencies.append(Depends(current_models))  # a broken file is not the client's fault

_FORM = "application/x-www-form-urlencoded"
_DIRECT = "application/sparql-query"
_READ_ONLY = "This endpoint only answers queries. Edit the graph at /v1/categories."
_EXAMPLE = "SELECT ?what WHERE { :harbor rel:have ?what }"
_TEXT = {"type": "string", "examples": [_EXAMPLE]}
_BODY = {
    "required": True,
    "content": {_FORM: {"schema": {"type": "object", "properties": {"query": _TEXT}, "required": ["query"]}}},
}
_ANSWERS: dict[int | str, Any] = {200: {"content": {media_type: {} for media_type in (*TABLE_TYPES, *GRAPH_TYPES)}}}


@router.get("/sparql", response_class=Response, responses=_ANSWERS)
async def query_by_get(request: Request, query: Annotated[str, Query(examples=[_EXAMPLE])] = "") -> Response:
    """Answer a query, in the format that the Accept header asks for."""
    return await _answer(request, query, request.query_params)


@router.post("/sparql", response_class=Response, responses=_ANSWERS, openapi_extra={"requestBody": _BODY})
async def query_by_post(request: Request) -> Response:
    """Answer a query that is sent as a form, or as a body of the type application/sparql-query."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == "application/sparql-update":
        raise HTTPException(400, _READ_ONLY)
    if media_type not in (_FORM, _DIRECT):
        raise HTTPException(415, f"Send the query as {_FORM} or as {_DIRECT}.")
    text = (await request.body()).decode(errors="replace")
    if media_type == _DIRECT:
        return await _answer(request, text, request.query_params)
    fields = QueryParams(f"{text}&{request.url.query}")
    return await _answer(request, fields.get("query", ""), fields)


async def _answer(request: Request, query: str, fields: ImmutableMultiDict[str, str]) -> Response:
    if "update" in fields:
        raise HTTPException(400, _READ_ONLY)
    if fields.get("default-graph-uri") or fields.get("named-graph-uri"):
        raise HTTPException(400, "A query reads only the served graph, so it can't name another.")
    if not query.strip() or len(fields.getlist("query")) > 1:
        raise HTTPException(400, "Give exactly one query, in the field 'query'.")
    pool: QueryPool = request.app.state.queries
    try:
        media_type, content = await in_lane(request, lambda: pool.query(query, request.headers.get("accept", "")))
    except InputError as error:
        raise HTTPException(400, str(error)) from error
    return Response(content, media_type=media_type, headers={"Vary": "Accept"})
