"""What tile maps and pixel maps share: where their encoders run, and what tells one job's rasters from another's."""

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from ..classifiers.pipeline import Runner
from ..core.files import file_stamps
from ..encoders.interface import encode_chips
from ..imagery.containers import Member
from .areas import AreaReader, Areas, Tiles
from .inputs import Plan
from .remote import remote_stamps


@contextmanager
def open_runner(areas: Areas, ray: str | None, device: str) -> Iterator[Runner]:
    if ray:
        from .on_ray import RayRunner, connected

        with connected(ray), closing(RayRunner(areas, device)) as runner:
            yield runner
    else:
        with closing(AreaReader(areas)) as read:
            yield partial(encode_chips, read=read)


def plan_identity(plan: Plan) -> tuple[str, bool]:
    """A digest of the rasters and of how they are read, and whether it is sure to change when they do."""
    areas, stamps = plan.areas, remote_stamps(plan.areas.scenes)
    content = hashlib.sha256(repr((plan.files, file_stamps(plan.files), plan.renderings, stamps)).encode())
    for part in (part for scene in areas.scenes for part in scene.parts if not isinstance(part, Path | Member)):
        content.update(part.encode() if isinstance(part, str) else np.asarray(part).tobytes())
    content.update(repr([scene.product.crs for scene in areas.scenes]).encode())
    if isinstance(areas, Tiles):
        content.update(repr(areas.grids).encode())
        shapes = [grid.area for grid in areas.grids if grid.area is not None]
    else:
        shapes = list(areas.outlines)
    content.update(b"".join(shapely.to_wkb(shapes)))
    return content.hexdigest(), all(stamps)
