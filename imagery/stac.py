"""From STAC items, and searches of a STAC API, to scenes."""

import json
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urljoin, urlsplit

from ..core.errors import InputError, first_line
from .rendering import Rendering
from .scenes import Scene, is_url
from .stac_items import RASTER_SUFFIXES, Item, Json, find_link, is_http, item_scene, url_path

#: The most items that a search may match. Each is opened before mapping starts.
MOST_ITEMS = 200
#: The most that a server may list. Cloud cover is filtered here, because not every server can do it.
MOST_LISTED = 2_000
TIMEOUT_SECONDS = 30

_PAGE_SIZE = 100
_JSON = (".json", ".geojson")
_EARLIEST = datetime.min.replace(tzinfo=UTC)
_LATEST = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class StacSearch:
    """Which items to take from a STAC API or an item collection.

    Args:
        collections: Their identifiers, as a list or separated by commas.
        dates: A year, month, day or time in UTC, or a range such as `2023-06-01/2023-08-31`. A range includes both
            of its ends, and `..` leaves one open.
        cloud_cover: The most cloud that an item may have, in percent. Items that don't state theirs are kept.

    Example:
        >>> search = StacSearch("sentinel-2-l2a", dates="2023-06-01/2023-08-31", cloud_cover=20)
    """

    collections: str | Sequence[str] | None = None
    dates: str | None = None
    cloud_cover: float | None = None

    def __post_init__(self) -> None:
        _period(self.dates)
        if self.cloud_cover is not None and not 0 <= self.cloud_cover <= 100:
            raise InputError(f"Cloud cover is a percentage from 0 to 100, not {self.cloud_cover:g}.")


def is_stac(source: object, search: StacSearch | None = None) -> bool:
    """Whether `stac_scenes` should read it. No server is asked, so an API's root is known only by having a search."""
    if _is_pystac(source):
        return True
    if is_http(source):
        path = url_path(source)
        if path.endswith(RASTER_SUFFIXES):
            return False
        if search is not None and search != StacSearch():
            return True
        return path.endswith((*_JSON, "/search")) or "/items/" in path or "/collections/" in path
    if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() not in _JSON:
        return False
    try:
        content = Path(source).read_bytes()
        # This spares parsing a large file of ordinary polygons.
        return b'"stac_version"' in content and json.loads(content)["type"] in ("Feature", "FeatureCollection")
    except (OSError, ValueError, KeyError, TypeError):
        return False


def stac_scenes(
    source: object, rendering: Rendering, search: StacSearch | None = None, area: Any = None
) -> list[Scene]:
    """A scene for each item that matches, the least cloudy first. `area` is a shapely geometry in degrees."""
    search = search or StacSearch()
    # A URL's query may hold a key, which doesn't belong in a message.
    name = str(source).partition("?")[0] if isinstance(source, str | os.PathLike) else "The STAC input"
    with _reading(name):
        items = _find_items(source, search, area)
        if not items:
            raise InputError(_nothing_matches(name, search, area))
        items.sort(key=lambda item: math.inf if item.cloud_cover is None else item.cloud_cover)
        # An identifier is unique only within its collection.
        uses = Counter(item.id for item in items)
        names = [item.id if uses[item.id] == 1 else f"{item.content.get('collection')}/{item.id}" for item in items]
        return [item_scene(item, name, rendering) for item, name in zip(items, names, strict=True)]


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """One error for whatever is wrong with a server, or with JSON that others wrote."""
    from pystac_client.exceptions import APIError
    from shapely.errors import ShapelyError

    try:
        yield
    except APIError as error:
        if status := getattr(error, "status_code", None):
            reason = first_line(error)[:200]
            raise InputError(f"{name} answered with HTTP {status} ({reason}). Check the URL and the search.") from error
        problem = f"didn't answer within {TIMEOUT_SECONDS} s" if "timed out" in str(error) else "can't be reached"
        raise InputError(f"{name} {problem}. Check the URL and the network.") from error
    except OSError as error:
        raise InputError(f"{name} can't be read ({error.strerror}).") from error
    except KeyError as error:
        raise InputError(f"{name} isn't valid STAC: it lacks the field {error}.") from error
    except (ValueError, TypeError, AttributeError, IndexError, ShapelyError) as error:
        raise InputError(f"{name} isn't valid STAC ({first_line(error)}).") from error


def _find_items(source: Any, search: StacSearch, area: Any) -> list[Item]:
    if is_http(source):
        return _ask_server(source, search, area)
    if _is_pystac(source):
        objects = [source] if hasattr(source, "assets") else source
        # Transforming the links would fetch the catalog's root.
        items = [Item(one.to_dict(transform_hrefs=False), _origin(one.get_self_href())) for one in objects]
    else:
        path = Path(source).absolute()
        items = [Item(content, path) for content in _features(json.loads(path.read_bytes()))]
    return list(_matching(items, search, area))


def _origin(self_href: str | None) -> str | Path:
    if self_href and is_url(self_href):
        return self_href
    return Path(self_href or "item.json").absolute()


def _features(document: Json) -> list[Json]:
    if document["type"] not in ("Feature", "FeatureCollection"):
        raise ValueError("it is neither an item nor an item collection")
    return [document] if document["type"] == "Feature" else document["features"]


def _ask_server(url: str, search: StacSearch, area: Any) -> list[Item]:
    from pystac_client.stac_api_io import StacApiIO

    server = StacApiIO(timeout=TIMEOUT_SECONDS, max_retries=1)
    with server.session:
        if url_path(url).endswith(("/search", "/items")):
            return _search(server, url, search, area)
        document = json.loads(server.request(url))
        if document["type"] in ("Catalog", "Collection"):
            return _search(server, _search_url(document, url), search, area)
        pages = server.get_pages(url) if find_link(document, "next") and "features" in document else [document]
        return list(_matching(_listed(pages, url), search, area))


def _search_url(catalog: Json, url: str) -> str:
    link = find_link(catalog, "items" if catalog["type"] == "Collection" else "search")
    if link is None or not is_http(endpoint := urljoin(url, link)):
        raise InputError(
            f"{url.partition('?')[0]} is a STAC catalog that can't be searched. "
            "Give the URL of a STAC API, an item or an item collection."
        )
    return endpoint


def _search(server: Any, url: str, search: StacSearch, area: Any) -> list[Item]:
    if area is None or area.is_empty:
        raise InputError("A search of a STAC API needs an area. Give it with --area, as west,south,east,north.")
    parameters = {"bbox": ",".join(map(str, area.bounds)), "limit": str(_PAGE_SIZE)}
    if search.dates:
        parameters["datetime"] = "/".join(map(_as_rfc3339, _period(search.dates)))
    if _collections(search) and not url_path(url).endswith("/items"):
        parameters["collections"] = ",".join(_collections(search))
    # What the URL already asks for stays. Every filter is applied to the answer too.
    given = parse_qs(urlsplit(url).query)
    parameters = {key: value for key, value in parameters.items() if key not in given}
    items: list[Item] = []
    for item in _matching(_listed(server.get_pages(url, "GET", parameters), url), search, area):
        items.append(item)
        if len(items) > MOST_ITEMS:
            raise InputError(
                f"The search matches more than {MOST_ITEMS:,} items, which is the limit. "
                "Narrow it with --area, --dates, --collections or --cloud-cover."
            )
    return items


def _listed(pages: Iterable[Json], url: str) -> Iterator[Item]:
    """The limit also ends pages that lead round in a circle."""
    contents = (content for page in pages for content in _features(page))
    for count, content in enumerate(contents, 1):
        if count > MOST_LISTED:
            raise InputError(
                f"The server lists more than {MOST_LISTED:,} items, which is the limit. "
                "Narrow the search with --area, --dates or --collections."
            )
        own_url = urljoin(url, find_link(content, "self") or "")
        yield Item(content, own_url if is_http(own_url) else url)


def _matching(items: Iterable[Item], search: StacSearch, area: Any) -> Iterator[Item]:
    collections = _collections(search)
    seen = set()
    for item in items:
        collection = item.content.get("collection")
        # Pages overlap if items are added to the catalog meanwhile.
        if (collection, item.id) in seen:
            continue
        seen.add((collection, item.id))
        if collections and collection not in collections:
            continue
        if search.cloud_cover is not None and (item.cloud_cover or 0) > search.cloud_cover:
            continue
        if _is_in_period(item, search.dates) and _is_in_area(item, area):
            yield item


def _is_in_period(item: Item, dates: str | None) -> bool:
    if not dates:
        return True
    first, last = _period(dates)
    start = item.properties.get("start_datetime") or item.properties["datetime"]
    end = item.properties.get("end_datetime") or start
    return _span(start)[0] <= last and _span(end)[1] >= first


def _is_in_area(item: Item, area: Any) -> bool:
    from shapely.geometry import shape

    if area is None or not item.content.get("geometry"):
        return True
    return bool(shape(item.content["geometry"]).intersects(area))


def _nothing_matches(name: str, search: StacSearch, area: Any) -> str:
    filters = []
    if area is not None:
        filters.append("the area " + ",".join(f"{edge:g}" for edge in area.bounds))
    if _collections(search):
        filters.append("the collections " + ",".join(_collections(search)))
    if search.dates:
        filters.append(f"the dates {search.dates}")
    if search.cloud_cover is not None:
        filters.append(f"at most {search.cloud_cover:g}% cloud")
    if not filters:
        return f"{name} holds no items."
    return f"{name} has no item that matches {'; '.join(filters)}. Check these, or widen the search."


def _collections(search: StacSearch) -> list[str]:
    names = search.collections.split(",") if isinstance(search.collections, str) else search.collections or []
    return [name.strip() for name in names if name.strip()]


def _period(dates: str | None) -> tuple[datetime, datetime]:
    ends = [end.strip() for end in (dates or "").split("/")]
    try:
        first = _EARLIEST if ends[0] in ("", "..") else _span(ends[0])[0]
        last = _LATEST if ends[-1] in ("", "..") else _span(ends[-1])[1]
        if len(ends) <= 2 and first <= last:
            return first, last
    except (ValueError, OverflowError):
        pass
    raise InputError(f"'{dates}' is not a date, or a range from earlier to later such as 2023-06-01/2023-08-31.")


def _span(text: str) -> tuple[datetime, datetime]:
    """The first and the last moment of a year, a month, a day or a time."""
    if re.fullmatch(r"\d{4}", text):
        start = datetime(int(text), 1, 1, tzinfo=UTC)
        following = start.replace(year=start.year + 1)
    elif re.fullmatch(r"\d{4}-\d\d", text):
        start = datetime.fromisoformat(f"{text}-01").replace(tzinfo=UTC)
        following = (start + timedelta(days=31)).replace(day=1)
    elif re.fullmatch(r"\d{4}-?\d\d-?\d\d", text):
        start = datetime.fromisoformat(text).replace(tzinfo=UTC)
        following = start + timedelta(days=1)
    else:
        moment = datetime.fromisoformat(text.upper())
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        return moment, moment
    return start, following - timedelta(microseconds=1)


def _as_rfc3339(moment: datetime) -> str:
    return ".." if moment in (_EARLIEST, _LATEST) else moment.isoformat().replace("+00:00", "Z")


def _is_pystac(source: object) -> bool:
    # Nobody can hold one of its objects unless it is imported.
    pystac = sys.modules.get("pystac")
    return pystac is not None and isinstance(source, pystac.Item | pystac.ItemCollection)
