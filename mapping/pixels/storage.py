"""Where a job's arrays wait: on disk for the job itself, and in the cache for the next run on the same rasters."""

import hashlib
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...classifiers.pipeline import Runner
from ...core.files import cache_folder, naming
from ...core.threads import in_chunks
from ...encoders.cache import FeatureCache
from ...encoders.interface import Features, ImageFeatures
from ...encoders.pretrained import PretrainedEncoder

_KEPT_BYTES = 8 * 2**30
_NOTHING = Features(np.zeros(0, np.float32))


class Scratch:
    """Arrays in a temporary file, so that memory doesn't grow with the scene. Many threads may use it."""

    def __init__(self) -> None:
        self._folder = cache_folder()  # the system's temporary folder is often held in memory
        self._folder.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        self._places: dict[Hashable, tuple[int, tuple[int, ...], np.dtype[Any]]] = {}
        self._lock = threading.Lock()

    def __setitem__(self, key: Hashable, array: NDArray[Any]) -> None:
        with self._lock, naming(self._folder):
            self._places[key] = self._file.seek(0, 2), array.shape, array.dtype
            self._file.write(np.ascontiguousarray(array).data)
            self._file.flush()

    def get(self, key: Hashable) -> NDArray[Any] | None:
        if key not in self._places:
            return None
        start, shape, dtype = self._places[key]
        array = np.empty(shape, dtype)
        with self._lock:
            self._file.seek(start)
            self._file.readinto(array.data)
        return array

    def close(self) -> None:
        self._file.close()


class KeptFeatures:
    """Features of a job's windows. They depend on no label or example, so a rerun, or a run after a kill, has them."""

    def __init__(self, identity: str | None, run: Runner, at_once: int, advance: Callable[[float], object]) -> None:
        """`identity` covers the rasters' content and how they are read. With None, nothing is kept."""
        self._identity, self.run, self._at_once, self._advance = identity, run, at_once, advance
        self._cache = FeatureCache(cache_folder() / "map-features", _KEPT_BYTES)
        self._cache.room = 0.9 * _KEPT_BYTES if identity else 0

    def windows(
        self,
        encoder: PretrainedEncoder,
        numbers: Sequence[int],
        places: NDArray[Any],
        reduce: Callable[[ImageFeatures], ImageFeatures] = lambda features: features,
        salt: bytes = b"",
        at_hand: Mapping[int, ImageFeatures] | None = None,
    ) -> Iterator[ImageFeatures | None]:
        """None for a window that has no data. What `reduce` gives is kept, and `salt` must tell it from others.

        `at_hand` has the windows that were just encoded for another purpose.
        """

        def compute(missing: list[int]) -> list[ImageFeatures]:
            known = at_hand or {}
            encoded = (one.features for one in self.run(encoder, [n for n in missing if n not in known]))
            found = (known.get(number) or next(encoded) for number in missing)
            return [reduce(features) if features else _NOTHING for features in found]

        for chunk in in_chunks(numbers, self._at_once):
            keys = [self._key(encoder, salt, places[number].tobytes()) for number in chunk]
            for features in self._cache.through(keys, chunk, compute):
                yield features if features.pooled.size else None
            self._advance(len(chunk))

    def fitted(self, encoder: PretrainedEncoder, name: bytes, fit: Callable[[], ImageFeatures]) -> ImageFeatures:
        """Any pair of arrays that is computed from the windows."""
        return self._cache.through([self._key(encoder, name)], [None], lambda _: [fit()])[0]

    def _key(self, encoder: PretrainedEncoder, *parts: bytes) -> bytes:
        every: Iterable[bytes] = (f"{self._identity} {encoder.identity}".encode(errors="replace"), *parts)
        return hashlib.sha256(b" ".join(every)).digest()
