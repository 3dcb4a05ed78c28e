"""When each file starts: by its metadata, by its name, and by what its recorder's other files show."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone, tzinfo
from typing import TYPE_CHECKING

from stenella.recordings.names import NameTime, compiled_pattern, open_orders, time_in_name
from stenella.times import UnclearTimeError, in_utc

if TYPE_CHECKING:
    from stenella.recordings.files import AudioFile

_ZONE_STEP_S, _FARTHEST_ZONE_S = 900, 14 * 3600
_AGREEMENT_S = 2.0


def date_files(files: Sequence["AudioFile"], zone: tzinfo | None, pattern: str | None) -> list["AudioFile"]:
    """Settle the starts of files whose `stamp` is so far only that of their metadata."""
    orders = open_orders([file.path for file in files if file.channels])
    named: list[tuple[AudioFile, NameTime | None]] = []
    for file in files:
        try:
            name = time_in_name(file.path, file.duration_s, pattern, orders.get(file.path)) if file.channels else None
        except UnclearTimeError as error:
            file, name = file if file.stamp else _undated(file, error), None
        if pattern and file.segments and not (file.stamp or compiled_pattern(pattern).search(file.path.name)):
            file = file.noting(f"the pattern {pattern} does not fit its name")
        named.append((_with_name(file, name) if name else file, name))
    zones = _RecorderZones(named)
    return [_in_utc(zones.applied(file), zone) for file, _ in named]


def _with_name(file: "AudioFile", name: NameTime) -> "AudioFile":
    """Metadata comes before the name, which may still give it a zone."""
    file = replace(file, label=name.rest)
    if not (stamp := file.stamp):
        return replace(file, stamp=name.stamp)
    if abs(_ahead_s(name.stamp.time, stamp.time)) < 1 and not stamp.time.tzinfo:
        return replace(file, stamp=stamp._replace(time=stamp.time.replace(tzinfo=name.stamp.time.tzinfo)))
    if _zone_between(name.stamp.time, stamp.time) is None:
        return file.noting(f"its name says {name.stamp.time}, but its {stamp.source} time is used")
    return file


class _RecorderZones:
    """The zone of a recorder's file names, as shown by those of its files whose metadata has a zone."""

    def __init__(self, named: list[tuple["AudioFile", NameTime | None]]) -> None:
        self._known: dict[Hashable, list[tuple[datetime, timedelta, str]]] = defaultdict(list)
        for file, name in named:
            if name and not name.stamp.time.tzinfo and file.stamp and file.stamp.time.tzinfo:
                ahead = _zone_between(name.stamp.time, in_utc(file.stamp.time, None))
                for key in self._keys(file) if ahead is not None else ():
                    self._known[key].append((name.stamp.time, ahead or timedelta(0), file.stamp.recorder))
        for known in self._known.values():
            known.sort()

    def applied(self, file: "AudioFile") -> "AudioFile":
        """Give a file that has lost its metadata the zone and serial number of its nearest neighbour in time."""
        stamp = file.stamp
        known = next((self._known[key] for key in self._keys(file) if key in self._known), None)
        if not (stamp and known) or stamp.time.tzinfo or stamp.source != "name":
            return file
        after = bisect(known, stamp.time, key=lambda each: each[0])
        _, ahead, recorder = min(known[max(after - 1, 0) : after + 1], key=lambda each: abs(each[0] - stamp.time))
        file = replace(file, stamp=stamp._replace(time=stamp.time.replace(tzinfo=timezone(ahead)), recorder=recorder))
        return file.noting(f"only its name gives its start, read in {timezone(ahead)} like those of its neighbours")

    @staticmethod
    def _keys(file: "AudioFile") -> Iterator[Hashable]:
        """A name that is only a time tells no recorder from another, so it counts only within its folder."""
        yield file.family, file.channels, file.path.parent
        if file.family:
            yield file.family, file.channels


def _ahead_s(one: datetime, other: datetime) -> float:
    return (one.replace(tzinfo=None) - other.replace(tzinfo=None)).total_seconds()


def _zone_between(one: datetime, other: datetime) -> timedelta | None:
    """How far one clock is ahead of the other, if a time zone can explain it."""
    ahead_s = _ahead_s(one, other)
    if abs(math.remainder(ahead_s, _ZONE_STEP_S)) > _AGREEMENT_S or abs(ahead_s) > _FARTHEST_ZONE_S + _AGREEMENT_S:
        return None
    return timedelta(seconds=round(ahead_s / _ZONE_STEP_S) * _ZONE_STEP_S)


def _in_utc(file: "AudioFile", zone: tzinfo | None) -> "AudioFile":
    try:
        return replace(file, stamp=file.stamp._replace(time=in_utc(file.stamp.time, zone))) if file.stamp else file
    except UnclearTimeError as error:
        return _undated(file, error)


def _undated(file: "AudioFile", error: UnclearTimeError) -> "AudioFile":
    problem = "; ".join(filter(None, (file.problem, f"taken as undated, since {error}")))
    return replace(file, stamp=None, label=None, problem=problem)
