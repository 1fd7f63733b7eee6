"""Comparing the scenes of a run with what an index already has."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..core.outputs import has_mark
from ..imagery.headers import read_header
from ..imagery.rasters import Raster
from ..imagery.scenes import Scene, is_url
from ..mapping.outputs.marks import has_map_mark
from .manifest import Settings
from .results import SHEET
from .sources import Source, digest, stamp_of
from .urls import without_signature
from .windows import Cut, cut_scene
from .writing import Stored, Writer


class Job(NamedTuple):
    cut: Cut
    source_id: int
    first_number: int


@dataclass
class Changes:
    jobs: list[Job] = field(default_factory=list)
    #: The sources that jobs replace.
    outdated: list[int] = field(default_factory=list)
    #: The sources that are the same, but are now read through other URLs.
    renewed: dict[int, Source] = field(default_factory=dict)
    unchanged: int = 0


class Planner:
    """`given` names the settings that this run was given. The others are remembered."""

    def __init__(self, writer: Writer, scenes: Sequence[Scene], settings: Settings, given: Collection[str]) -> None:
        self.changes = Changes()
        self._places, self._settings, self._given = writer.places, settings, given
        self._how = digest(settings.model_dump())
        # Each scene that is found is taken out.
        self._stored = {one.source.key(self._places): one for one in writer.stored()}
        self._ids = {one.id for one in self._stored.values()}
        self._seen: set[object] = set()
        named = {without_signature(str(scene.parts[0])) for scene in scenes if is_url(scene.parts[0])}
        self._by_content = {
            _content(one.source): key
            for key, one in self._stored.items()
            if is_url(key[0]) and one.source.stamp and key[0] not in named
        }

    def add(self, scene: Scene) -> None:
        source = Source.of(scene, self._places, stamp_of(scene), self._how)
        if (key := source.key(self._places)) in self._seen:
            return
        self._seen.add(key)
        # A signature of an unknown kind is told by the file, which is the same under both queries.
        old = self._stored.pop(key if key in self._stored else self._by_content.get(_content(source), key), None)
        if old and not {"bands", "stretch"} & set(self._given) and _have_one_rendering(old.source, source):
            source = source.model_copy(update={"pictures": old.source.pictures})
            scene = replace(scene, rendering=source.rendering)
        # A server that can't tell is taken not to have changed. Old settings stand unless others are given.
        same = old if old and source.stamp in ("", old.source.stamp) else None
        is_alike = bool(same and _is_read_alike(same.source, source, scene))
        if same and same.next_number is None and (is_alike or not self._given):
            self._renew(same, source, scene)
            self.changes.unchanged += 1
        elif not _is_own_output(scene):
            cut = cut_scene(_absolute(scene), source, self._settings)
            if same and is_alike:
                self._renew(same, source, scene)
                self.changes.jobs.append(Job(cut, same.id, same.next_number or 0))
            else:
                self.changes.jobs.append(Job(cut, self._new_id((key, source.stamp, self._how)), 0))
                self.changes.outdated += [old.id] if old else []

    def gone(self, named: Sequence[Any]) -> list[int]:
        """Of the sources that no scene has matched, those whose files were deleted."""
        roots = {Path(root).resolve() for root in named if isinstance(root, str | os.PathLike) and not is_url(root)}
        return [one.id for (path, _), one in self._stored.items() if not is_url(path) and _is_gone(Path(path), roots)]

    def _renew(self, old: Stored, source: Source, scene: Scene) -> None:
        if source.urls != old.source.urls:
            if not source.stamp:  # a URL that doesn't open must not replace one that may
                Raster(scene).close()
            # Other settings may have chosen other bands, so each URL gives way only to its own successor.
            if _addresses(source) == _addresses(old.source):
                links = {"parts": source.parts, "clouds": source.clouds}
                self.changes.renewed[old.id] = old.source.model_copy(update=links)

    def _new_id(self, identity: object) -> int:
        """A source keeps its id under a new URL, so the old URL's may be taken."""
        number = int(digest(identity), 16)
        return self._new_id(number) if number in self._ids else number


def _addresses(source: Source) -> list[str]:
    return [url.partition("?")[0] for url in source.urls]


def _content(source: Source) -> tuple[str, ...]:
    return source.stamp, *_addresses(source)


def _have_one_rendering(old: Source, new: Source) -> bool:
    return (old.bands, old.stretch) == (new.bands, new.stretch)


def _is_read_alike(old: Source, new: Source, scene: Scene) -> bool:
    """The exception for pictures means nothing to a scene of more than 8 bits."""
    if old.settings != new.settings:
        return False
    return old.pictures == new.pictures or bool((header := read_header(scene)) and header.bits > 8)


def _absolute(scene: Scene) -> Scene:
    """A worker has another working folder."""
    return replace(scene, parts=tuple(part.absolute() if isinstance(part, Path) else part for part in scene.parts))


def _is_own_output(scene: Scene) -> bool:
    """A map or a contact sheet that was saved among the images."""
    return isinstance(path := scene.parts[0], Path) and (has_map_mark(path) or has_mark(path, SHEET))


def _is_gone(path: Path, roots: set[Path]) -> bool:
    """A disk that isn't plugged in leaves no folder, or an empty one. Its images stay, unless they are under a root."""
    try:
        if path.exists():
            return False
        if not roots.isdisjoint((path.parent.resolve() / path.name).parents):
            return True
        with os.scandir(path.parent) as entries:
            return any(entries)
    except OSError:
        return False
