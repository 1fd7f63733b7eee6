"""Classifying and tagging uploads."""

from collections import defaultdict
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Depends, Form, Request, UploadFile
from fastapi.responses import Response
from pydantic import BaseModel, ConfigDict, Field

from ..classifiers import Classification, Method, Tagging
from ..classifiers.task import Task, raise_unreadable
from ..classifiers.words.labels import IsKnown, known_names, split_text
from ..core import InputError, limits
from ..imagery import ImageBytes, Rendering, Scene
from ..imagery.containers import is_archive
from ..imagery.images import thumbnail
from ..imagery.products import gather_scenes, with_one_scaling
from ..kg.categories import Category, parse_categories
from .admission import in_lane, while_wanted
from .dependencies import Served, as_response, check_pixels, new_router


async def _refuse_query(request: Request) -> None:
    """The request would otherwise be answered without it."""
    if fields := request.query_params.keys() & {*ClassifyForm.model_fields, *TagForm.model_fields}:
        raise InputError(f"Send '{min(fields)}' as a field of the form, and not in the address.")


router = new_router("images")
router.dependencies.append(Depends(_refuse_query))

_MULTIPART = Form(media_type="multipart/form-data")
_CATEGORIES = '[{"name": "wind farm", "definition": "white turbines spaced across open land"}]'
_PREVIEW_SIDE = 640


class ImageForm(BaseModel):
    # A misspelt field would otherwise be dropped, and the request answered without it.
    model_config = ConfigDict(extra="forbid")

    image: list[UploadFile] = Field(max_length=limits.REQUEST_IMAGES, description="An image file. Repeat for more.")
    bands: str | None = Field(None, description="Red, green and blue, by number or name.", examples=["1,2,3"])
    stretch: str | None = Field(None, description="The pixel values for black and for white.", examples=["0,3000"])

    def scenes(self, rendering: Rendering) -> list[Scene]:
        scenes = gather_scenes(_in_memory(self.image), rendering)
        if any(is_archive(upload.filename or "") for upload in self.image):
            limits.check_limit(len(scenes), limits.REQUEST_IMAGES, "images in one request")
            check_pixels([part for scene in scenes for part in scene.parts if isinstance(part, ImageBytes)])
        return with_one_scaling(scenes)


class CandidatesForm(ImageForm):
    labels: list[str] = Field([], description="Comma-separated.", examples=[["harbor,beach,parking lot"]])
    categories: list[str | UploadFile] = Field(
        [], description="A JSON list of new categories, as text or a file.", examples=[[_CATEGORIES]]
    )
    model: str | None = Field(None, description="One from /v1/models.", examples=["bundled"])

    def described(self) -> list[Category]:
        texts = [
            part if isinstance(part, str) else part.file.read(limits.CATEGORIES_BYTES + 1) for part in self.categories
        ]
        limits.check_limit(sum(map(len, texts)), limits.CATEGORIES_BYTES, "bytes of categories")
        categories = [category for text in texts if text.strip() for category in parse_categories(text)]
        phrases = sum(len(category.facts) + len(category.synonyms) for category in categories)
        limits.check_limit(phrases, limits.REQUEST_FACTS, "facts and synonyms in one request")
        return categories


class ClassifyForm(CandidatesForm):
    method: Method = Method.FUSED
    collection: bool = Field(False, description="Learn from this request's images as a whole.")
    explain: bool = Field(False, description="Say which parts of the best candidates each image shows, and where.")
    top: int | None = Field(None, ge=1, description="Predictions an image. All, if left out.")
    example: list[UploadFile] = Field(
        [], max_length=limits.REQUEST_IMAGES, description="An image whose label is known."
    )
    example_labels: list[str] = Field([], description="The label of each example, in order. Comma-separated.")

    def examples(self, is_known: IsKnown) -> dict[str, list[ImageBytes]]:
        labels = [label for text in self.example_labels for label in split_text(text, is_known)]
        grouped = defaultdict(list)
        if len(labels) != len(self.example):
            raise InputError(
                f"There are {len(self.example)} examples and {len(labels)} example_labels. Give one for each."
            )
        for label, upload in zip(labels, _in_memory(self.example), strict=True):
            grouped[label.strip()].append(upload)
        return grouped


class TagForm(CandidatesForm):
    heat_maps: bool = Field(False, description="Give each tag a grid of where it was found.")


class Classifications(BaseModel):
    results: list[Classification]


class Taggings(BaseModel):
    results: list[Tagging]


@router.post("/v1/classify", response_model=Classifications)
async def classify(request: Request, models: Served, form: Annotated[ClassifyForm, _MULTIPART]) -> Response:
    """Rank the labels and categories for each image. With neither, rank the graph's scene categories."""

    def run() -> Response:
        described = form.described()
        task = models.classifier(form.model).prepare(
            ",".join(form.labels),
            described,
            form.method,
            examples=form.examples(known_names(models.zero_shot.graph, described)) or None,
            explain=form.explain,
            bands=form.bands,
            stretch=form.stretch,
        )
        results = _results(request, task, form, form.collection)
        return as_response(
            Classifications(results=[replace(r, predictions=r.predictions[: form.top]) for r in results])
        )

    return await in_lane(request, run)


@router.post("/v1/tag", response_model=Taggings)
async def tag(request: Request, models: Served, form: Annotated[TagForm, _MULTIPART]) -> Response:
    """Score every label of the tagger in each image, or only the labels and categories given."""

    def run() -> Response:
        task = models.tagger(form.model).prepare(
            ",".join(form.labels), form.described(), heat_maps=form.heat_maps, bands=form.bands, stretch=form.stretch
        )
        if form.heat_maps:
            grids = len(form.image) * len(task.labels)
            limits.check_limit(grids, limits.REQUEST_HEAT_MAPS, "heat maps in one request")
        return as_response(Taggings(results=_results(request, task, form)))

    return await in_lane(request, run)


@router.post("/v1/preview", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
async def preview(request: Request, form: Annotated[ImageForm, _MULTIPART]) -> Response:
    """The first image in the colours that the models get. Heat maps lie over this picture."""

    def run() -> Response:
        scene = form.scenes(Rendering.parse(form.bands, form.stretch))[0]
        return Response(thumbnail(scene, _PREVIEW_SIDE, "JPEG"), media_type="image/jpeg")

    return await in_lane(request, run)


def _results(request: Request, task: Task[Any], form: ImageForm, collection: bool = False) -> list[Any]:
    results = raise_unreadable(task.classify(while_wanted(request, form.scenes(task.rendering)), collection=collection))
    request.app.state.metrics.images.inc(len(results))
    return results


def _in_memory(uploads: list[UploadFile]) -> list[ImageBytes]:
    files = [ImageBytes(upload.filename or "image", upload.file.read()) for upload in uploads]
    check_pixels(files)
    return files
