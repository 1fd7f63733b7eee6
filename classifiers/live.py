"""A classifier for long-running programs, which follows edits to its graph file, and retrained models."""

from __future__ import annotations

import threading
from pathlib import Path

from ..core.saved_model import MANIFEST_FILE
from ..embeddings import cached_vectors_folder
from ..kg import GraphSource
from ..kg.sources import locate
from .zero_shot import ZeroShotClassifier


class LiveClassifier:
    def __init__(
        self,
        graph: GraphSource = None,
        *,
        model: Path | None = None,
        vectors: Path | None = None,
        encoder: str | None = None,
        device: str = "auto",
    ) -> None:
        files = locate(graph)
        self._graph, self._model, self._vectors = files.name, model, vectors
        self._watched = [*files.paths, (vectors or cached_vectors_folder(files.name)) / MANIFEST_FILE]
        self._watched += [model / MANIFEST_FILE] if model else []
        self._lock = threading.Lock()
        self._stamps = self._read_stamps()
        self._classifier = ZeroShotClassifier(self._graph, model=model, vectors=vectors, encoder=encoder, device=device)

    def current(self) -> ZeroShotClassifier:
        """The classifier for the files as they are now. Raises while the graph file is broken."""
        with self._lock:
            if (stamps := self._read_stamps()) != self._stamps:
                encoder = self._classifier.features.encoder
                self._classifier = ZeroShotClassifier(
                    self._graph, model=self._model, vectors=self._vectors, encoder=encoder
                )
                self._stamps = stamps
            return self._classifier

    def _read_stamps(self) -> list[tuple[int, int, int] | None]:
        stats = (path.stat() if path.exists() else None for path in self._watched)
        return [(stat.st_ino, stat.st_size, stat.st_mtime_ns) if stat else None for stat in stats]
