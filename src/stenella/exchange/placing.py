"""Put other tools' marks on the recordings and hydrophones of a run.

A mark is placed by the first of these that it has: the audio file that it names; its clock time; a recording or audio
file that its own file is called after; or the only recording that there is.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.exchange.marks import Mark
from stenella.results.lookup import rows_by
from stenella.tables import loose_name
from stenella.whistles.boxes import delayed

_ROUNDING_S = 1e-3


@dataclass(eq=False)
class Lane:
    """One hydrophone in one recording, as pieces of files in order of time: its rows of timeline.csv."""

    recording: str
    hydrophone: str
    pieces: pd.DataFrame

    def __post_init__(self) -> None:
        self.recorder = self.pieces["path"].iloc[0]  # hydrophones that share their files have the same
        self.channel = int(self.pieces["channel"].iloc[0])
        self.start_s, self.end_s, self.offset_s = self.pieces[["start_s", "end_s", "file_offset_s"]].to_numpy(float).T
        self.stems = np.array([stem(name) for name in self.pieces["file"].fillna("")])
        stored_s = (self.pieces["frames"] / self.pieces["rate_hz"]).to_numpy(float)
        self._pace = np.divide(self.end_s - self.start_s, stored_s, np.ones(len(stored_s)), where=stored_s < np.inf)
        lengths_s: dict[str, float] = {}
        for name, reach_s in zip(self.stems.tolist(), self.offset_s + stored_s, strict=True):
            lengths_s[name] = max(lengths_s.get(name, 0.0), reach_s)
        # Raven and Audacity show files end to end, without the gaps between them.
        *starts_s, self.length_s = itertools.accumulate(lengths_s.values(), initial=0.0)
        self.file_starts_s = dict(zip(lengths_s, starts_s, strict=True))
        self.file_lengths_s = lengths_s
        self._laid_s = np.array([self.file_starts_s[name] for name in self.stems]) + self.offset_s

    def time_in(self, file: str, offset_s: float) -> tuple[float, int]:
        """Return the time of a place that is counted from a file's start, even past its end, and its piece."""
        laid_s = self.file_starts_s[file] + offset_s
        piece = max(int(np.searchsorted(self._laid_s, laid_s, "right")) - 1, 0)
        return self.start_s[piece] + (laid_s - self._laid_s[piece]) * self._pace[piece], piece


@dataclass(frozen=True, slots=True)
class TimedMarks:
    """The marks of one hydrophone, timed on its recording, and the stretch that their author can have looked at."""

    marks: list[Mark]
    start_s: float
    end_s: float


def lanes_of(timeline: pd.DataFrame) -> list[Lane]:
    return [
        Lane(recording, hydrophone, timeline.iloc[rows].sort_values("start_s"))
        for (recording, hydrophone), rows in rows_by(timeline, "recording", "hydrophone").items()
    ]


def stem(file: str) -> str:
    return PureWindowsPath(file).stem.lower()


def epoch_s(moment: datetime) -> float:
    """Seconds since 1970. A recorder's own time is taken as UTC, as PAMGuard and ROCCA take a file's name."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def place(
    marks: Iterable[Mark], timeline: pd.DataFrame, origins: Mapping[str, datetime | None]
) -> dict[tuple[str, str], TimedMarks]:
    """Return the marks by recording and hydrophone. Those of other audio are left out, but some must fit."""
    marks = list(marks)
    finder = _Finder(lanes_of(timeline), origins, alone=len({mark.recording for mark in marks}) == 1)
    found: dict[Lane, list[tuple[Mark, float, float]]] = defaultdict(list)
    for mark in finder.with_offsets(marks):
        if spot := finder.find(mark):
            lane, time_s, piece = spot
            from_s, to_s = (-np.inf, np.inf) if piece is None else (lane.start_s[piece], lane.end_s[piece])
            found[lane].append((replace(mark, sound=delayed(mark.sound, time_s - mark.sound.start_s)), from_s, to_s))
    if marks and not found:
        raise StenellaError(_misfit(marks[0], finder.lanes))
    return {
        (lane.recording, lane.hydrophone): TimedMarks(
            sorted((mark for mark, _, _ in each), key=lambda mark: mark.sound.start_s),
            min(start_s for _, start_s, _ in each),
            max(end_s for _, _, end_s in each),
        )
        for lane, each in found.items()
    }


class _Finder:
    def __init__(self, lanes: list[Lane], origins: Mapping[str, datetime | None], *, alone: bool) -> None:
        self.lanes = lanes
        self._epochs_s = {name: epoch_s(origin) for name, origin in origins.items() if origin}
        self._by_recording: dict[str, list[Lane]] = defaultdict(list)
        self._by_file: dict[str, list[Lane]] = defaultdict(list)
        for lane in lanes:
            self._by_recording[lane.recording].append(lane)
            for name in set(lane.stems.tolist()) - {""}:
                self._by_file[name].append(lane)
        self._only = lanes if alone and len(self._by_recording) == 1 else []

    def with_offsets(self, marks: list[Mark]) -> list[Mark]:
        """Work out how far into its file each mark lies, where a table names files and gives no offsets."""
        tables: dict[str, list[Mark]] = defaultdict(list)
        for mark in marks:
            if mark.file and mark.file_offset_s is None and self._by_file:
                tables[mark.recording].append(mark)
        starts_s = {name: self._file_starts_s(own) for name, own in tables.items()}
        return [
            replace(mark, file_offset_s=mark.sound.start_s - starts_s[mark.recording].get(stem(mark.file), 0))
            if mark.file and mark.file_offset_s is None and self._by_file
            else mark
            for mark in marks
        ]

    def _file_starts_s(self, marks: list[Mark]) -> dict[str, float]:
        """Where each file begins in a table's times, which count from that file or from the first of a sequence.

        The reading that puts every mark inside the file that it names is the right one.
        """
        times_s: dict[str, list[float]] = defaultdict(list)
        for mark in marks:
            if stem(mark.file) in self._by_file:
                times_s[stem(mark.file)].append(mark.sound.start_s)
        if not times_s:
            return {}
        lanes = [self._by_file[name][0] for name in times_s]
        laid_s = np.array([lane.file_starts_s[name] for lane, name in zip(lanes, times_s, strict=True)])
        lengths_s = np.array([lane.file_lengths_s[name] for lane, name in zip(lanes, times_s, strict=True)])
        first_s, last_s = np.array([(min(each), max(each)) for each in times_s.values()]).T
        # A sequence may begin with any earlier file, within these bounds.
        earliest_s, latest_s = (laid_s - first_s).max() - _ROUNDING_S, (laid_s + lengths_s - last_s).min()
        begins_s = [
            each for each in lanes[0].file_starts_s.values() if earliest_s <= each < latest_s and each <= laid_s.min()
        ]
        readings = {tuple(laid_s - each) for each in begins_s if len({lane.recorder for lane in lanes}) == 1}
        readings |= {(0.0,) * len(lanes)} if (last_s < lengths_s).all() else set()
        if len(readings) != 1:
            raise StenellaError(
                f"The annotations of {marks[0].recording} name their files, such as {marks[0].file}, but their times "
                f"{'fit those files in several ways' if readings else 'do not fit those files'}. "
                "In Raven, add the measurement File Offset (s), and save the table again."
            )
        return dict(zip(times_s, readings.pop(), strict=True))

    def find(self, mark: Mark) -> tuple[Lane, float, int | None] | None:
        """Return the mark's lane, its start there, and its piece if it was placed by file or clock."""
        start_s = mark.sound.start_s
        if mark.file and mark.file_offset_s is not None and self._by_file:
            return self._in_file(mark, stem(mark.file), mark.file_offset_s)
        if mark.origin and self._epochs_s:
            return self._by_clock(mark, epoch_s(mark.origin))
        if mark.recording.lower() in self._by_file and (mark.end_to_end or mark.recording not in self._by_recording):
            return self._in_file(mark, mark.recording.lower(), start_s)
        if mark.origin and not mark.end_to_end:
            return None  # nothing but a clock can place it
        if lane := _chosen(self._by_recording.get(mark.recording, self._only), mark):
            return lane, lane.time_in(lane.stems[0], start_s)[0] if mark.end_to_end else start_s, None
        return None

    def _in_file(self, mark: Mark, file: str, offset_s: float) -> tuple[Lane, float, int] | None:
        lanes = self._by_file.get(file, [])
        lanes = [lane for lane in lanes if lane.recording == mark.recording] or lanes
        recorders = {(lane.recording, lane.recorder) for lane in lanes}
        if len(recorders) > 1 and sum(lane.hydrophone == mark.hydrophone for lane in lanes) != 1:
            raise StenellaError(
                f"Several recorders have a file called {mark.file or mark.recording}. Say which was annotated, "
                "with --hydrophone or with `recording` and `hydrophone` columns."
            )
        lane = _chosen(lanes, mark)
        return (lane, *lane.time_in(file, offset_s)) if lane else None

    def _by_clock(self, mark: Mark, from_s: float) -> tuple[Lane, float, int] | None:
        for name, recording_s in self._epochs_s.items():
            time_s = from_s - recording_s + mark.sound.start_s
            lane = _chosen(self._by_recording.get(name, []), mark)
            if lane and (
                np.isinf(lane.end_s[-1]) or lane.start_s[0] - mark.sound.duration_s <= time_s <= lane.end_s[-1]
            ):
                return lane, time_s, max(int(np.searchsorted(lane.start_s, time_s, "right")) - 1, 0)
        return None


def _chosen(lanes: list[Lane], mark: Mark) -> Lane | None:
    """The lane of the mark's hydrophone, or of its channel, or the first if it has neither."""
    channel = mark.channel or (int(mark.hydrophone) if mark.hydrophone.isdecimal() else None)
    named = [lane for lane in lanes if lane.hydrophone == mark.hydrophone]
    named = named or [lane for lane in lanes if loose_name(lane.hydrophone) == loose_name(mark.hydrophone)]
    fitting = [lane for lane in lanes if lane.channel == channel or not (channel or mark.hydrophone)]
    return next(iter(named or fitting), None)


def _misfit(mark: Mark, lanes: list[Lane]) -> str:
    if mark.file and mark.file_offset_s is not None:
        where = f"in {mark.file}"
    elif mark.origin:
        where = f"{mark.sound.start_s:.0f} s after {mark.origin.isoformat()} (check --timezone)"
    else:
        where = f"in a recording called {mark.recording!r} (name each annotation file after its audio)"
    on = (
        f" on hydrophone {mark.hydrophone}"
        if mark.hydrophone
        else f" on channel {mark.channel}"
        if mark.channel
        else ""
    )
    files = list(dict.fromkeys(name for lane in lanes for name in lane.pieces["file"].dropna()[:3]))
    names = ", ".join((files or [lane.recording for lane in lanes])[:3])
    return f"None of the annotations lies in the audio, which begins with {names}. The first is{on} {where}."
