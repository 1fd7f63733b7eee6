"""Terms that their vocabulary doesn't have, such as skos:defintion. Whatever is stated with one is ignored."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

import pyoxigraph as ox

from .. import vocabulary as v
from ..graph import KnowledgeGraph
from ..measurements import PROPERTIES
from ..names import local_name
from ..reader import node_name
from .problems import Problem, Severity
from .scope import Scope

_PREFIXES = {v.PREFIXES[prefix]: prefix for prefix in ("rskg", "skos", "rdfs", "rdf", "owl")}
_OWN_TERMS = (v.LOOK, v.MAP_COLOR, *PROPERTIES, v.RELATION_CLASS, v.PART_OF, v.HEAD_INSIDE, v.TAIL_INSIDE)
_OWN_HIERARCHY = (v.ROOT_GROUP, v.ONTOLOGY + "attributeRelation", v.ONTOLOGY + "Entity")
_NEWER_TERMS = (v.RDF + "reifies", v.RDF + "dirLangString", v.RDFS + "Proposition")
_NAMING_TERMS = (v.TYPE, v.SUB_CLASS, v.SUB_PROPERTY)


def misspelt_terms(scope: Scope) -> Iterator[Problem]:
    parsed = scope.parsed
    for node in scope.subjects:
        named = (o.value for p in _NAMING_TERMS for o in parsed.objects(node, p) if isinstance(o, ox.NamedNode))
        for iri in set(parsed.index[node]).union(named).difference(_known_terms(), parsed.graph.relations):
            # A graph may define terms of its own.
            if ox.NamedNode(iri) not in parsed.index and (cause := _why_unknown(iri, parsed.graph)):
                name = node_name(node)
                yield Problem(Severity.WARNING, name, "UnknownTerm", f"'{name}' uses {cause}", "Correct it.", iri)


def _why_unknown(iri: str, graph: KnowledgeGraph) -> str | None:
    """None for a term of a vocabulary that rskg doesn't know."""
    if term := _prefixed(iri):
        is_member = term.startswith("rdf:_")  # of a container, such as rdf:_1
        return None if is_member else f"{term}, which that vocabulary lacks, so it is ignored.{_did_you_mean(term)}"
    if iri.startswith(v.ENTITY):
        name = local_name(iri)
        hint = _did_you_mean(f":{name}") if v.RELATION + name not in graph.relations else f" Did you mean rel:{name}?"
        return f":{name} as a property or a class, so it is ignored.{hint}"
    if meant := _by_loose_spelling().get(_loosely(iri)):
        return f"<{iri}>, whose namespace is misspelt, so it is ignored. Did you mean <{meant}>?"
    return None


def _prefixed(iri: str) -> str | None:
    namespace = next(filter(iri.startswith, _PREFIXES), None)
    return namespace and f"{_PREFIXES[namespace]}:{iri.removeprefix(namespace)}"


def _loosely(iri: str) -> str:
    return re.sub(r"^https?|www|\W", "", iri.lower())


@cache
def _by_loose_spelling() -> dict[str, str]:
    return {_loosely(iri): iri for iri in sorted(_known_terms())}


@cache
def _known_terms() -> frozenset[str]:
    from rdflib.namespace import OWL, RDF, RDFS, SKOS

    standard = (str(term) for namespace in (SKOS, RDFS, RDF, OWL) for term in dir(namespace))
    own = (*_OWN_TERMS, *_OWN_HIERARCHY, *v.KIND_CLASSES.values(), *v.GROUPS.values())
    return frozenset((*standard, *own, *_NEWER_TERMS))


@lru_cache(1_000)
def _did_you_mean(term: str) -> str:
    """The closest term of any of the vocabularies, because the prefix may be the mistake, as in skos:label."""
    from rapidfuzz.distance import OSA

    prefix, _, word = term.partition(":")

    def distance(other: str) -> tuple[float, bool, str]:
        start, _, end = other.partition(":")
        return OSA.normalized_distance(word.lower(), end.lower()), start != prefix, other

    closest = min(filter(None, map(_prefixed, _known_terms())), key=distance)
    return f" Did you mean {closest}?" if distance(closest)[0] <= 0.4 else ""
