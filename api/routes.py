"""The routes. Each calls the library and holds no logic of its own."""

from __future__ import annotations

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Depends, File, Form, HTTPException, Query, Request, UploadFile

from ..classifiers import Classification, Method, ZeroShotClassifier
from ..classifiers.live import LiveClassifier
from ..core import InputError, RskgError, limits
from ..imagery import ImageBytes
from ..kg import Kind
from ..kg.categories import parse_categories
from .problems import MEDIA_TYPE, Problem
from .schemas import Classifications, EntityDetail, EntityEmbedding, EntityPage, EntitySummary, Health

_PROBLEM = {"description": "A problem document", "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
_CLASSIFY_FIELDS = {"image", "labels", "categories", "method", "collection", "explain"}
router = APIRouter(responses={"4XX": _PROBLEM})


def _current_classifier(request: Request) -> ZeroShotClassifier:
    live: LiveClassifier = request.app.state.live
    try:
        return live.current()
    except RskgError as error:
        raise HTTPException(503, str(error)) from error


Classifier = Annotated[ZeroShotClassifier, Depends(_current_classifier)]


@router.get("/health")
def health(classifier: Classifier) -> Health:
    """200 once the service can classify."""
    return Health(status="ok", encoder=classifier.features.encoder.record.name, entities=len(classifier.graph.entities))


@router.post("/v1/classify")
async def classify(
    request: Request,
    classifier: Classifier,
    image: Annotated[list[UploadFile], File(description="An image file. Repeat the field for more.")],
    labels: Annotated[list[str] | None, Form(description="Comma-separated candidates.")] = None,
    categories: Annotated[
        list[str | UploadFile] | None, Form(description="A JSON list of new categories, as text or a file.")
    ] = None,
    method: Annotated[Method, Form()] = Method.FUSED,
    collection: Annotated[bool, Form(description="Learn from this request's images as a whole.")] = False,
    explain: Annotated[bool, Form(description="Say which facts each image supports.")] = False,
) -> Classifications:
    """Rank the labels and categories for each image. With neither, rank the graph's scene categories."""
    if unknown := set(await request.form()) - _CLASSIFY_FIELDS:
        raise InputError(f"Unknown field '{min(unknown)}'. The fields are: {', '.join(sorted(_CLASSIFY_FIELDS))}.")
    limits.check_limit(len(image), limits.REQUEST_IMAGES, "images in one request")

    def run() -> list[Classification]:
        texts = [part if isinstance(part, str) else part.file.read() for part in categories or ()]
        described = [category for text in texts if text.strip() for category in parse_categories(text)]
        uploads = (ImageBytes(upload.filename or "image", upload.file.read()) for upload in image)
        return classifier.classify(
            uploads, ",".join(labels or ()), described, method, collection=collection, explain=explain
        )

    # Its own limiter, so that waiting classifications never use up the threads of the other routes.
    return Classifications(results=await to_thread.run_sync(run, limiter=request.app.state.inference))


@router.get("/v1/entities")
def list_entities(
    classifier: Classifier,
    kind: Kind | None = None,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1_000,
) -> EntityPage:
    """The graph's entities, in the order of their IRIs."""
    graph = classifier.graph
    entities = graph.of_kind(kind) if kind else list(graph.entities.values())
    page = [EntitySummary.model_validate(e, from_attributes=True) for e in entities[offset : offset + limit]]
    return EntityPage(total=len(entities), entities=page)


@router.get("/v1/entities/{name:path}/embedding")
def entity_embedding(classifier: Classifier, name: str) -> EntityEmbedding:
    """The entity's vector in the graph embedding."""
    space = classifier.space
    return EntityEmbedding(
        name=space.graph.entity(name).name, model=space.vectors.model, vector=space.vector(name).tolist()
    )


@router.get("/v1/entities/{name:path}")
def show_entity(classifier: Classifier, name: str) -> EntityDetail:
    """An entity with its words and facts, by name or synonym."""
    return EntityDetail(**classifier.graph.profile(classifier.graph.entity(name).iri))
