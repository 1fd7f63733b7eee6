"""This process's place among those that torchrun, or a launcher built on it, has started."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    rank: int = 0
    processes: int = 1
    local_rank: int = 0
    local_processes: int = 1

    @property
    def is_first(self) -> bool:
        """The first process alone reports and saves."""
        return self.rank == 0


def own_place() -> Place:
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return Place()
    return Place(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")))
