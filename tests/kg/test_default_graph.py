"""What the bundled graph says must hold anywhere, and keep the names that people already use."""

from pathlib import Path

import pytest

from rskg.kg import Kind

LAND_COVER = {
    "agricultural_area",
    "barren_area",
    "built_up_area",
    "mixed_land_cover",
    "obscured_ground",
    "snow_and_ice",
    "vegetation",
    "water",
    "wetland",
}
# Those in CHANGELOG.md.
MOVED = {
    "forest": ["forest", "woodland", "woods", "dense trees"],
    "cropland": ["cropland", "crop fields", "agricultural", "agricultural land", "agriculture"],
    "port": ["port", "seaport"],
    "playground": ["playground"],
    "soil": ["bare soil"],
    "airplane": ["parked_aircraft", "parked aircraft", "parked planes"],
    "sandbank": ["sandbars", "shoals"],
    "estuary": ["estuary"],
    "broadleaf_forest": ["broadleaf forest", "hardwood forest"],
    "evergreen_forest": ["evergreen forest"],
    "forest_plantation": ["conifer plantation"],
    "young_plantation": ["tree nursery"],
    "fallow_field": ["fallow fields", "ploughed fields"],
    "irrigated_farmland": ["irrigated farmland"],
    "ground_track_field": ["athletics field"],
    "moored_boats": ["docked boats"],
    "tower": ["tower"],
    "tree_canopy": ["canopy"],
    "open_shelter": ["open shelter"],
}


@pytest.fixture(scope="module")
def things(graph):
    return [entity for entity in graph.entities.values() if entity.kind != Kind.ATTRIBUTE]


def kinds(graph, name):
    return {entity.name for entity in graph.lineage(graph.entity(name))}


def test_every_name_of_0_3_0_finds_its_entity_or_a_truer_one(graph):
    moved = {name: entity for entity, names in MOVED.items() for name in names}
    for line in Path(__file__).with_name("names_0.3.0.txt").read_text().splitlines():
        entity, _, names = line.partition(": ")
        for name in (entity, *names.split("; ")):
            assert graph.entity(name).name == moved.get(name, entity), name


def test_everything_rolls_up_to_a_land_cover_class_with_a_colour(graph, things):
    assert {entity.name for entity in things if not entity.broader} == LAND_COVER
    assert all(graph.entity(name).map_color for name in LAND_COVER)


def test_all_but_mixed_and_hidden_ground_has_a_spectrum(graph, things):
    for entity in things:
        if kinds(graph, entity.name).isdisjoint({"mixed_land_cover", "obscured_ground"}):
            assert {"ndvi", "nir", "swir"} <= graph.measurements(entity).keys(), entity.name


@pytest.mark.parametrize(
    ("name", "is_a", "is_not_a"),
    [
        ("rainforest", "forest", "sclerophyllous_forest"),
        ("beach", "barren_area", "water"),
        ("mountain", "landform", "barren_area"),
        ("island", "landform", "water"),
        ("port", "harbor", "marina"),
        ("roads", "road", "buildings"),
        ("mangrove", "wetland", "water"),
        ("estuary", "water", "river_delta"),
        ("evergreen forest", "forest", "coniferous_forest"),
        ("broadleaf forest", "forest", "deciduous_forest"),
        ("conifer plantation", "forest", "cropland"),
        ("canopy", "vegetation", "structure"),
        ("pool", "swimming_pool", "lake"),
        ("shrub", "shrubwood", "shrubs"),
    ],
)
def test_the_hierarchy_is_true(graph, name, is_a, is_not_a):
    assert is_a in kinds(graph, name)
    assert is_not_a not in kinds(graph, name)


@pytest.mark.parametrize("name", ["water", "forest", "grassland", "cropland", "bare land", "built-up area", "wetland"])
def test_land_cover_has_no_size(graph, name):
    assert "size" not in graph.measurements(graph.entity(name))


@pytest.mark.parametrize(
    ("name", "ndvi"),
    [("harbor", -0.4), ("harbor", 0.1), ("golf course", 0.8), ("park", 0.8), ("airport", 0.7), ("rice paddy", 0)],
)
def test_a_mixed_category_admits_the_pixels_of_its_parts(graph, name, ndvi):
    low, high = graph.measurements(graph.entity(name))["ndvi"]
    assert low <= ndvi <= high
