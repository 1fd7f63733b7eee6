"""Reading the graph and its vectors."""

from typing import Annotated

from fastapi import Path, Query
from pydantic import BaseModel

from ..embeddings import similar, suggest
from ..embeddings.exploring import Neighbour, Suggestion
from ..kg import Kind, shortest_path
from ..kg.measurements import QUANTITIES
from ..kg.vocabulary import ONTOLOGY
from .dependencies import Served, new_router

router = new_router("graph")

Name = Annotated[str, Path(description="A name, synonym or IRI.", examples=["harbor"])]
Top = Annotated[int, Query(ge=1, le=1_000)]


class Words(BaseModel):
    name: str
    iri: str
    label: str
    synonyms: list[str]
    definition: str | None


class EntitySummary(Words):
    kind: Kind


class Measurement(BaseModel):
    low: float
    high: float
    #: The entity itself, or the broader one that it inherits the range from.
    stated_for: str


class EntityDetail(EntitySummary):
    hidden_names: list[str]
    broader: list[str]
    narrower: list[str]
    looks: list[str]
    code: str | None
    map_color: str | None
    measurements: dict[str, Measurement]
    facts: list[tuple[str, str, str]]
    #: The kind of each entity in the facts.
    kinds: dict[str, Kind]


class EntityPage(BaseModel):
    total: int
    entities: list[EntitySummary]


class RelationSummary(Words):
    #: Whether its tail is an attribute value, such as a colour.
    takes_attribute: bool
    #: Whether its tail is a number or a range, and no entity.
    is_measurement: bool = False


class Relations(BaseModel):
    relations: list[RelationSummary]


class FromVectors(BaseModel):
    #: The graph vectors that were used: `bundled`, or their folder.
    vectors: str


class EntityEmbedding(FromVectors):
    name: str
    model: str
    vector: list[float]


class Neighbours(FromVectors):
    similar: list[Neighbour]


class Suggestions(FromVectors):
    suggestions: list[Suggestion]


class FactPath(BaseModel):
    #: None if nothing links the two.
    facts: list[tuple[str, str, str]] | None


@router.get("/v1/entities")
def list_entities(
    models: Served,
    kind: Kind | None = None,
    q: Annotated[str, Query(max_length=200, description="Part of a name or synonym.", examples=["har"])] = "",
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1_000,
) -> EntityPage:
    """The graph's entities, in the order of their IRIs or, with `q`, the closest first."""
    graph = models.zero_shot.graph
    entities = [e for e in (graph.entity_names.search(q) if q else graph.entities.values()) if kind in (None, e.kind)]
    page = [EntitySummary.model_validate(e, from_attributes=True) for e in entities[offset : offset + limit]]
    return EntityPage(total=len(entities), entities=page)


@router.get("/v1/entities/{name:path}/embedding")
def entity_embedding(models: Served, name: Name) -> EntityEmbedding:
    """The entity's vector in the graph embedding."""
    space = models.zero_shot.space
    return EntityEmbedding(
        name=space.graph.entity(name).name,
        model=space.vectors.model,
        vector=space.vector(name).tolist(),
        vectors=space.vectors_source,
    )


@router.get("/v1/entities/{name:path}/similar")
def similar_entities(models: Served, name: Name, top: Top = 10, kind: Kind | None = None) -> Neighbours:
    """The entities whose vectors are nearest."""
    space = models.zero_shot.space
    return Neighbours(similar=similar(space, name, top, kind), vectors=space.vectors_source)


@router.get("/v1/entities/{name:path}/suggestions")
def suggested_facts(models: Served, name: Name, top: Top = 10, relation: str | None = None) -> Suggestions:
    """The likeliest facts about it that the graph lacks, each with its reason."""
    space = models.zero_shot.space
    return Suggestions(suggestions=suggest(space, name, top, relation), vectors=space.vectors_source)


@router.get("/v1/entities/{name:path}")
def show_entity(models: Served, name: Name) -> EntityDetail:
    """An entity with its words and facts."""
    graph = models.zero_shot.graph
    entity = graph.entity(name)
    ends = (graph.entities[iri] for fact in graph.facts_about(entity) for iri in (fact.head, fact.tail))
    return EntityDetail(**graph.profile(entity.iri), kinds={end.name: end.kind for end in ends})


@router.get("/v1/relations")
def list_relations(models: Served) -> Relations:
    """What may stand between the head and the tail of a fact: the relations, and then the measurements."""
    graph = models.zero_shot.graph
    relations = [RelationSummary.model_validate(r, from_attributes=True) for r in graph.relations.values()]
    relations += [
        RelationSummary(
            name=name,
            iri=ONTOLOGY + quantity,
            label=quantity,
            synonyms=[],
            definition=QUANTITIES[quantity].meaning,
            takes_attribute=True,
            is_measurement=True,
        )
        for quantity, name in graph.quantity_names.items()
    ]
    return Relations(relations=relations)


@router.get("/v1/path")
def path_between(
    models: Served,
    start: Annotated[str, Query(alias="from", examples=["harbor"])],
    end: Annotated[str, Query(alias="to", examples=["forest"])],
) -> FactPath:
    """The fewest facts, followed in either direction, that lead from one entity to another."""
    graph = models.zero_shot.graph
    facts = shortest_path(graph, start, end)
    return FactPath(facts=None if facts is None else list(map(graph.named, facts)))
