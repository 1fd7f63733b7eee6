"""How the service runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..core import limits
from ..core.errors import InputError
from ..core.files import FilePath


@dataclass(frozen=True)
class ServiceSettings:
    """The options of `rskg serve`.

    Args:
        host, port: Where to listen.
        token: A bearer token, which is needed off loopback.
        query_seconds: SPARQL's time limit.
        log_level: `info` logs each request.

    Example:
        >>> settings = ServiceSettings(port=8080)
    """

    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = None
    #: The requests of one kind that may be under way at once. More get a 503.
    queue: int = 64
    query_seconds: float = 20.0
    log_level: str = "info"
    #: The indexes that `/v1/search` takes, each by its folder's name.
    indexes: Sequence[FilePath] = ()

    def __post_init__(self) -> None:
        if self.queue < 1 or not 0 < self.query_seconds <= limits.QUERY_SECONDS:
            raise InputError(
                f"The queue needs at least one place, and a query may get at most {limits.QUERY_SECONDS} s."
            )
