"""The table of an index, in Lance: a row for each image or window. Each write is a new version, which a reader sees
whole or not at all."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.errors import InputError, first_line
from ..core.threads import in_chunks
from .manifest import MANIFEST_FILE, TABLE_FOLDER, IndexManifest, damaged

# Lance would print its own log. It reads this once, as it is imported.
os.environ.setdefault("LANCE_LOG", "error")
import lance

#: Up to this many vectors, each is scored. More get a vector index.
MOST_SCANNED = 20_000
VECTOR = "vector"
#: Lance's own number for a row.
ROW = "_rowid"
FIELDS = {
    # A row's `id` is its source's plus its `number`, which counts the source's windows through all its scales.
    "id": pa.int64(),
    "source_id": pa.int64(),
    "number": pa.int64(),
    # It marks a source as finished.
    "is_last": pa.bool_(),
    "image": pa.string(),
    # A `Source`, in JSON.
    "source": pa.string(),
    # Left, top, width and height in pixels, or zeros for a whole image.
    "window": pa.list_(pa.int64(), 4),
    # The share of its cell that has data.
    "valid": pa.float32(),
    "rendering": pa.string(),
    # These are NaN where the image isn't placed on the Earth. `corners` has four longitudes, each with its latitude.
    "longitude": pa.float64(),
    "latitude": pa.float64(),
    "corners": pa.list_(pa.float64(), 8),
    "pixel_metres": pa.float64(),
    # The sizes of window, in metres, for which its scale is the nearest one that its raster has.
    "suits": pa.list_(pa.float32(), 2),
}

_FILE_FORMAT: Any = "2.1"
_FRAGMENT_ROWS = 65_536
_MOST_SMALL_FRAGMENTS = 32
_PARTITION_ROWS = 4_096
# A text lies far from every image, so it needs more bits and more partitions than an image does.
_BITS = 5
_PROBED_SHARE = 0.25
_FEWEST_PROBES = 32
_CACHE_BYTES = 640 * 2**20


def as_table(columns: dict[str, Any], vectors: Floats) -> pa.Table:
    arrays = {
        name: _lists(np.asarray(columns[name], kind.value_type.to_pandas_dtype()))
        if pa.types.is_fixed_size_list(kind)
        else pa.array(columns[name], kind)
        for name, kind in FIELDS.items()
    }
    return pa.table(arrays | {VECTOR: _lists(vectors.astype(np.float16))})


def _lists(rows: NDArray[Any]) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


def column(table: Any, name: str) -> NDArray[Any]:
    """A column of numbers, or of lists of one length."""
    values = table[name].combine_chunks() if isinstance(table, pa.Table) else table[name]
    if pa.types.is_fixed_size_list(values.type):
        return np.asarray(values.flatten().to_numpy()).reshape(len(values), values.type.list_size)
    return np.asarray(values.to_numpy(zero_copy_only=False))


def vectors_of(table: Any) -> Floats:
    return column(table, VECTOR).astype(np.float32)


def spread_out(total: int, count: int) -> list[int]:
    """The positions of a sample, which is always the same."""
    return sorted(np.random.default_rng(0).choice(total, min(count, total), replace=False).tolist())


@contextmanager
def _faults(folder: Path) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in Lance is no `Exception`.
        is_ours = isinstance(error, OSError | ValueError | RuntimeError) or type(error).__name__ == "PanicException"
        if not is_ours:
            raise
        reason = re.sub(r",? (location: )?\S+\.rs:\d+.*", "", first_line(error))[:200]
        if found := re.search(r"\(os error (13|27|28|30|122)\)", str(error)):
            raise InputError(f"The index {folder} can't be used: {os.strerror(int(found[1]))}.") from error
        raise damaged(folder, reason) from error


def version_names(folder: Path) -> list[str]:
    """They change with every write."""
    return sorted(path.name for path in (folder / TABLE_FOLDER / "_versions").glob("*.manifest"))


class Table:
    """One version of the table."""

    def __init__(self, folder: Path, earlier: "Table | None" = None) -> None:
        """It shares what an earlier version has read."""
        self.folder = folder
        shared: Any = {"session": earlier._data.session()} if earlier else {"index_cache_size_bytes": _CACHE_BYTES}
        with _faults(folder):
            # An absolute path can't be taken for the address of a cloud's store.
            self._data: Any = lance.dataset(folder.absolute() / TABLE_FOLDER, **shared)
            if missing := {*FIELDS, VECTOR} - set(self._data.schema.names):
                raise damaged(folder, f"it has no column '{min(missing)}'")
            self._count = int(self._data.count_rows())

    def __len__(self) -> int:
        return self._count

    def read(self, columns: Sequence[str], where: str | None = None) -> pa.Table:
        with _faults(self.folder):
            return self._data.to_table(columns=list(columns), filter=where)

    def batches(self, columns: Sequence[str], where: str | None = None) -> Iterator[pa.RecordBatch]:
        options = {"batch_size": 4_096, "batch_readahead": 2, "fragment_readahead": 1, "io_buffer_size": 2**26}
        with _faults(self.folder):
            yield from filter(len, self._data.to_batches(columns=list(columns), filter=where, **options))

    def sample(self, count: int) -> Floats:
        """Vectors from all over the table."""
        with _faults(self.folder):
            return vectors_of(self._data.take(spread_out(len(self), count), columns=[VECTOR]))

    def nearest(self, probe: Floats, count: int, where: str | None = None) -> pa.Table:
        """The numbers and vectors of about the rows with the largest dot products."""
        # A filter may leave nothing in the nearest partitions, so all are searched, also after rows were dropped.
        partitions = math.ceil(len(self) / _PARTITION_ROWS)
        probes = max(_FEWEST_PROBES, round(partitions * (2 if where else _PROBED_SHARE)))
        nearest = {"column": VECTOR, "q": probe, "k": count, "metric": "dot", "nprobes": probes}
        with _faults(self.folder):
            return self._data.to_table([ROW, VECTOR, "_distance"], where, nearest=nearest, prefilter=True)

    def count(self, where: str) -> int:
        with _faults(self.folder):
            return int(self._data.count_rows(where))

    @property
    def has_vector_index(self) -> bool:
        with _faults(self.folder):
            return bool(self._data.has_index)

    def warm_up(self) -> None:
        if self.has_vector_index:
            with _faults(self.folder):
                self._data.prewarm_index(VECTOR)

    def append(self, rows: pa.Table) -> None:
        with _faults(self.folder):
            self._data = lance.write_dataset(rows, self._data, mode="append")
        self._count += len(rows)

    def delete(self, source_ids: Sequence[int]) -> None:
        with _faults(self.folder):
            for chunk in in_chunks(source_ids, 10_000):
                self._data.delete(f"source_id IN ({','.join(map(str, chunk))})")
            self._count = int(self._data.count_rows())

    def replace_sources(self, texts: dict[int, str]) -> None:
        """Give the rows of each of these `source_id`s another `source`."""
        for chunk in in_chunks(texts, 100):
            rows = self.read(["id", "source_id"], f"source_id IN ({','.join(map(str, chunk))})")
            sources = pa.array([texts[n] for n in column(rows, "source_id").tolist()], FIELDS["source"])
            with _faults(self.folder):
                update = self._data.merge_insert("id").when_matched_update_all()
                update.execute(pa.table({"id": rows["id"], "source": sources}))

    def tidy(self, *, is_final: bool) -> None:
        """Join small files, bring the vector index up to date, and delete old versions. Only the one writer may."""
        with _faults(self.folder):
            small = sum(part.physical_rows < _FRAGMENT_ROWS // 2 for part in self._data.get_fragments())
            if not is_final and small < _MOST_SMALL_FRAGMENTS:
                return
            self._data.optimize.compact_files(target_rows_per_fragment=_FRAGMENT_ROWS)
            partitions, unindexed = self._index_state()
            wanted = math.ceil(len(self) / _PARTITION_ROWS)
            if len(self) > MOST_SCANNED and wanted > 2 * partitions:
                options = {"num_partitions": wanted, "num_bits": _BITS, "sample_rate": 64}
                self._data.create_index(VECTOR, "IVF_RQ", name=VECTOR, metric="dot", replace=True, **options)
            elif unindexed > (0 if is_final else MOST_SCANNED):
                self._data.optimize.optimize_indices()
            self._data.cleanup_old_versions(timedelta(0), delete_unverified=True)

    def _index_state(self) -> tuple[int, int]:
        """The vector index's partitions, and the rows that it lacks."""
        if not self.has_vector_index:
            return 0, 0
        state = self._data.stats.index_stats(VECTOR)
        return state["indices"][0]["num_partitions"], state["num_unindexed_rows"]


def create_table(folder: Path, rows: pa.Table) -> Table:
    with _faults(folder):
        lance.write_dataset(rows, folder.absolute() / TABLE_FOLDER, data_storage_version=_FILE_FORMAT)
    return Table(folder)


def open_table(folder: Path, manifest: IndexManifest, earlier: Table | None = None) -> Table | None:
    """None if nothing has been written yet."""
    table = Table(folder, earlier) if version_names(folder) else None
    if manifest.vectors not in (None, found := len(table) if table else 0):
        raise damaged(folder, f"it has {found:,} vectors, where {MANIFEST_FILE} counts {manifest.vectors:,}")
    return table
