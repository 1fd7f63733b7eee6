"""Labels as users type them: splitting a list, and finding a label by any name that the graph has for it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from pydantic import TypeAdapter, ValidationError

from ...core import limits
from ...core.errors import InputError
from ...kg import GraphSource, KnowledgeGraph, load_graph
from ...kg.categories import Category
from ...kg.names import name_key

Labels = str | Iterable[str] | None
IsKnown = Callable[[str], bool]

_MOST_PARTS = 12
_JSON_LIST = TypeAdapter(list[str])


def known_names(graph: KnowledgeGraph, categories: Iterable[Category] = (), labels: Iterable[str] = ()) -> IsKnown:
    """Tells whether a name is one of the graph's, of the categories' or of the labels."""
    keys = {name_key(name) for name in (*labels, *(category.name for category in categories))}
    return lambda name: name_key(name) in keys or bool(graph.entity_names.bearers(name))


def split_labels(labels: Labels, is_known: IsKnown) -> list[str]:
    """A list of labels, from a list or from one string: comma-separated, or a JSON list. Repeats are dropped."""
    if isinstance(labels, str):
        limits.check_limit(len(labels), 2 * limits.CANDIDATES * limits.NAME_CHARACTERS, "characters in the labels")
    parts = split_text(labels, is_known) if isinstance(labels, str) else list(labels or ())
    limits.check_limit(len(parts), limits.CANDIDATES, "labels")
    distinct: dict[str, str] = {}
    for label in map(str.strip, parts):
        limits.check_limit(len(label), limits.NAME_CHARACTERS, "characters in a label")
        if any("\ud800" <= character <= "\udfff" for character in label):
            raise InputError(f"The name {label!r} is not valid UTF-8 text.")
        distinct.setdefault(name_key(label), label)
    return [label for key, label in distinct.items() if key]


def split_text(labels: str, is_known: IsKnown) -> list[str]:
    """Commas and line ends separate labels, except the commas within a known name."""
    with suppress(ValidationError):
        return _JSON_LIST.validate_json(labels)
    names: list[str] = []
    for line in labels.split("\n"):
        parts = re.split(r"(?<=[,\uff0c])", line)  # each keeps its comma
        while parts and len(names) <= limits.CANDIDATES:
            count = _parts_in_first_name(parts[:_MOST_PARTS], is_known)
            names.append(_joined(parts[:count]))
            del parts[:count]
        names += parts  # only past the limit, which is then reported
    return names


def _parts_in_first_name(parts: list[str], is_known: IsKnown) -> int:
    for count in range(len(parts), 1, -1):
        name = _joined(parts[:count])
        if len(name.strip()) > limits.NAME_CHARACTERS:
            continue
        # 'beach,forest' is two labels, even where 'beach, forest' is a name too.
        is_list = not re.search(r",\s|\uff0c", name) and all(map(is_known, name.split(",")))
        if not is_list and is_known(name):
            return count
    return 1


def _joined(parts: list[str]) -> str:
    return "".join(parts).rstrip(",\uff0c")


class LabelIndex:
    def __init__(
        self, labels: Sequence[str], graph: KnowledgeGraph | GraphSource, iris: Sequence[str] | None = None
    ) -> None:
        """`iris` are the labels' entities, if they are known. The graph is read only once a name needs it."""
        self._labels, self._source, self._iris = labels, graph, iris
        self._by_label, self._by_key = _positions(labels), _positions(map(name_key, labels))

    def find(self, name: str) -> int | None:
        """The position of the label of this name or, failing that, of the only one that is the same entity."""
        matches = self._by_label.get(name) or self._by_key.get(name_key(name)) or self._same_entity(name)
        return matches[0] if len(matches) == 1 else None

    def _same_entity(self, name: str) -> list[int]:
        return self._by_iri.get(iri, []) if (iri := self._iri(name)) else []

    def _iri(self, name: str) -> str:
        entity = self._graph.entity_names.find(name)
        return entity.iri if entity else ""

    @cached_property
    def _by_iri(self) -> dict[str, list[int]]:
        return _positions(self._iris or map(self._iri, self._labels))

    @cached_property
    def _graph(self) -> KnowledgeGraph:
        return load_graph(self._source)


def _positions(keys: Iterable[str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return positions
