"""Calls and positions as they come, before the span that owns them has closed."""

from collections import deque
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np

from stenella.recordings.timeline import Recording
from stenella.records import Call
from stenella.results.call_tables import arrival_table
from stenella.results.findings import Findings
from stenella.times import clock_times

if TYPE_CHECKING:
    from stenella.site.geometry import Site


@dataclass(frozen=True, slots=True)
class LiveCall:
    """Times and frequencies are those on the hydrophone that heard it first."""

    start_s: float
    end_s: float
    start_time: str
    low_hz: float
    high_hz: float
    hydrophones: tuple[str, ...]
    place_m: tuple[float, float, float] | None = None  # the likeliest, where it has a mirror
    sigma_m: tuple[float, float, float] | None = None
    weight: float = 1.0


class Announcer:
    """Picks out the calls that have ended and are new, from analyses that overlap."""

    def __init__(self, recording: Recording, site: "Site | None") -> None:
        self._name, self._hydrophones, self._site = recording.name, recording.hydrophones, site
        self._origin: datetime | None = recording.origin
        self._shown: deque[tuple[int, float, float, float, float]] = deque(maxlen=200 * len(recording.hydrophones))

    def new_calls(self, findings: Findings, from_s: float, to_s: float) -> list[LiveCall]:
        """The calls that end between two times, less those that have been given before."""
        calls, firsts = [], []
        for call in findings.calls:
            heard = [(hydrophone, findings.contours[hydrophone][index]) for hydrophone, index in call.contours]
            first = min((contour for _, contour in heard), key=lambda contour: contour.start_s, default=None)
            if call.kind == "machine" or not first or not from_s < first.end_s <= to_s:
                continue
            boxes = [(at, each.start_s, each.end_s, each.freq_hz.min(), each.freq_hz.max()) for at, each in heard]
            if 2 * sum(map(self._was_shown, boxes)) <= len(boxes):
                self._shown += boxes
                calls.append(call)
                firsts.append(first)
        positions = self._positions(calls)
        return [
            LiveCall(
                first.start_s,
                first.end_s,
                str(clock_times(self._origin, np.array([first.start_s]))[0]),
                float(first.freq_hz.min()),
                float(first.freq_hz.max()),
                tuple(self._hydrophones[at] for at in _hearers(call)),
                *positions.get(number, ()),
            )
            for number, (call, first) in enumerate(zip(calls, firsts, strict=True))
        ]

    def _was_shown(self, box: tuple[int, float, float, float, float]) -> bool:
        """Whether most of its duration, and the middle of its band, lie within a contour that has been shown."""
        hydrophone, start_s, end_s, low_hz, high_hz = box
        return any(
            other[0] == hydrophone
            and min(end_s, other[2]) - max(start_s, other[1]) > (end_s - start_s) / 2
            and 0.98 * other[3] <= (low_hz + high_hz) / 2 <= 1.02 * other[4]
            for other in reversed(self._shown)
        )

    def _positions(self, calls: list[Call]) -> dict[int, tuple]:
        if not (self._site and any(call.arrivals for call in calls)):
            return {}
        from stenella.pipeline.localization import locate_run

        located = locate_run({self._name: arrival_table(calls, range(len(calls)))}, {self._name: self._site})
        return {
            row["call"]: (
                (row["x_m"], row["y_m"], row["z_m"]),
                (row["sigma_x_m"], row["sigma_y_m"], row["sigma_z_m"]),
                row["weight"],
            )
            for row in located.tables["positions"].dropna(subset="x_m").sort_values("weight").to_dict("records")
        }


def _hearers(call: Call) -> list[int]:
    return sorted({*(each.hydrophone for each in call.arrivals), *(hydrophone for hydrophone, _ in call.contours)})
