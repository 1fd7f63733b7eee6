"""From STAC items, and searches of a STAC API, to scenes."""

import json
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeGuard
from urllib.parse import parse_qs, urljoin, urlsplit
from urllib.request import url2pathname

from ..core.errors import InputError, first_few, first_line
from .rendering import Rendering
from .scenes import Product, Scene, is_url
from .sensors import band_in_name, sensor_roles

#: The most items that a search may match. Each is opened before mapping starts.
MOST_ITEMS = 200
#: The most that a server may list. Cloud cover is filtered here, because not every server can do it.
MOST_LISTED = 2_000
TIMEOUT_SECONDS = 30

_PAGE_SIZE = 100
_COLOURS = ("red", "green", "blue")
_JSON = (".json", ".geojson")
_GEOTIFF = (".tif", ".tiff", ".gtiff")
_RASTERS = (*_GEOTIFF, ".jp2", ".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".vrt", ".img", ".ntf", ".nitf")
_NOT_DATA = {"thumbnail", "overview", "metadata", "preview", "rendered_preview", "graphic"}
_CLOUD_MASKS = ("scl", "qa_pixel", "fmask", "udm2")
_REFLECTED = re.compile(r"coastal|blue|green\d*|yellow|red|rededge\d*|nir\d*|swir\d*|pan|cirrus")
_EARLIEST = datetime.min.replace(tzinfo=UTC)
_LATEST = datetime.max.replace(tzinfo=UTC)

_Json = dict[str, Any]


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


@dataclass(frozen=True)
class _Item:
    content: _Json
    #: The URL or the file that it came from. Relative links start there.
    origin: str | Path

    @property
    def id(self) -> str:
        return str(self.content["id"])

    @property
    def properties(self) -> _Json:
        return self.content.get("properties") or {}

    @property
    def cloud_cover(self) -> float | None:
        cover = self.properties.get("eo:cloud_cover")
        # Landsat gives -1 where it isn't known.
        return float(cover) if cover is not None and float(cover) >= 0 else None


@dataclass(frozen=True)
class _Band:
    #: The key of its asset, and its number there.
    asset: str
    number: int
    #: What it answers to besides its asset's key and its common name, such as `b4`.
    names: frozenset[str]
    common_name: str
    reflectance: tuple[float, float] | None


def is_stac(source: object, search: StacSearch | None = None) -> bool:
    """Whether `stac_scenes` should read it. No server is asked, so an API's root is known only by having a search."""
    if _is_pystac(source):
        return True
    if _is_http(source):
        path = _url_path(source)
        if path.endswith(_RASTERS):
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
        return [_scene(item, name, rendering) for item, name in zip(items, names, strict=True)]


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


# Finding items


def _find_items(source: Any, search: StacSearch, area: Any) -> list[_Item]:
    if _is_http(source):
        return _ask_server(source, search, area)
    if _is_pystac(source):
        objects = [source] if hasattr(source, "assets") else source
        # Transforming the links would fetch the catalog's root.
        items = [_Item(one.to_dict(transform_hrefs=False), _origin(one.get_self_href())) for one in objects]
    else:
        path = Path(source).absolute()
        items = [_Item(content, path) for content in _features(json.loads(path.read_bytes()))]
    return list(_matching(items, search, area))


def _origin(self_href: str | None) -> str | Path:
    if self_href and is_url(self_href):
        return self_href
    return Path(self_href or "item.json").absolute()


def _features(document: _Json) -> list[_Json]:
    if document["type"] not in ("Feature", "FeatureCollection"):
        raise ValueError("it is neither an item nor an item collection")
    return [document] if document["type"] == "Feature" else document["features"]


def _ask_server(url: str, search: StacSearch, area: Any) -> list[_Item]:
    from pystac_client.stac_api_io import StacApiIO

    server = StacApiIO(timeout=TIMEOUT_SECONDS, max_retries=1)
    with server.session:
        if _url_path(url).endswith(("/search", "/items")):
            return _search(server, url, search, area)
        document = json.loads(server.request(url))
        if document["type"] in ("Catalog", "Collection"):
            return _search(server, _search_url(document, url), search, area)
        pages = server.get_pages(url) if _link(document, "next") and "features" in document else [document]
        return list(_matching(_listed(pages, url), search, area))


def _search_url(catalog: _Json, url: str) -> str:
    link = _link(catalog, "items" if catalog["type"] == "Collection" else "search")
    if link is None or not _is_http(endpoint := urljoin(url, link)):
        raise InputError(
            f"{url.partition('?')[0]} is a STAC catalog that can't be searched. "
            "Give the URL of a STAC API, an item or an item collection."
        )
    return endpoint


def _search(server: Any, url: str, search: StacSearch, area: Any) -> list[_Item]:
    if area is None or area.is_empty:
        raise InputError("A search of a STAC API needs an area. Give it with --area, as west,south,east,north.")
    parameters = {"bbox": ",".join(map(str, area.bounds)), "limit": str(_PAGE_SIZE)}
    if search.dates:
        parameters["datetime"] = "/".join(map(_as_rfc3339, _period(search.dates)))
    if _collections(search) and not _url_path(url).endswith("/items"):
        parameters["collections"] = ",".join(_collections(search))
    # What the URL already asks for stays. Every filter is applied to the answer too.
    given = parse_qs(urlsplit(url).query)
    parameters = {key: value for key, value in parameters.items() if key not in given}
    items: list[_Item] = []
    for item in _matching(_listed(server.get_pages(url, "GET", parameters), url), search, area):
        items.append(item)
        if len(items) > MOST_ITEMS:
            raise InputError(
                f"The search matches more than {MOST_ITEMS:,} items, which is the limit. "
                "Narrow it with --area, --dates, --collections or --cloud-cover."
            )
    return items


def _listed(pages: Iterable[_Json], url: str) -> Iterator[_Item]:
    """The limit also ends pages that lead round in a circle."""
    contents = (content for page in pages for content in _features(page))
    for count, content in enumerate(contents, 1):
        if count > MOST_LISTED:
            raise InputError(
                f"The server lists more than {MOST_LISTED:,} items, which is the limit. "
                "Narrow the search with --area, --dates or --collections."
            )
        own_url = urljoin(url, _link(content, "self") or "")
        yield _Item(content, own_url if _is_http(own_url) else url)


def _matching(items: Iterable[_Item], search: StacSearch, area: Any) -> Iterator[_Item]:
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


def _is_in_period(item: _Item, dates: str | None) -> bool:
    if not dates:
        return True
    first, last = _period(dates)
    start = item.properties.get("start_datetime") or item.properties["datetime"]
    end = item.properties.get("end_datetime") or start
    return _span(start)[0] <= last and _span(end)[1] >= first


def _is_in_area(item: _Item, area: Any) -> bool:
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


# From an item's assets to a scene


def _scene(item: _Item, name: str, rendering: Rendering) -> Scene:
    assets = _raster_assets(item)
    keys, band_names, rendering, reflectance = _choose_assets(item, assets, rendering)
    parts = tuple(_locate(item, key) for key in keys)
    clouds = _cloud_mask(item, assets)
    has_urls = any(map(is_url, parts)) or (clouds is not None and is_url(clouds[0]))
    product = Product(band_names=band_names, identifier=item.id, reflectance=reflectance, clouds=clouds)
    return Scene(name, parts, rendering, product=product, any_format=has_urls)


def _raster_assets(item: _Item) -> dict[str, _Json]:
    """Those that can be read. Of two copies of a band, the GeoTIFF and then the finer one comes first."""
    assets = {}
    for key, asset in item.content["assets"].items():
        is_remote = is_url(asset["href"]) or is_url(item.origin)
        is_image = asset.get("type", "").startswith("image/") or _url_path(asset["href"]).endswith(_RASTERS)
        if _is_geotiff(asset) or (is_image and not is_remote):
            assets[key] = asset
    return dict(sorted(assets.items(), key=lambda pair: (not _is_geotiff(pair[1]), pair[1].get("gsd") or math.inf)))


def _is_geotiff(asset: _Json) -> bool:
    return "tiff" in asset.get("type", "") or _url_path(asset["href"]).endswith(_GEOTIFF)


def _choose_assets(
    item: _Item, assets: dict[str, _Json], rendering: Rendering
) -> tuple[list[str], tuple[str, ...], Rendering, tuple[float, float] | None]:
    """The keys of the assets to open, their bands' names, a rendering in those terms, and their reflectance."""
    visual = [key for key, asset in assets.items() if "visual" in (_plain(key), *_roles(asset))]
    data = [key for key, asset in assets.items() if _is_data(key, asset) and key not in visual]
    bands = {key: _asset_bands(item, key) for key in data}
    wanted = rendering.bands or _COLOURS

    # An asset that says nothing of its bands may hold any number of them.
    unknown = [key for key in data if not _band_fields(assets[key]) and not bands[key][0].common_name]
    if len(rendering.bands) == 1:
        key = rendering.bands[0]
        if key in visual or key in unknown or len(bands.get(key, ())) > 1:
            return [key], (), replace(rendering, bands=()), None

    singles = [found[0] for found in bands.values() if len(found) == 1]
    if chosen := _find_bands(singles, wanted, separate=True):
        names = _names(chosen)
        if rendering.bands:
            rendering = replace(rendering, bands=tuple(names[band] for band in chosen), pictures=None)
        return [band.asset for band in names], tuple(names.values()), rendering, _reflectance(chosen)
    for key, found in bands.items():
        if len(found) > 1 and (chosen := _find_bands(found, wanted, separate=False)):
            numbers = tuple(str(band.number) for band in chosen)
            return [key], (), replace(rendering, bands=numbers), _reflectance(chosen)

    is_in_visual = all(name.casefold() in (*_COLOURS, "1", "2", "3") for name in wanted)
    if visual and is_in_visual:
        return visual[:1], (), rendering, None
    if len(data) == 1 and (unknown or not rendering.bands):
        return data, (), rendering, None  # the file itself may say which bands it has
    raise InputError(_no_bands(item, wanted, bands, visual))


def _no_bands(item: _Item, wanted: Sequence[str], bands: dict[str, list[_Band]], visual: list[str]) -> str:
    if not bands and not visual:
        return (
            f"The STAC item {item.id} has no image that rskg reads. On a server, that must be a GeoTIFF. "
            f"Its assets are: {first_few(list(item.content['assets']), most=20) or 'none'}."
        )
    choices = [
        key if len(found) == 1 else band.common_name or str(band.number)
        for key, found in bands.items()
        for band in found
    ]
    return (
        f"The STAC item {item.id} doesn't have the bands {','.join(wanted)}. "
        f"Choose with --bands from: {first_few(choices + visual, most=30)}."
    )


def _is_data(key: str, asset: _Json) -> bool:
    return not _NOT_DATA & {key.casefold(), *_roles(asset)} and _mask_kind(key) is None


def _roles(asset: _Json) -> list[str]:
    return asset.get("roles") or []


def _band_fields(asset: _Json) -> list[_Json]:
    """What is said of each band, in STAC 1.1's terms. STAC 1.0 has a list for each extension."""
    merged: dict[int, _Json] = {}
    for field in ("eo:bands", "raster:bands", "bands"):
        for position, band in enumerate(asset.get(field) or []):
            fields = band if isinstance(band, dict) else {}
            merged.setdefault(position, {}).update(_without_prefixes(fields))
    return list(merged.values())


def _without_prefixes(fields: _Json) -> _Json:
    return {key.removeprefix("eo:").removeprefix("raster:"): value for key, value in fields.items()}


def _asset_bands(item: _Item, key: str) -> list[_Band]:
    asset = item.content["assets"][key]
    described = _band_fields(asset) or [{}]
    # In STAC 1.1, what all bands share may be stated once, on the asset or the item.
    shared = _without_prefixes(item.properties) | _without_prefixes(asset)
    roles = sensor_roles(item.id)
    bands = []
    for number, own in enumerate(described, 1):
        fields = shared | own
        spellings = [own.get("name") or ""]
        if len(described) == 1:
            spellings += [key, band_in_name(asset["href"]) or ""]
        names = [_plain(spelling) for spelling in spellings if spelling]
        guesses = [name for name in names if _REFLECTED.fullmatch(name)] + [roles[n] for n in names if n in roles]
        common_name = fields.get("common_name") or next(iter(guesses), "")
        # A thermal band's scale gives kelvins.
        reflectance = _scale_and_offset(item, fields) if _REFLECTED.fullmatch(common_name) else None
        bands.append(_Band(key, number, frozenset(names), common_name, reflectance))
    return bands


def _plain(name: str) -> str:
    """'b4' for 'B04', 'SR_B4' and 'B04_10m', and 'red' for 'red-jp2'."""
    name = re.sub(r"[-_](jp2|\d+m)$", "", name.casefold())
    return re.sub(r"^(?:\w+_)?b(?:and)?[ _]?0*(?=\d+a?$)", "b", name)


def _find_bands(bands: Sequence[_Band], wanted: Sequence[str], separate: bool) -> list[_Band]:
    """All that are wanted, or none. Among separate assets, band 4 is B4. Within one asset, it is the fourth."""
    chosen = []
    for name in wanted:
        plain = _plain(f"b{name}" if separate and name.isdecimal() else name)
        matches = [band for band in bands if name == (band.asset if separate else str(band.number))]
        matches += [band for band in bands if plain in band.names]
        matches += [band for band in bands if plain == band.common_name]
        if plain == "nir":  # Landsat's is called nir08
            matches += [replace(band, common_name="nir") for band in bands if band.common_name == "nir08"]
        if not matches:
            return []
        chosen.append(matches[0])
    return chosen


def _names(bands: Sequence[_Band]) -> dict[_Band, str]:
    """A name for each different band: its common name, unless others share that, as red edges do."""
    uses = Counter(band.common_name for band in set(bands))
    return {
        band: band.common_name if band.common_name and uses[band.common_name] == 1 else band.asset for band in bands
    }


def _reflectance(bands: Sequence[_Band]) -> tuple[float, float] | None:
    """A scene has one scale and offset, so its bands must agree."""
    found = {band.reflectance for band in bands}
    return found.pop() if len(found) == 1 else None


def _scale_and_offset(item: _Item, fields: _Json) -> tuple[float, float] | None:
    # Earth Search lists the offset even where it has already taken it out of the pixels.
    is_applied = item.properties.get("earthsearch:boa_offset_applied") is True
    if fields.get("scale"):
        return float(fields["scale"]), 0.0 if is_applied else float(fields.get("offset") or 0)
    if baseline := item.properties.get("s2:processing_baseline"):
        # Planetary Computer lists neither. Sentinel-2 has had an offset since baseline 4.
        return 0.0001, -0.1 if float(baseline) >= 4 and not is_applied else 0.0
    return None


def _cloud_mask(item: _Item, assets: dict[str, _Json]) -> tuple[str | Path, str] | None:
    for key in assets:
        if kind := _mask_kind(key):
            return _locate(item, key), kind
    return None


def _mask_kind(key: str) -> str | None:
    return next((kind for kind in _CLOUD_MASKS if _plain(key) == kind or _plain(key).endswith(f"_{kind}")), None)


def _locate(item: _Item, key: str) -> str | Path:
    href: str = item.content["assets"][key]["href"]
    if is_url(href):
        return href
    if href.startswith("/vsi"):
        raise InputError(f"The STAC item {item.id} gives a GDAL path for its asset '{key}'. Only a URL is read: {href}")
    if isinstance(item.origin, str):
        # Even a path from the root is then one on the server.
        url = _join(item.origin, href)
        if not is_url(url):
            raise InputError(f"The STAC item {item.id} is from a server, so its asset '{key}' must be a URL: {href}")
        return url
    path = item.origin.parent / (url2pathname(urlsplit(href).path) if href.startswith("file:") else href)
    if path.is_file():
        return Path(os.path.normpath(path))
    # The item may have been downloaded without its assets.
    if _is_http(url := urljoin(_link(item.content, "self") or "", href)):
        return url
    raise InputError(f"The STAC item {item.id} has its asset '{key}' at {path}, but there is no such file.")


def _join(base: str, href: str) -> str:
    """As `urljoin`, which doesn't know schemes such as s3."""
    if urlsplit(href).scheme:
        return href
    scheme, _, rest = base.partition(":")
    return scheme + urljoin(f"http:{rest}", href).removeprefix("http")


def _link(document: _Json, relation: str) -> str | None:
    return next((link["href"] for link in document.get("links") or [] if link.get("rel") == relation), None)


def _url_path(url: str) -> str:
    """Without its host and query, in lower case."""
    return re.sub(r"^\w+://[^/?#]*|[?#].*", "", url).rstrip("/").casefold()


def _is_http(source: object) -> TypeGuard[str]:
    return isinstance(source, str) and source.startswith(("http://", "https://"))


def _is_pystac(source: object) -> bool:
    # Nobody can hold one of its objects unless it is imported.
    pystac = sys.modules.get("pystac")
    return pystac is not None and isinstance(source, pystac.Item | pystac.ItemCollection)
