"""Searching the indexes that the service was given."""

import base64
import io
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from fastapi import Form, Request, UploadFile
from fastapi.responses import Response
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

from .. import search
from ..classifiers.results import Notes
from ..core import InputError, limits
from ..core.errors import RskgError
from ..core.files import FilePath
from ..imagery import ImageBytes
from ..search.index import is_stored
from ..search.manifest import read_manifest
from ..search.results import Hit
from ..search.sources import file_name
from .admission import in_lane
from .dependencies import Served, as_response, check_pixels, new_router
from .live import LiveModels

router = new_router("search")

_THUMBNAIL_SIDE = 128
_EXAMPLE = "an image file, the `id` of a hit, or `longitude,latitude`. Repeat for more."


class SearchForm(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str = Field("", description="A category of the graph, or any words.", examples=["harbor"])
    like: list[str | UploadFile] = Field([], max_length=limits.REQUEST_IMAGES, description=f"An example: {_EXAMPLE}")
    unlike: list[str | UploadFile] = Field(
        [], max_length=limits.REQUEST_IMAGES, description=f"A counter-example: {_EXAMPLE}"
    )
    index: str | None = Field(None, description="One from /v1/indexes. The first, if left out.")
    area: str | None = Field(None, description="West, south, east and north, in degrees.")
    top: int = Field(10, ge=1, le=limits.PICTURED_HITS, description="How many hits to give.")
    thumbnails: bool = True

    def examples(self, field: str) -> list[str | ImageBytes]:
        """A text is never taken for the name of one of the service's own files."""
        parts = [part for part in getattr(self, field) if part != ""]
        if not all(is_stored(part) for part in parts if isinstance(part, str)):
            raise InputError(f"'{field}' is {_EXAMPLE} curl sends a file with -F {field}=@scene.jpg.")
        return [p if isinstance(p, str) else ImageBytes(p.filename or "image", p.file.read()) for p in parts]

    def box(self) -> list[float] | None:
        try:
            west, south, east, north = map(float, self.area.split(",")) if self.area else [0.0] * 4
        except ValueError as error:
            raise InputError("'area' is west,south,east,north in degrees, such as 13.3,52.4,13.5,52.6.") from error
        return [west, south, east, north] if self.area else None


@dataclass(frozen=True)
class PicturedHit(Hit):
    #: A JPEG as a `data:` URL. None if the image can't be read, or if thumbnails were not asked for.
    thumbnail: str | None = None


class Hits(BaseModel):
    hits: list[PicturedHit]
    nothing_fits: bool
    notes: Notes


class Indexes(BaseModel):
    indexes: list[str]


def open_indexes(folders: Sequence[FilePath], live: LiveModels) -> dict[str, "search.Index"]:
    """Each by its folder's name."""
    named = {path.name: path for path in map(Path, map(os.path.abspath, folders))}
    if len(named) < len(folders):
        raise InputError("Indexes are served under their folders' names, which must differ.")
    opened = {name: search.Index(own, encoder=live.encoder(read_manifest(own).encoder)) for name, own in named.items()}
    for index in opened.values():
        index.warm_up()
    return opened


@router.get("/v1/indexes")
def indexes(request: Request) -> Indexes:
    """The names that `index` takes."""
    return Indexes(indexes=list(request.app.state.indexes))


@router.post("/v1/search", response_model=Hits)
async def find(
    request: Request, models: Served, form: Annotated[SearchForm, Form(media_type="multipart/form-data")]
) -> Response:
    """Find images and places by words, by example, or by both."""
    served: dict[str, search.Index] = request.app.state.indexes
    if request.query_params or "json" in request.headers.get("content-type", ""):
        raise InputError("Send the query as the fields of a form, as curl does with -F text=harbor.")
    if not served:
        raise InputError("No index is served. Start the service with --index DIR.")
    if form.index and form.index not in served:
        raise InputError(f"No index '{form.index}' is served. There are: {', '.join(served)}.")
    index = served[form.index or next(iter(served))]

    def run() -> Response:
        like, unlike = form.examples("like"), form.examples("unlike")
        check_pixels([part for part in (*like, *unlike) if isinstance(part, ImageBytes)])
        graph = models.zero_shot.graph
        result = index.search(form.text, like=like, unlike=unlike, area=form.box(), top=form.top, graph=graph)
        pictures = search.thumbnails(index, result.hits, _THUMBNAIL_SIDE) if form.thumbnails else [None] * form.top
        hits = list(map(_for_client, result.hits, pictures))
        return as_response(Hits(hits=hits, nothing_fits=result.nothing_fits, notes=result.notes))

    try:
        return await in_lane(request, run)
    except RskgError as error:
        if str(index.folder) not in str(error):
            raise
        logging.getLogger(__name__).error("%s", error)
        raise RskgError(f"The index '{index.folder.name}' can't be read. The service's log has the cause.") from error


def _for_client(hit: Hit, picture: Image.Image | None) -> PicturedHit:
    """Where the service keeps its files is not told."""
    return PicturedHit(**vars(replace(hit, image=file_name(hit.image))), thumbnail=_as_url(picture))


def _as_url(image: Image.Image | None) -> str | None:
    if not image:
        return None
    image.save(content := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
