"""A torch network as an OpenVINO model, converted once and kept in the cache.

The stored model is the same for every processor, which compiles it on loading. A new OpenVINO converts it again.
"""

import hashlib
import io
import logging
import os
import shutil
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ..core.arrays import unit
from ..core.errors import InputError, RskgError, first_line
from ..core.files import cache_folder
from ..core.progress import quiet_logger
from ..core.threads import without_warnings_for_long
from .openvino_runtime import core, openvino, without_telemetry

#: Raise it when a tower's code changes what it computes.
_RECIPE = 1
_LEAST_AGREEMENT = 0.999
_MOST_BYTES = 8 * 2**30

_log = logging.getLogger(__name__)


def converted(identity: str, convert: Callable[[], Any]) -> Any:
    """The stored model of this identity. If there is none, what `convert` gives, which is stored."""
    import filelock

    parent = cache_folder() / "converted" / hashlib.sha256(identity.encode()).hexdigest()[:32]
    folder = parent / f"{_RECIPE}-{openvino().__version__.partition('-')[0]}"
    if (model := _read(folder)) is not None:
        return model
    try:
        parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(parent / "lock"):  # a second process waits for the first one's work
            if (model := _read(folder)) is None:
                model = _announced(convert)
                _store(model, folder)
                _evict(parent.parent)
    except OSError as error:
        _log.warning("The converted encoder can't be kept (%s), so the next start will be slow too.", error)
    # Reading it back frees the memory of torch's copy.
    return _read(folder) or model or convert()


def _read(folder: Path) -> Any:
    """None unless the files are whole. The seal is written last, so a killed conversion has none."""
    with suppress(OSError, RuntimeError):
        if (folder / "seal").read_bytes() == _seal(folder):
            with suppress(OSError):
                (folder / "seal").touch()  # for `_evict`
            return core().read_model(folder / "model.xml")
    return None


def _store(model: Any, folder: Path) -> None:
    for old in folder.parent.glob("*/"):  # of other versions, and of killed conversions
        shutil.rmtree(old, ignore_errors=True)
    folder.mkdir()
    try:
        openvino().save_model(model, folder / "model.xml", compress_to_fp16=False)
    except RuntimeError as error:
        shutil.rmtree(folder)
        raise OSError(first_line(error)) from error
    for name in ("model.xml", "model.bin"):
        with (folder / name).open("rb+") as file:
            os.fsync(file.fileno())
    (folder / "seal").write_bytes(_seal(folder))


def _announced(convert: Callable[[], Any]) -> Any:
    if sys.stderr.isatty():
        _log.info("Converting the encoder for this processor, which is done only once.")
    return convert()


def _evict(root: Path) -> None:
    """Each input size and each fine-tuning adds a model. The least recently used go, but never the newest two."""
    seals = sorted(root.glob("*/*/seal"), key=lambda seal: -seal.stat().st_mtime_ns)
    totals = accumulate(seal.with_name("model.bin").stat().st_size for seal in seals)
    for seal, total in list(zip(seals, totals, strict=True))[2:]:
        if total > _MOST_BYTES:
            shutil.rmtree(seal.parent, ignore_errors=True)


def _seal(folder: Path) -> bytes:
    """It changes if a file is written to. Hashing a gigabyte of weights on each start would take too long."""
    weights = (folder / "model.bin").stat()
    return f"{zlib.crc32((folder / 'model.xml').read_bytes())} {weights.st_size} {weights.st_mtime_ns}".encode()


class ConversionError(RskgError):
    """OpenVINO can't compute what the torch network does."""


def from_torch(network: Any, example: NDArray[Any]) -> Any:
    """A model for one input like `example` at a time. It is checked to give the network's own outputs."""
    import torch

    class Outputs(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, batch: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return tuple(tensor for tensor in self.network(batch) if tensor is not None)

    module, batch = Outputs().eval(), torch.tensor(example[None])
    with torch.no_grad():
        wanted = module(batch)
        try:
            with without_warnings_for_long(), quiet_logger("transformers"):
                model = openvino().convert_model(module, example_input=(batch,), input=[(batch.shape, batch.dtype)])
            found = core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(example[None])
        except Exception as error:  # tracing passes on whatever a model's own code raises
            raise ConversionError(first_line(error)) from error
    for ours, theirs in zip(found.to_tuple(), wanted, strict=True):
        if not unit(ours.ravel()) @ unit(theirs.numpy().ravel()) >= _LEAST_AGREEMENT:
            raise ConversionError("the converted network gives other features")
    return model


def in_int8(model: Any) -> Any:
    """With 8-bit weights in its matrix products. Their inputs are scaled as it runs, so no images are needed here."""
    from unittest.mock import patch

    with without_telemetry(), without_warnings_for_long():
        try:
            import nncf
            import rich
        except ImportError as error:
            raise InputError("int8 needs NNCF. In rskg's folder, run: pip install '.[int8]'") from error
        convolutions = nncf.IgnoredScope(types=["Convolution", "GroupConvolution"], validate=False)
        # NNCF would print its progress among the results.
        with quiet_logger("nncf"), patch.object(rich.get_console(), "_file", io.StringIO()):
            return nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT8_SYM, ignored_scope=convolutions)
