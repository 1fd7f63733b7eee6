"""Lasting edits of the served graph file. Each is validated, and on disk before the reply."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Body, Path, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from ..core import InputError, RskgError, limits
from ..kg import Kind
from ..kg.categories import Category, Definition, Name
from ..kg.editing.category_edits import CategoryEdit, as_category, delete_category, save_category, update_category
from ..kg.editing.saving import OpenGraph
from ..kg.names import name_key
from .admission import in_lane
from .dependencies import Served, as_response, current_models, new_router

router = new_router("categories")

CategoryName = Annotated[str, Path(examples=["fish auction"])]
_EXAMPLE: dict[str, Any] = {
    "name": "fish auction",
    "synonyms": ["fish market"],
    "definition": "long sheds on a quay, with trawlers moored alongside",
    "facts": [
        ["fish auction", "have", "quay"],
        ["ship", "dock_at", "fish auction"],
        ["fish auction", "size", "100 to 300"],
    ],
    "broader": "harbor",
    "map_color": "#1f78b4",
}
_CHANGES_EXAMPLE = {"definition": "long sheds on a quay, with trawlers and lorries alongside"}


class Replacement(Category):
    model_config = ConfigDict(json_schema_extra={"description": "A category. Its name may be left to the address."})

    name: Name | None = None  # type: ignore[assignment]


class Changes(Replacement):
    model_config = ConfigDict(json_schema_extra={"description": "The fields to change. Null clears one."})

    synonyms: tuple[Name, ...] | None = Field(None, max_length=limits.SYNONYMS_PER_CATEGORY)  # type: ignore[assignment]
    facts: tuple[tuple[Name, Name, Name], ...] | None = Field(None, max_length=limits.FACTS_PER_CATEGORY)  # type: ignore[assignment]
    looks: tuple[Definition, ...] | None = Field(None, max_length=limits.LOOKS_PER_CATEGORY)  # type: ignore[assignment]


class CategoryNames(BaseModel):
    categories: list[str]


class SavedCategory(BaseModel):
    name: str
    iri: str
    #: The other entities that it created, with near misses, and validation's new warnings.
    notes: list[str]


@router.post("/v1/categories", status_code=201, response_model=SavedCategory)
async def add_category(request: Request, category: Annotated[Category, Body(examples=[_EXAMPLE])]) -> Response:
    """Add a category. Names in its facts that the graph lacks are created."""
    return await in_lane(request, lambda: _save(request, category, save_category))


@router.get("/v1/categories", response_model=CategoryNames)
def list_categories(models: Served) -> Response:
    """The names of the graph's scene categories."""
    return as_response(CategoryNames(categories=[scene.label for scene in models.zero_shot.graph.of_kind(Kind.SCENE)]))


@router.get("/v1/categories/{name:path}", response_model=Category)
def show_category(models: Served, name: CategoryName) -> Response:
    """A category, in the form that PUT takes. Looks, broader, code and map_color are left out if it has none."""
    category = as_category(models.zero_shot.graph, name)
    return Response(category.model_dump_json(exclude_unset=True), media_type="application/json")


@router.put("/v1/categories/{name:path}", response_model=SavedCategory, responses={201: {"model": SavedCategory}})
async def replace_category(
    request: Request, name: CategoryName, category: Annotated[Replacement, Body(examples=[_EXAMPLE])]
) -> Response:
    """Replace a category, or add it. Its looks, broader, code and map_color stay if the body lacks them."""
    replace = partial(save_category, replace=True)
    return await in_lane(request, lambda: _save(request, _addressed(request, name, category), replace))


@router.patch("/v1/categories/{name:path}", response_model=SavedCategory)
async def change_category(
    request: Request, name: CategoryName, changes: Annotated[Changes, Body(examples=[_CHANGES_EXAMPLE])]
) -> Response:
    """Change only the fields that the body has. A list replaces the old one, and null clears a field."""
    return await in_lane(request, lambda: _save(request, _addressed(request, name, changes), update_category))


@router.delete("/v1/categories/{name:path}", status_code=204)
async def remove_category(request: Request, name: CategoryName) -> None:
    """Delete a category, with every fact about it."""

    def run() -> None:
        current_models(request)
        delete_category(request.app.state.live.graph_file, name)
        _reload(request)

    await in_lane(request, run)


def _addressed(request: Request, name: str, body: Replacement) -> Category:
    """The body's fields, under the name in the address."""
    names = current_models(request).zero_shot.graph.entity_names
    is_same = not body.name or name_key(body.name) == name_key(name)
    if not is_same and not (names.own(name) and names.own(name) is names.own(body.name or "")):
        raise InputError(f"The address names '{name}', and the body '{body.name}'. To rename, use 'rskg kg rename'.")
    fields = body.model_dump(exclude_none=True) | {"name": name}
    return Category.model_construct(body.model_fields_set, **fields)


def _save(request: Request, category: Category, save: Callable[[OpenGraph, Category], CategoryEdit]) -> Response:
    current_models(request)  # a broken file is not the client's fault
    edit = save(request.app.state.live.graph_file, category)
    _reload(request)
    saved = SavedCategory(name=category.name, iri=edit.iri, notes=list(edit.notes))
    response = as_response(saved, 201 if edit.is_new else 200)
    response.headers["Location"] = f"/v1/categories/{quote(category.name, safe='')}"
    return response


def _reload(request: Request) -> None:
    """Reload now, so that the next request need not wait. A failure is ignored, because the edit is saved."""
    with suppress(RskgError, OSError):
        request.app.state.live.current()
