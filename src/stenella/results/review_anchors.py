"""Between a run's own times and numbers and those of verdicts.jsonl, which are tied to the audio and outlast a run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.records import Contour
from stenella.results.lookup import rows_by
from stenella.results.verdicts import LogEntry, Verdict, found_audio

if TYPE_CHECKING:
    from stenella.results.loading import StoredResults

_SAME_SHARE = 0.6  # for this share of its time, a contour lies within `_SAME_BINS` of another trace of its sound
_SAME_BINS = 2.8
_NEAR_S = 60.0  # all the contours of a call start within this of each other


class FilePart(NamedTuple):
    """A row of timeline.csv: a run of samples on one hydrophone."""

    recording: str
    hydrophone: str
    start_s: float
    end_s: float
    file: str
    channel: int
    file_offset_s: float
    rate_hz: float
    frames: int
    path: str
    relative_path: str
    digest: str

    @property
    def pace(self) -> float:
        """True seconds for each second of the file, which differ from 1 as the recorder's clock drifts."""
        return (self.end_s - self.start_s) * self.rate_hz / self.frames or 1.0

    def in_file(self, time_s: Any) -> Any:
        return self.file_offset_s + (time_s - self.start_s) / self.pace

    def in_recording(self, offset_s: Any) -> Any:
        return self.start_s + (offset_s - self.file_offset_s) * self.pace


class Anchored(NamedTuple):
    """A verdict in the present run."""

    part: FilePart
    contour: Contour  # in the recording's time
    matches: list[int]  # the traced whistles that it is on, or that it replaces
    exact: bool  # whether they are the very contours that it was given on


class Anchors:
    """Finds verdicts among the contours of `traced`, and the audio under any moment of it."""

    def __init__(self, traced: "StoredResults") -> None:
        self._traced = traced
        self._by_audio: dict[tuple[str, str, int], list[FilePart]] = defaultdict(list)
        self._by_hydrophone: dict[tuple[str, str], list[FilePart]] = defaultdict(list)
        timeline = traced.timeline[traced.timeline["frames"] > 0].sort_values("start_s", kind="stable")
        for part in map(FilePart._make, timeline[list(FilePart._fields)].itertuples(index=False)):
            self._by_audio[Path(part.path).name, part.digest, part.channel].append(part)
            self._by_hydrophone[part.recording, part.hydrophone].append(part)

    def parts(self, recording: str, hydrophone: str, start_s: float, end_s: float) -> list[FilePart]:
        parts = self._by_hydrophone.get((recording, hydrophone), [])
        return [part for part in parts if part.end_s > start_s and part.start_s <= end_s]

    def part_at(self, recording: str, hydrophone: str, start_s: float, end_s: float) -> FilePart:
        """The audio in which a sound begins."""
        if not (parts := self.parts(recording, hydrophone, start_s, end_s)):
            raise StenellaError("A verdict needs the audio. Use `stenella run AUDIO --contours FILE` to join the two.")
        return parts[0]

    def audio_of(self, part: FilePart) -> dict[str, Any]:
        """The fields by which an entry of the log names its audio."""
        path = found_audio(self._traced.folder, part.path, part.relative_path)
        return {"path": path, "channel": part.channel, "digest": part.digest}

    def part_of(self, entry: LogEntry) -> FilePart | None:
        """The audio of an entry, if it is in this run."""
        offset_s = entry.contour.start_s if isinstance(entry, Verdict) else entry.start_s
        parts = self._by_audio.get((entry.path.name, entry.digest, entry.channel), [])
        return next((part for part in parts[::-1] if part.file_offset_s <= offset_s), parts[0] if parts else None)

    def near(self, entries: Iterable[LogEntry], chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Keep only those rows of whistles.csv that these entries may concern."""
        spans_s = defaultdict(list)
        for entry in entries:
            if part := self.part_of(entry):
                sound = entry.contour if isinstance(entry, Verdict) else entry
                start_s, end_s = part.in_recording(sound.start_s), part.in_recording(sound.end_s)
                spans_s[part.recording].append((start_s - _NEAR_S, end_s + _NEAR_S))
        edges_s = {recording: np.sort(each, axis=0).T for recording, each in spans_s.items()}
        for chunk in chunks:
            kept = np.zeros(len(chunk), bool)
            for recording, rows in rows_by(chunk, "recording").items():
                if recording in edges_s:
                    opened, closed = (each.searchsorted(chunk["start_s"].iloc[rows]) for each in edges_s[recording])
                    kept[rows] = opened > closed
            yield chunk[kept]

    def find(self, verdicts: list[Verdict], whistles: pd.DataFrame, lanes: dict) -> list[Anchored | None]:
        """Match verdicts to traced contours. `lanes` holds the rows of `whistles` by recording and hydrophone."""
        number, start_s, end_s = (whistles[name].to_numpy() for name in ("whistle", "start_s", "end_s"))
        sought = []
        for verdict in verdicts:
            part = self.part_of(verdict)
            own = (verdict.contour, *verdict.replaces)
            marks = [replace(each, time_s=part.in_recording(each.time_s)) for each in own] if part else []
            rows = lanes.get(part and (part.recording, part.hydrophone), np.empty(0, int))
            rivals = [number[rows[(start_s[rows] <= each.end_s) & (end_s[rows] >= each.start_s)]] for each in marks]
            sought.append((part, marks, rivals))
        contours = self._traced.contours_of(each for *_, rivals in sought for numbers in rivals for each in numbers)
        found: list[Anchored | None] = []
        for verdict, (part, marks, rivals) in zip(verdicts, sought, strict=True):
            matches = [
                self.matches(mark, {each: contours[each] for each in numbers.tolist() if each in contours}, drawn=drawn)
                for mark, numbers, drawn in zip(
                    marks, rivals, [verdict.edit == "drawn"] + [False] * len(verdict.replaces), strict=False
                )
            ]
            numbers = list(dict.fromkeys(each for own, _ in matches[::-1] for each in own))
            found.append(part and Anchored(part, marks[0], numbers, matches[0][1]))
        return found

    def matches(self, mark: Contour, rivals: dict[int, Contour], *, drawn: bool) -> tuple[list[int], bool]:
        """The contours that lie on a mark and, if it was drawn, those on which it lies. Also whether one is itself."""
        frame_s = self._traced.scale.frame_s
        for number, rival in rivals.items():
            apart_s = max(abs(mark.start_s - rival.start_s), abs(mark.end_s - rival.end_s))
            if apart_s < frame_s / 8 and abs(mark.freq_hz[0] - rival.freq_hz[0]) < 0.1:
                return [number], True
        tolerance_hz = _SAME_BINS / frame_s
        return [
            number
            for number, rival in rivals.items()
            if _lies_on(rival, mark, tolerance_hz) or (drawn and _lies_on(mark, rival, tolerance_hz))
        ], False


def _lies_on(contour: Contour, other: Contour, tolerance_hz: float) -> bool:
    """Whether the first is close to the second for most of its own time."""
    other_hz = np.interp(contour.time_s, other.time_s, other.freq_hz, np.nan, np.nan)
    return bool(np.mean(np.abs(contour.freq_hz - other_hz) <= tolerance_hz) >= _SAME_SHARE)
