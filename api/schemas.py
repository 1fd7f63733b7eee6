"""The bodies that the service answers with."""

from __future__ import annotations

from pydantic import BaseModel

from ..classifiers import Classification
from ..kg import Kind


class Health(BaseModel):
    status: str
    encoder: str
    entities: int


class Classifications(BaseModel):
    results: list[Classification]


class EntitySummary(BaseModel):
    name: str
    iri: str
    kind: Kind
    label: str
    synonyms: list[str]
    definition: str | None


class EntityDetail(EntitySummary):
    broader: list[str]
    narrower: list[str]
    facts: list[tuple[str, str, str]]


class EntityPage(BaseModel):
    total: int
    entities: list[EntitySummary]


class EntityEmbedding(BaseModel):
    name: str
    model: str
    vector: list[float]
