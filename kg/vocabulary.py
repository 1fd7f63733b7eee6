"""The namespaces and terms of an rskg graph."""

from enum import StrEnum

ENTITY = "urn:rskg:entity:"
RELATION = "urn:rskg:relation:"
ONTOLOGY = "urn:rskg:ontology:"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
SKOS = "http://www.w3.org/2004/02/skos/core#"
XSD = "http://www.w3.org/2001/XMLSchema#"
OWL = "http://www.w3.org/2002/07/owl#"
PREFIXES = {
    "": ENTITY,
    "rel": RELATION,
    "rskg": ONTOLOGY,
    "owl": OWL,
    "rdf": RDF,
    "rdfs": RDFS,
    "skos": SKOS,
    "xsd": XSD,
}

TYPE = RDF + "type"
LABEL = RDFS + "label"
SUB_CLASS = RDFS + "subClassOf"
SUB_PROPERTY = RDFS + "subPropertyOf"
PREFERRED_LABEL = SKOS + "prefLabel"
SYNONYM = SKOS + "altLabel"
HIDDEN_NAME = SKOS + "hiddenLabel"
DEFINITION = SKOS + "definition"
NOTE = SKOS + "note"
WORDS = (LABEL, PREFERRED_LABEL, SYNONYM, HIDDEN_NAME, DEFINITION)
BROADER = SKOS + "broader"
CODE = SKOS + "notation"
LOOK = ONTOLOGY + "look"
MAP_COLOR = ONTOLOGY + "mapColor"

RELATION_CLASS = ONTOLOGY + "Relation"
ROOT_GROUP = ONTOLOGY + "relation"
PART_OF = ONTOLOGY + "PartOf"
HEAD_INSIDE = ONTOLOGY + "HeadInside"
TAIL_INSIDE = ONTOLOGY + "TailInside"
GROUPS = {
    name: f"{ONTOLOGY}{name}Relation" for name in ("data", "object", "position", "topological", "fuzzy", "spatial")
}


class Kind(StrEnum):
    """What an entity is: a scene category, an element of scenes, or an attribute value such as a colour."""

    SCENE = "scene"
    ELEMENT = "element"
    ATTRIBUTE = "attribute"


KIND_CLASSES = {
    Kind.SCENE: ONTOLOGY + "SceneCategory",
    Kind.ELEMENT: ONTOLOGY + "Element",
    Kind.ATTRIBUTE: ONTOLOGY + "AttributeValue",
}
