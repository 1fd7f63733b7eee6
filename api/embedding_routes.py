"""Vectors and the list of models, in the shapes that OpenAI's clients read."""

import base64
from typing import Annotated, Literal

from fastapi import Body, Request, Response
from pydantic import BaseModel, Field

from ..classifiers import ZeroShotClassifier
from ..core import InputError, limits
from ..core.arrays import Floats
from ..encoders.interface import encode_chips, readable_features
from ..imagery import ImageBytes
from ..imagery.scenes import as_scene
from .admission import in_lane, while_wanted
from .dependencies import Served, as_response, check_pixels, new_router

router = new_router("embeddings")

_SPACES = ("graph", "text", "image")
_EXAMPLES = [
    {"model": "graph", "input": ["harbor", "tennis court"]},
    {"model": "text", "input": "an aerial photo of a port"},
]


class EmbeddingRequest(BaseModel):
    input: str | Annotated[list[str], Field(min_length=1, max_length=limits.REQUEST_TEXTS)] = Field(
        description="Entity names for `graph`, any text for `text`, and base64 or data URLs for `image`."
    )
    model: str = Field("graph", description="`graph`, `text` or `image`. The last two share one space.")
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = Field(None, description="Only a model's own number is possible.")


class Embedding(BaseModel):
    object: Literal["embedding"] = "embedding"
    index: int
    embedding: list[float] | str


class Usage(BaseModel):
    """Both count the inputs."""

    prompt_tokens: int
    total_tokens: int


class Embeddings(BaseModel):
    object: Literal["list"] = "list"
    model: str
    data: list[Embedding]
    usage: Usage
    #: The graph vectors that were used: `bundled`, or their folder. None for texts and images.
    vectors: str | None


class ServedModel(BaseModel):
    id: str
    #: The route that takes it.
    task: Literal["classify", "tag", "embeddings"]
    #: Whether /v1/classify can say which facts it saw.
    explains: bool = False
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "rskg"


class ServedModels(BaseModel):
    object: Literal["list"] = "list"
    data: list[ServedModel]


@router.post("/v1/embeddings", response_model=Embeddings)
async def embeddings(
    request: Request, models: Served, body: Annotated[EmbeddingRequest, Body(examples=_EXAMPLES)]
) -> Response:
    """Vectors of graph entities, texts or images."""

    def run() -> Response:
        inputs = [body.input] if isinstance(body.input, str) else body.input
        vectors = _vectors(request, models.zero_shot, body.model, inputs)
        if body.dimensions not in (None, len(vectors[0])):
            raise InputError(f"These vectors have {len(vectors[0])} dimensions, and can't be cut.")
        is_packed = body.encoding_format == "base64"
        values = [base64.b64encode(v.astype("<f4").tobytes()).decode() if is_packed else v.tolist() for v in vectors]
        data = [Embedding(index=index, embedding=value) for index, value in enumerate(values)]
        usage = Usage(prompt_tokens=len(data), total_tokens=len(data))
        source = None if body.model in ("text", "image") else models.zero_shot.space.vectors_source
        return as_response(Embeddings(model=body.model, data=data, usage=usage, vectors=source))

    return await in_lane(request, run)


@router.get("/v1/models")
def list_models(models: Served) -> ServedModels:
    """What each route's `model` may be. The first for a task is its default."""
    classifiers = [
        ServedModel(id=name, task="classify", explains=name in models.explaining) for name in models.classifiers
    ]
    taggers = [ServedModel(id=name, task="tag") for name in models.taggers]
    return ServedModels(data=[*classifiers, *taggers, *(ServedModel(id=name, task="embeddings") for name in _SPACES)])


def _vectors(request: Request, classifier: ZeroShotClassifier, model: str, inputs: list[str]) -> list[Floats]:
    if model in ("graph", classifier.space.vectors.model):
        return list(map(classifier.space.vector, inputs))
    if model == "text":
        limits.check_limit(max(map(len, inputs)), limits.DEFINITION_CHARACTERS, "characters in a text")
        return list(classifier.encoder.encode_texts(inputs))
    if model == "image":
        limits.check_limit(len(inputs), limits.REQUEST_IMAGES, "images in one request")
        files = [_decoded(text, index) for index, text in enumerate(inputs)]
        check_pixels(files)
        encoded = encode_chips(classifier.encoder, while_wanted(request, list(map(as_scene, files))))
        return [features.pooled for features in readable_features(encoded)]
    raise InputError(f"Unknown model '{model[:200]}'. Use one of: {', '.join(_SPACES)}.")


def _decoded(text: str, index: int) -> ImageBytes:
    try:
        return ImageBytes(
            f"input {index}", base64.b64decode("".join(text.rpartition(";base64,")[2].split()), validate=True)
        )
    except ValueError as error:
        raise InputError(f"Input {index} is not base64 or a data URL. The service fetches no address.") from error
