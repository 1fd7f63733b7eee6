"""A self-supervised encoder beside the main one. It can't read words, but it tells textures and layouts apart that
the main one confuses, so it helps wherever images are compared with each other."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from PIL import Image

from ..core.arrays import Floats, unit
from ..core.errors import EncoderUnavailableError
from ..imagery.tone import without_haze
from .files import DETAIL_ENCODER
from .interface import ImageFeatures, Pixels
from .pretrained import PretrainedEncoder

# Chosen on the first half of each UCM and EuroSAT class, and on WHDLD. The detail encoder's distances are the larger.
_DETAIL_WEIGHT = 0.75
#: It gives the joined vectors about the spread of the main encoder's, so that one kernel suits both.
_JOINED_SCALE = 0.62


def find_detail_encoder(device: str, otherwise: str) -> PretrainedEncoder | None:
    """None if it can't be downloaded. The user is then warned, with `otherwise` as the consequence."""
    try:
        return PretrainedEncoder(os.environ.get("RSKG_DETAIL_ENCODER") or DETAIL_ENCODER, device)
    except EncoderUnavailableError as error:
        logging.getLogger(__name__).warning("%s %s", otherwise, error)
        return None


def find_summary_encoder(device: str) -> PretrainedEncoder | None:
    """The detail encoder as a `PairedEncoder` needs it."""
    found = find_detail_encoder(device, "Images are compared by one encoder alone, which is less exact.")
    return found.dense("summary").keeping() if found else None


def for_comparing(pooled: Floats, width: int) -> Floats:
    """The vectors by which to compare images. The first `width` values of `pooled` are the main encoder's."""
    if pooled.shape[1] == width:
        return pooled
    joined = np.hstack([pooled[:, :width], _DETAIL_WEIGHT * pooled[:, width:]])
    return np.asarray(_JOINED_SCALE * joined, dtype=np.float32)


class PairedEncoder:
    """An `Encoder` whose pooled vector is the main encoder's, followed by the detail encoder's at unit length.

    That is the mean over two views: the image as it is, and turned a quarter with its haze removed. So it depends
    less on the way that things face, and on the air.
    """

    def __init__(self, main: PretrainedEncoder, detail: PretrainedEncoder) -> None:
        self.main = main
        self.detail = detail
        self.chunk_size = main.chunk_size
        self.least_side = main.least_side

    @property
    def is_loaded(self) -> bool:
        return self.main.is_loaded and self.detail.is_loaded

    def preprocess(self, image: Image.Image) -> tuple[Pixels, Pixels]:
        return self.main.preprocess(image), self.detail.preprocess(image)

    def encode(self, inputs: Sequence[tuple[Pixels, Pixels]], *, alone: bool = False) -> list[ImageFeatures]:
        mains = self.main.encode([pixels for pixels, _ in inputs], alone=alone)
        views = [view for _, pixels in inputs for view in (pixels, np.rot90(without_haze(pixels)).copy())]
        pooled = unit(np.stack([features.pooled for features in self.detail.encode(views, alone=alone)]))
        details = unit(pooled[::2] + pooled[1::2])
        return [
            main._replace(pooled=np.concatenate([main.pooled, detail]))
            for main, detail in zip(mains, details, strict=True)
        ]

    def opener(self, device: str) -> Callable[[], "PairedEncoder"]:
        return partial(_reopen, self.main.opener(device), self.detail.opener(device))


def _reopen(main: Callable[[], PretrainedEncoder], detail: Callable[[], PretrainedEncoder]) -> PairedEncoder:
    return PairedEncoder(main(), detail())
