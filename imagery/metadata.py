"""How a product's pixel values become reflectance, and how its mask marks clouds."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .scenes import Product

#: The files that `read_product` reads.
METADATA_FILE = re.compile(r"(MTD_MSIL\w\w\.xml|_MTL\.txt)$")

# For each kind of mask: how its file is named, its bands that matter, and which of their values are cloud or shadow.
_CLOUD_MASKS: dict[str, tuple[str, list[int], Callable[[NDArray[Any]], NDArray[Any]]]] = {
    "scl": (r"SCL(_\d+m)?", [1], lambda classes: np.isin(classes, (3, 8, 9))),
    "classi": (r"MSK_CLASSI_B00", [1], lambda opaque: opaque == 1),
    "qa_pixel": (r"QA_PIXEL", [1], lambda bits: bits & 0b11000 > 0),
    "fmask": (r"Fmask", [1], lambda bits: bits & 0b1010 > 0),
    "udm2": (r"udm2(_clip)?", [3, 6], lambda marks: marks == 1),
}
_TEN_THOUSANDTHS = 1e-4


def cloud_mask_kind(name: str) -> str | None:
    found = (kind for kind, (end, *_) in _CLOUD_MASKS.items() if re.search(rf"(?i)(?<![a-z]){end}\.\w+$", name))
    return next(found, None)


def clouds_in(kind: str, read: Callable[[int], NDArray[Any]]) -> NDArray[np.bool_]:
    """`read` gives one band of the mask."""
    _, bands, is_cloud = _CLOUD_MASKS[kind]
    return np.asarray(np.any([is_cloud(read(band)) for band in bands], axis=0))


def read_product(identifier: str, scene_name: str, metadata: str) -> Product:
    """`metadata` is the text of its metadata file, if it has one. Where the units aren't sure, it gives none."""

    def number(pattern: str) -> float | None:
        match = re.search(rf"{pattern}\s*(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)", metadata)
        return float(match[1]) if match else None

    reflectance, sun = None, number("SUN_ELEVATION =")
    if re.match(r"L\w{3}_L2\w\w_.*_02_", identifier):
        reflectance = (2.75e-5, -0.2)
    elif re.match(r"L[CO]0?[89]", identifier) and sun and sun > 0:
        reflectance = (2e-5 / math.sin(math.radians(sun)), -0.1 / math.sin(math.radians(sun)))
    elif "QUANTIFICATION_VALUE" in metadata:
        reflectance = (_TEN_THOUSANDTHS, _TEN_THOUSANDTHS * (number(r"_(?:ADD_)OFFSET band_id=\"3\">") or 0))
    elif baseline := re.match(r"S2\w_MSIL.*_N(\d{4})_", identifier):
        reflectance = (_TEN_THOUSANDTHS, -0.1 if int(baseline[1]) >= 400 else 0.0)
    elif re.match(r"HLS|S2\w_\d+[A-Z]{3}_\d{8}_\d+_L2A", identifier) or re.search(r"AnalyticMS_SR", scene_name):
        reflectance = (_TEN_THOUSANDTHS, 0.0)
    return Product(identifier=identifier, reflectance=reflectance)


def is_top_of_atmosphere(product: Product) -> bool:
    return bool(re.search(r"L1C|_L1[A-Z]{2}_|^LC8", product.identifier))
