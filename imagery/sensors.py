"""What each sensor's bands measure, and how its products are named. To add a sensor, add a row."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple


class Sensor(NamedTuple):
    #: What names it, anywhere in the path of a file.
    pattern: str
    #: The role of each band. Roles are STAC's common band names.
    roles: str
    #: The identifier of a product, which its folder's name or all its files' names hold.
    product: str = ""


_LANDSAT_PRODUCT = r"0\d_L\d[A-Z]{2}_\d{6}_\d{8}_\d{8}_\d\d_[A-Z\d]{2}"
_HLS_PRODUCT = r"30\.T\w{5}\.\d{7}T\d{6}"
_PLANET_PRODUCT = r"\d{8}_\d{6}_(\d\d?_)?[\da-f]{4}(?=_3B_|_metadata|\.json)"
_SENTINEL_2 = Sensor(
    r"S2[A-D]_|T\d\d[A-Z]{3}_\d{8}|HLS\.S30|(?i:sentinel[ _-]?2)",
    "b1=coastal b2=blue b3=green b4=red b8=nir b10=cirrus b11=swir16 b12=swir22",
    r"S2[A-D]_MSIL\d[A-C]_\d{8}T\d{6}_\w+?_T\w{5}_\d{8}T\d{6}|S2[A-D]_T?\d\d?[A-Z]{3}_\d{8}\w*?_L\d[A-C]"
    rf"|T\d\d[A-Z]{{3}}_\d{{8}}T\d{{6}}|HLS\.S{_HLS_PRODUCT}",
)
_SENSORS = (
    _SENTINEL_2,
    Sensor(
        r"L[CO]0?[89][_\d]|HLS\.L30|(?i:landsat[ _-]?0?[89](?!\d))",
        "b1=coastal b2=blue b3=green b4=red b5=nir b6=swir16 b7=swir22 b8=pan b9=cirrus b10=lwir11 b11=lwir12",
        rf"L[CO]{_LANDSAT_PRODUCT}|LC8\d{{13}}[A-Z]{{3}}\d\d|HLS\.L{_HLS_PRODUCT}",
    ),
    Sensor(
        r"L(E0?7|T0?[45])[_\d]|(?i:landsat[ _-]?0?[457](?!\d))",
        "b1=blue b2=green b3=red b4=nir b5=swir16 b6=lwir b7=swir22 b8=pan",
        rf"L[ET]{_LANDSAT_PRODUCT}|L[ET][457]\d{{13}}[A-Z]{{3}}\d\d",
    ),
    # PlanetScope has one file for all bands, so these numbers are their positions in it.
    Sensor(r"AnalyticMS\w*_8b", "1=coastal 2=blue 4=green 6=red 8=nir", _PLANET_PRODUCT),
    Sensor(r"AnalyticMS(?!\w*_8b)", "1=blue 2=green 3=red 4=nir"),
)
_PRODUCT = re.compile("|".join(sensor.product for sensor in _SENSORS if sensor.product))
_BAND = re.compile(r"(?i)(?<![a-z\d])(b(?:and)?_?\d{1,2}a?|red|green|blue|coastal|rededge\d|nir\d*|swir\d*)(?![a-z\d])")


def sensor_roles(path: str, band_keys: Sequence[str] = ()) -> dict[str, str]:
    """From a band, such as `b4`, to its role. It is empty unless the path or the bands tell the sensor."""
    named = [(m.start(), s) for s in _SENSORS for m in re.finditer(rf"(?<![A-Za-z\d])(?:{s.pattern})", path)]
    # No other sensor has a band 8A. Otherwise the file's own name outranks its folder's.
    sensor = _SENTINEL_2 if "b8a" in band_keys else max(named)[1] if named else None
    return dict(pair.split("=") for pair in sensor.roles.split()) if sensor else {}


def bands_in_name(path: str) -> list[re.Match[str]]:
    """Each word of the file's name that may be a band, such as `B4` in `LC08_SR_B4.TIF`."""
    return list(_BAND.finditer(path, len(path) - len(PurePath(path).name)))


def band_in_name(path: str) -> str | None:
    return next((band[0] for band in reversed(bands_in_name(path.partition("?")[0]))), None)


def product_identifier(path: str) -> str | None:
    """Of the product that a file belongs to. The outermost counts, since a product's folder holds all its files."""
    match = _PRODUCT.search(path)
    return match[0] if match else None
