"""From a STAC item's assets to a scene."""

import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeGuard
from urllib.parse import urljoin, urlsplit

from ..core.errors import InputError, first_few
from .rendering import Rendering
from .scenes import Product, Scene, is_url
from .sensors import band_in_name, sensor_roles

_COLOURS = ("red", "green", "blue")
GEOTIFF_SUFFIXES = (".tif", ".tiff", ".gtiff")
RASTER_SUFFIXES = (
    *GEOTIFF_SUFFIXES,
    ".jp2",
    ".png",
    ".jpg",
    ".jpeg",
    ".webp",
    ".bmp",
    ".gif",
    ".vrt",
    ".img",
    ".ntf",
    ".nitf",
)
_NOT_DATA = {"thumbnail", "overview", "metadata", "preview", "rendered_preview", "graphic"}
_CLOUD_MASKS = ("scl", "qa_pixel", "fmask", "udm2")
_OF_THE_GROUND = re.compile(r"coastal|blue|green\d*|yellow|red|rededge\d*|nir\d*|swir\d*")
_REFLECTED = re.compile(rf"{_OF_THE_GROUND.pattern}|pan|cirrus")

Json = dict[str, Any]


@dataclass(frozen=True)
class Item:
    content: Json
    #: The URL or the file that it came from. Relative links start there.
    origin: str | Path

    @property
    def id(self) -> str:
        return str(self.content["id"])

    @property
    def properties(self) -> Json:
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

    @property
    def own_names(self) -> frozenset[str]:
        """Those that only a copy of it shares. Any asset's one band may be called band 1."""
        return self.names - {"b1", "rededge"} | {_plain(self.asset)}


def item_scene(item: Item, name: str, rendering: Rendering) -> Scene:
    assets = _raster_assets(item)
    keys, band_names, rendering, reflectance = _choose_assets(item, assets, rendering)
    parts = tuple(_locate(item, key) for key in keys)
    clouds = _cloud_mask(item, assets)
    others = _other_bands(item, assets, dict(zip(keys, band_names, strict=False)), reflectance) if band_names else ()
    has_urls = any(map(is_url, parts)) or (clouds is not None and is_url(clouds[0]))
    product = Product(band_names, item.id, reflectance, clouds, others)
    return Scene(name, parts, rendering, product=product, any_format=has_urls)


def _other_bands(
    item: Item, assets: dict[str, Json], shown: dict[str, str], reflectance: tuple[float, float] | None
) -> tuple[tuple[str | Path, str], ...]:
    """Each asset of one band of reflected light, in the units of those shown. `shown` has their keys and names."""
    found, names = [], set(shown.values())
    taken = {name for key in shown for name in _asset_bands(item, key)[0].own_names}
    for key, asset in assets.items():
        band, *more = _asset_bands(item, key)
        is_spectral = _is_data(key, asset) and not more and _OF_THE_GROUND.fullmatch(band.common_name)
        if not is_spectral or band.reflectance != reflectance or taken & band.own_names:
            continue
        name = key if band.common_name in names else band.common_name
        with suppress(InputError):  # the item may have been downloaded with only some of its assets
            found.append((_locate(item, key), name))
            taken |= band.own_names
            names.add(name)
    return tuple(found)


def _raster_assets(item: Item) -> dict[str, Json]:
    """Those that can be read. Of two copies of a band, the GeoTIFF and then the finer one comes first."""
    assets = {}
    for key, asset in item.content["assets"].items():
        is_remote = is_url(asset["href"]) or is_url(item.origin)
        is_image = asset.get("type", "").startswith("image/") or url_path(asset["href"]).endswith(RASTER_SUFFIXES)
        if _is_geotiff(asset) or (is_image and not is_remote):
            assets[key] = asset
    return dict(sorted(assets.items(), key=lambda pair: (not _is_geotiff(pair[1]), pair[1].get("gsd") or math.inf)))


def _is_geotiff(asset: Json) -> bool:
    return "tiff" in asset.get("type", "") or url_path(asset["href"]).endswith(GEOTIFF_SUFFIXES)


def _choose_assets(
    item: Item, assets: dict[str, Json], rendering: Rendering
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


def _no_bands(item: Item, wanted: Sequence[str], bands: dict[str, list[_Band]], visual: list[str]) -> str:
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


def _is_data(key: str, asset: Json) -> bool:
    return not _NOT_DATA & {key.casefold(), *_roles(asset)} and _mask_kind(key) is None


def _roles(asset: Json) -> list[str]:
    return asset.get("roles") or []


def _band_fields(asset: Json) -> list[Json]:
    """What is said of each band, in STAC 1.1's terms. STAC 1.0 has a list for each extension."""
    merged: dict[int, Json] = {}
    for field in ("eo:bands", "raster:bands", "bands"):
        for position, band in enumerate(asset.get(field) or []):
            fields = band if isinstance(band, dict) else {}
            merged.setdefault(position, {}).update(_without_prefixes(fields))
    return list(merged.values())


def _without_prefixes(fields: Json) -> Json:
    return {key.removeprefix("eo:").removeprefix("raster:"): value for key, value in fields.items()}


def _asset_bands(item: Item, key: str) -> list[_Band]:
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


def _scale_and_offset(item: Item, fields: Json) -> tuple[float, float] | None:
    # Earth Search lists the offset even where it has already taken it out of the pixels.
    is_applied = item.properties.get("earthsearch:boa_offset_applied") is True
    if fields.get("scale"):
        return float(fields["scale"]), 0.0 if is_applied else float(fields.get("offset") or 0)
    if baseline := item.properties.get("s2:processing_baseline"):
        # Planetary Computer lists neither. Sentinel-2 has had an offset since baseline 4.
        return 0.0001, -0.1 if float(baseline) >= 4 and not is_applied else 0.0
    return None


def _cloud_mask(item: Item, assets: dict[str, Json]) -> tuple[str | Path, str] | None:
    for key in assets:
        if kind := _mask_kind(key):
            return _locate(item, key), kind
    return None


def _mask_kind(key: str) -> str | None:
    return next((kind for kind in _CLOUD_MASKS if _plain(key) == kind or _plain(key).endswith(f"_{kind}")), None)


def _locate(item: Item, key: str) -> str | Path:
    from urllib.request import url2pathname  # slow to import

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
    if is_http(url := urljoin(find_link(item.content, "self") or "", href)):
        return url
    raise InputError(f"The STAC item {item.id} has its asset '{key}' at {path}, but there is no such file.")


def _join(base: str, href: str) -> str:
    """As `urljoin`, which doesn't know schemes such as s3."""
    if urlsplit(href).scheme:
        return href
    scheme, _, rest = base.partition(":")
    return scheme + urljoin(f"http:{rest}", href).removeprefix("http")


def find_link(document: Json, relation: str) -> str | None:
    return next((link["href"] for link in document.get("links") or [] if link.get("rel") == relation), None)


def url_path(url: str) -> str:
    """Without its host and query, in lower case."""
    return re.sub(r"^\w+://[^/?#]*|[?#].*", "", url).rstrip("/").casefold()


def is_http(source: object) -> TypeGuard[str]:
    return isinstance(source, str) and source.startswith(("http://", "https://"))
