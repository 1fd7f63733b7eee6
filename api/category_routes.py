"""Lasting edits of the served graph file. Each is validated, and on disk before the reply."""

from __future__ import annotations

from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Body, Path, Request, Response
from pydantic import BaseModel, ConfigDict

from ..core import InputError, RskgError
from ..kg import Kind
from ..kg.categories import Category, Name
from ..kg.category_edits import as_category, delete_category, save_category
from ..kg.names import name_key
from .admission import in_lane
from .dependencies import Served, as_response, current_models, new_router

router = new_router("categories")

CategoryName = Annotated[str, Path(examples=["fish auction"])]
_EXAMPLE: dict[str, Any] = {
    "name": "fish auction",
    "synonyms": ["fish market"],
    "definition": "long sheds on a quay, with trawlers moored alongside",
    "facts": [["fish auction", "have", "quay"], ["ship", "dock_at", "fish auction"]],
}


class Replacement(Category):
    model_config = ConfigDict(json_schema_extra={"description": "A category. Its name may be left to the address."})

    name: Name | None = None  # type: ignore[assignment]


class CategoryNames(BaseModel):
    categories: list[str]


class SavedCategory(BaseModel):
    name: str
    iri: str
    #: The entities that it created, with near misses, and validation's new warnings.
    notes: list[str]


@router.post("/v1/categories", status_code=201, response_model=SavedCategory)
async def add_category(request: Request, category: Annotated[Category, Body(examples=[_EXAMPLE])]) -> Response:
    """Add a category. Names in its facts that the graph lacks are created."""
    return await in_lane(request, lambda: _save(request, category, replace=False))


@router.get("/v1/categories", response_model=CategoryNames)
def list_categories(models: Served) -> Response:
    """The names of the graph's scene categories."""
    return as_response(CategoryNames(categories=[scene.label for scene in models.zero_shot.graph.of_kind(Kind.SCENE)]))


@router.get("/v1/categories/{name:path}", response_model=Category)
def show_category(models: Served, name: CategoryName) -> Response:
    """A category, in the form that PUT takes."""
    return as_response(as_category(models.zero_shot.graph, name))


@router.put("/v1/categories/{name:path}", response_model=SavedCategory, responses={201: {"model": SavedCategory}})
async def replace_category(
    request: Request, name: CategoryName, category: Annotated[Replacement, Body(examples=[_EXAMPLE])]
) -> Response:
    """Replace a category's synonyms, definition and facts, or add it."""

    def run() -> Response:
        names = current_models(request).zero_shot.graph.entity_names
        is_same = not category.name or name_key(category.name) == name_key(name)
        if not is_same and not (names.own(name) and names.own(name) is names.own(category.name or "")):
            raise InputError(
                f"The address names '{name}', and the body '{category.name}'. To rename, use 'rskg kg rename'."
            )
        return _save(request, category.model_copy(update={"name": name}), replace=True)

    return await in_lane(request, run)


@router.delete("/v1/categories/{name:path}", status_code=204)
async def remove_category(request: Request, name: CategoryName) -> None:
    """Delete a category, with every fact about it."""

    def run() -> None:
        current_models(request)
        delete_category(request.app.state.live.graph_source, name)
        _reload(request)

    await in_lane(request, run)


def _save(request: Request, category: Category, *, replace: bool) -> Response:
    current_models(request)  # a broken file is not the client's fault
    edit = save_category(request.app.state.live.graph_source, category, replace=replace)
    _reload(request)
    response = as_response(
        SavedCategory(name=category.name, iri=edit.iri, notes=edit.notes), 201 if edit.is_new else 200
    )
    response.headers["Location"] = f"/v1/categories/{quote(category.name, safe='')}"
    return response


def _reload(request: Request) -> None:
    """Now, so that the next request doesn't wait for it. The edit is on disk, whatever comes of this."""
    with suppress(RskgError, OSError):
        request.app.state.live.current()
