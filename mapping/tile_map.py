"""A map that gives each tile, or each parcel, one label."""

import hashlib
from contextlib import nullcontext

import numpy as np

from ..classifiers.cascade import BLOCK
from ..classifiers.pipeline import Pipeline, Runner, small_encoder
from ..classifiers.results import NONE_THRESHOLD
from ..core.progress import work_bar
from ..encoders.paired import PairedEncoder
from .areas import Tiles
from .journal import Journal, Source, open_journal
from .outputs.formats import write_tile_map
from .results import MapJob, MapResult
from .running import open_runner, plan_identity

_MOST_AT_A_TIME = 1_000_000


def map_tiles(job: MapJob, collection: bool, stored: Runner | None = None) -> MapResult:
    """`stored` gives features that were computed before."""
    plan, areas, predictor, labels = job.plan, job.plan.areas, job.task.predictor, job.task.labels
    outside = areas.outside_area() if isinstance(areas, Tiles) else np.zeros(0, dtype=np.int64)
    is_fast = predictor.learns_from_sets and not job.exact
    small = small_encoder(len(areas) - len(outside), job.device) if is_fast else None
    with nullcontext(stored) if stored else open_runner(areas, job.ray, job.device) as run:
        pipeline = Pipeline(predictor, run, collection=collection, small=small)
        rasters, is_sure = plan_identity(plan)
        identity = f"{rasters} {hashlib.sha256(predictor.fingerprint()).hexdigest()} {labels} {pipeline.name}"
        identity += pipeline.encoder.detail.identity if isinstance(pipeline.encoder, PairedEncoder) else ""
        with open_journal(identity, len(areas), len(labels), resume=is_sure) as journal:
            journal.leave_out(outside)
            _answer_pending(
                pipeline, journal, Source.LARGE if predictor.learns_from_sets else Source.SMALL, job.progress
            )
            empty = journal.count(Source.NO_DATA)
            return job.result(
                "parcels" if plan.layer else "tiles",
                write_tile_map(job.paths, plan, journal.rows, job.key, pipeline.name),
                len(areas) - empty,
                by_large_model=journal.count(Source.LARGE),
                without_data=empty - len(outside) + (len(plan.layer.shapes) - len(areas) if plan.layer else 0),
                none_of_these=int(np.count_nonzero(journal.rows["none"] > NONE_THRESHOLD)),
            )


def _answer_pending(pipeline: Pipeline, journal: Journal, source: Source, progress: bool) -> None:
    """A stopped job starts its last block again, and finds the large model's features in the cache."""
    count, memory = len(journal.rows), journal.folder / "memory.safetensors"
    pipeline.cascade.load(memory)
    with work_bar("Mapping", count, count - journal.count(Source.PENDING), show=progress) as advance:
        for numbers in journal.pending(_MOST_AT_A_TIME if pipeline.is_streaming else BLOCK):
            for number, answer in zip(numbers, pipeline.answers(numbers, advance), strict=True):
                journal.record(number, answer, source if answer.features else Source.SMALL)
            pipeline.cascade.save(memory)
