"""The labels and categories that a legend gives to a map."""

from ..classifiers.words.labels import Labels, split_labels
from ..core.errors import InputError
from ..kg import KnowledgeGraph
from ..kg.categories import Categories, Category, as_categories
from ..kg.legends import Legend, LegendClass
from ..kg.names import name_key

_MOST_LISTED = 50


def pick_labels(legend: Legend, labels: Labels = None) -> list[str]:
    """The leaves, or those that the labels pick by name or by code. A parent picks all under it."""
    typed = split_labels(labels, lambda name: legend.find(name) is not None)
    picked = [
        leaf.name
        for wanted in (_class_of(legend, label) for label in typed)
        for leaf in legend.leaves
        if leaf is wanted or wanted in legend.ancestors(leaf.name)
    ]
    return list(dict.fromkeys(picked)) or [leaf.name for leaf in legend.leaves]


def describe_labels(legend: Legend, labels: list[str], categories: Categories, graph: KnowledgeGraph) -> list[Category]:
    """What the legend says of each label. What the user's own categories say replaces it, field by field."""
    described = {name_key(category.name): category for category in legend.categories(graph)}
    for category in as_categories(categories):
        key = name_key(leaf_named(legend, category.name).name)
        described[key] = described[key].model_copy(update=category.model_dump(exclude_defaults=True, exclude={"name"}))
    return [described[name_key(label)] for label in labels]


def leaf_named(legend: Legend, label: str) -> LegendClass:
    if (found := legend.find(label)) is None or found not in legend.leaves:
        raise _not_a_class(legend, label)
    return found


def _class_of(legend: Legend, label: str) -> LegendClass:
    coded = (item for item in legend.classes if item.code is not None and str(item.code) == label)
    if not (found := legend.find(label) or next(coded, None)):
        raise _not_a_class(legend, label)
    return found


def _not_a_class(legend: Legend, label: str) -> InputError:
    names = "; ".join(leaf.name for leaf in legend.leaves[:_MOST_LISTED])
    if len(legend.leaves) > _MOST_LISTED:
        names += " and more"
    return InputError(f"'{label}' is not among the classes that {legend.source} maps. Add it there, or use: {names}.")
