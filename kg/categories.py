"""A category as a user describes it, in a file or a request."""

import json
import os
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from ..core import limits
from ..core.errors import InputError, describe_invalid
from ..core.files import FilePath, read_text
from .colours import parse_colour
from .names import check_definition, name_key


def _not_empty(name: str) -> str:
    if not name_key(name):
        raise ValueError("a name can't be empty")
    return name


def _is_printable(text: str) -> str:
    try:
        return check_definition(text)
    except InputError as error:
        raise ValueError(str(error).rstrip(".")) from error


def _colour(text: str) -> str:
    try:
        return parse_colour(text)
    except InputError as error:
        raise ValueError(str(error).rstrip(".")) from error


Name = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=limits.NAME_CHARACTERS), AfterValidator(_not_empty)
]
Definition = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=limits.DEFINITION_CHARACTERS),
    AfterValidator(_is_printable),
]


CATEGORY_FORM = (
    "A category has a name, and may have synonyms (a list), a definition, looks (a list), "
    "facts (a list of [head, relation, tail]), broader, code and map_color."
)


class Category(BaseModel):
    """A category that a user describes, which the graph need not have.

    Args:
        name, synonyms: What it is called.
        definition: What it looks like from above, in one line.
        facts: Each is a head, a relation and a tail. With `size`, `ndvi`, `nir` or `swir`, the tail is a range.
        looks: Other ways that it appears, such as in winter.
        broader: A category of the graph that it is a kind of, and whose measurements it inherits.
        code, map_color: Its value and its colour in a map.

    Example:
        >>> category = Category(name="oyster farm", facts=[("oyster farm", "on", "tidal flat")])
    """

    # A misspelt field would otherwise be dropped, and the category classified without it.
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    name: Name
    synonyms: tuple[Name, ...] = Field(default=(), max_length=limits.SYNONYMS_PER_CATEGORY)
    definition: Definition | None = None
    facts: tuple[tuple[Name, Name, Name], ...] = Field(default=(), max_length=limits.FACTS_PER_CATEGORY)
    looks: tuple[Definition, ...] = Field(default=(), max_length=limits.LOOKS_PER_CATEGORY)
    broader: Name | None = None
    code: Name | None = None
    map_color: Annotated[str, AfterValidator(_colour)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _limit_fields(cls, given: object) -> object:
        """Keep only the first fields, because reporting a million unknown ones would take seconds."""
        return dict(islice(given.items(), 20)) if isinstance(given, dict) else given


#: Categories, dicts of their fields, JSON text or a JSON file.
Categories = Iterable[Category | Mapping[str, Any]] | FilePath | None

_CATEGORIES = TypeAdapter(list[Category])


def as_categories(described: Categories, origin: str = "categories") -> list[Category]:
    if isinstance(described, str) and described.lstrip().startswith(("[", "{")):
        return parse_categories(described, origin)
    if isinstance(described, str | os.PathLike):
        path = Path(described)
        if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
            raise InputError(
                f"Categories are given as JSON. Add the spreadsheet {path} to a graph with 'rskg kg import'."
            )
        return parse_categories(read_text(path, limits.CATEGORIES_BYTES), str(path))
    items = [described] if isinstance(described, Mapping | Category) else list(described or ())
    limits.check_limit(len(items), limits.CANDIDATES, "categories")
    given = [{k: v for k, v in item.items() if v is not None} if isinstance(item, Mapping) else item for item in items]
    try:
        return _CATEGORIES.validate_python(given)
    except ValidationError as error:
        raise InputError(f"{origin}: {describe_invalid(error.errors())}. {CATEGORY_FORM}") from error


def parse_categories(text: str | bytes, origin: str = "categories") -> list[Category]:
    """Categories from JSON: a list of them, or one alone."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid JSON: {error}.") from error
    return as_categories(content if isinstance(content, list) else [content], origin)
