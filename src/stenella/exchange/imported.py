"""Other tools' contours and boxes, standing in for the tracer so that their calls can be located."""

import bisect
import copy
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pandas as pd

from stenella.errors import StenellaError
from stenella.exchange.marks import Mark
from stenella.exchange.placing import place
from stenella.exchange.reading import read_marks
from stenella.records import Channel, Contour
from stenella.whistles.boxes import Box, on_frames
from stenella.whistles.harmonics import link_harmonics


class Imported:
    """The marks in `source`, placed on the audio that `timeline` (the columns of timeline.csv) describes."""

    def __init__(self, source: str | Path, timeline: pd.DataFrame, origins: Mapping[str, datetime | None]) -> None:
        if not (marks := read_marks(source)):
            raise StenellaError(f"{source} holds no contours or boxes, so there is nothing to locate.")
        self._marks = {names: placed.marks for names, placed in place(marks, timeline, origins).items()}
        self._longest_s = max(mark.sound.duration_s for mark in marks)
        self.left_out = len(marks) - sum(map(len, self._marks.values()))  # because they are of other audio

    def near(self, recording: str, start_s: float, end_s: float) -> "Imported":
        """Return only those of one stretch, which are few enough to send to a worker."""
        part = copy.copy(self)
        part._marks = {names: self._between(names, start_s, end_s) for names in self._marks if names[0] == recording}
        return part

    def contours(self, recording: str, hydrophone: str, channel: Channel) -> list[Contour]:
        """Return those that the channel holds, as the tracer would, with the user's labels.

        A box becomes the ridge inside it, or else a contour of the kind `other`. Harmonics are linked to their
        fundamentals. So are the other parts of a call, but not from box to box: each box is a sound of its own.
        """
        end_s = channel.start_s + len(channel.snr) * channel.hop_s
        found = [
            replace(
                contour,
                confidence=1.0 if mark.confidence is None else mark.confidence,
                kind="machine" if mark.label == "machine" and contour.kind != "other" else contour.kind,
                label=mark.label,
            )
            for mark in self._between((recording, hydrophone), channel.start_s, end_s)
            if (contour := on_frames(mark.sound, channel))
        ]
        ridges = link_harmonics([each for each in found if each.kind != "other"], channel)
        ridges = [replace(each, part_of=None) if each.band_hz else each for each in ridges]
        return ridges + [each for each in found if each.kind == "other"]

    def count_above(self, high_hz: float) -> int:
        """Return how many marks lie wholly above this frequency, where a run with that band would not see them."""
        sounds = (mark.sound for marks in self._marks.values() for mark in marks)
        return sum((each.low_hz if isinstance(each, Box) else each.freq_hz.min()) >= high_hz for each in sounds)

    def _between(self, names: tuple[str, str], start_s: float, end_s: float) -> list[Mark]:
        marks = self._marks.get(names, [])
        first, last = (
            bisect.bisect(marks, time_s, key=lambda mark: mark.sound.start_s)
            for time_s in (start_s - self._longest_s - 1, end_s)
        )
        return [mark for mark in marks[first:last] if mark.sound.end_s >= start_s]
