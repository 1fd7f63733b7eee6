"""A label that the graph lacks borrows the words of the category whose name means nearly the same.

A bare name would otherwise lose images to any candidate that has a definition and several looks.
"""

import re
from dataclasses import replace

import numpy as np

from ...core.arrays import unit
from ...encoders.pretrained import PretrainedEncoder
from ...kg import Kind, KnowledgeGraph
from ...kg.reader import default_graph
from .candidates import Candidate, Candidates, entity_candidate
from .prompts import synonym_prompt, vague_prompts

# Cosines between names. Chosen on rewordings of the UCM, AID and EuroSAT classes, with the first half of each.
_SAME_MEANING = 0.93
_NEARER_THAN_NONSENSE = 0.01
# The text tower reads 'not forest' as nearly 'forest'.
_NEGATION = re.compile(r"\b(?:(?:no|not|without|except|other)\b|non|un(?!its?\b|iv|der))", re.IGNORECASE)


def borrowed_words(encoder: PretrainedEncoder, graph: KnowledgeGraph, candidates: Candidates) -> dict[int, Candidate]:
    """By the position of a bare label: the category that it borrows from, with the label's name put first.
    A category lends to the nearest label alone, and to none if it is a candidate itself."""
    items = candidates.items
    bare = [n for n, item in enumerate(items) if item.iri not in graph.entities and _is_bare(item)]
    # The default graph's names are bundled as vectors. Reading all those of a large graph would take minutes.
    known = [graph.entities[iri] for iri in default_graph().entities if iri in graph.entities] if bare else []
    lenders = [entity for entity in known if entity.definition and (entity.kind == Kind.SCENE or entity.looks)]
    names = [(entity, name) for entity in lenders for name in (entity.label, *entity.synonyms)]
    if not names:
        return {}
    labels = encoder.encode_texts([synonym_prompt(items[n].names[0]) for n in bare])
    likeness = labels @ encoder.encode_texts([synonym_prompt(name) for _, name in names]).T
    vagueness = labels @ unit(encoder.encode_texts(vague_prompts()).sum(axis=0))
    best, least = likeness.max(axis=1), np.maximum(_SAME_MEANING, vagueness + _NEARER_THAN_NONSENSE)

    borrowed, taken = {}, {item.iri for item in items}
    for row in np.argsort(-best, kind="stable"):
        entity, _ = names[likeness[row].argmax()]
        if best[row] >= least[row] and entity.iri not in taken:
            taken.add(entity.iri)
            lender = entity_candidate(graph, entity)
            borrowed[bare[row]] = replace(lender, names=(items[bare[row]].names[0], *lender.names))
    return borrowed


def _is_bare(candidate: Candidate) -> bool:
    """Synonyms and facts don't count: adding one must not cost a label the definition that it borrows."""
    return not (candidate.definition or candidate.looks or candidate.lineage or _NEGATION.search(candidate.names[0]))
