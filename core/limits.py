"""Input past these limits is refused. docs/limits.md lists them for users."""

from __future__ import annotations

from .errors import InputError

IMAGE_PIXELS = 150_000_000
INPUT_SIZE = 2_048
BYTES_A_PIXEL = 6
TILES = 500_000_000
CANDIDATES = 1_000
EXAMPLES = 10_000
NEW_ENTITIES = 2_000
NAME_CHARACTERS = 200
DEFINITION_CHARACTERS = 2_000
SYNONYMS_PER_CATEGORY = 50
FACTS_PER_CATEGORY = 200
CATEGORIES_BYTES = 8 * 2**20
GRAPH_BYTES = 512 * 2**20
TABLE_BYTES = 256 * 2**20
QUERY_CHARACTERS = 100_000
QUERY_OPERATORS = 1_000
QUERY_ROWS = 1_000_000
SERVED_ROWS = 100_000
SERVED_BYTES = 64 * 2**20
QUERY_SECONDS = 30
QUERY_MEMORY = 2 * 2**30
EMBEDDING_DIMENSIONS = 1_024
REQUEST_BYTES = 128 * 2**20
EMBEDDING_REQUEST_BYTES = 32 * 2**20
SMALL_REQUEST_BYTES = 2**20
REQUEST_IMAGES = 256
REQUEST_TEXTS = 2_048
REQUEST_FACTS = 5_000
REQUEST_HEAT_MAPS = 20_000


def check_limit(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise InputError(f"Too many {what}: {amount:,}, and the limit is {limit:,}.")
