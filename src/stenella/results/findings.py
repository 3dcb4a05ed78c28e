"""What one span found, and the bytes that hold it between a worker and the tables."""

from dataclasses import dataclass, field, fields
from itertools import islice

import numpy as np
import orjson

from stenella.records import Arrival, Call, Contour

_POINTS = ("time_s", "freq_hz", "snr_db")
_FACTS = tuple(each.name for each in fields(Contour) if each.name not in _POINTS)


@dataclass(slots=True)
class Findings:
    """Hydrophones are counted from 0. Only the contours that belong to one of `calls` count."""

    start_s: float
    end_s: float
    heard_to_s: list[float]  # where each hydrophone's audio stopped, margin included
    contours: list[list[Contour]]
    calls: list[Call] = field(default_factory=list)
    effort: list[tuple[int, float, float]] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)  # by file

    def confidence(self, call: Call) -> float:
        """That of the call's surest contour. Its harmonics and other parts count only if it has nothing else."""
        heard = [self.contours[hydrophone][index] for hydrophone, index in call.contours]
        mains = [each for each in heard if each.harmonic_of is None and each.part_of is None]
        return max(each.confidence for each in mains or heard)

    def packed(self) -> bytes:
        """A line of JSON, then every point's time as float64, and its frequency and SNR as float32."""
        contours = [contour for each in self.contours for contour in each]
        head = {
            "span": (self.start_s, self.end_s, self.heard_to_s),
            "effort": self.effort,
            "problems": list(self.problems.items()),
            "contours": [len(each) for each in self.contours],
            "points": [len(contour.time_s) for contour in contours],
            "facts": {name: [getattr(contour, name) for contour in contours] for name in _FACTS},
            "calls": [(call.start_s, call.contours, list(map(tuple, call.arrivals)), call.kind) for call in self.calls],
        }
        snr_db = [np.full(len(each.time_s), np.nan) if each.snr_db is None else each.snr_db for each in contours]
        columns = (
            ([each.time_s for each in contours], "<f8"),
            ([each.freq_hz for each in contours], "<f4"),
            (snr_db, "<f4"),
        )
        points = b"".join(np.concatenate([[], *parts]).astype(kind).tobytes() for parts, kind in columns)
        return orjson.dumps(head, default=lambda value: value.tolist()) + b"\n" + points

    @classmethod
    def unpacked(cls, packed: bytes) -> "Findings":
        line, _, points = packed.partition(b"\n")
        head = orjson.loads(line)
        ends = np.cumsum([0, *head["points"]]).tolist()
        time_s = np.frombuffer(points, "<f8", ends[-1])
        freq_hz, snr_db = np.frombuffer(points, "<f4", 2 * ends[-1], 8 * ends[-1]).reshape(2, ends[-1])
        names = list(head["facts"])
        contours = (
            Contour(time_s[first:last], freq_hz[first:last], snr_db[first:last], **dict(zip(names, facts, strict=True)))
            for first, last, *facts in zip(ends[:-1], ends[1:], *head["facts"].values(), strict=True)
        )
        calls = [
            Call(start_s, tuple(map(tuple, members)), tuple(map(Arrival._make, arrivals)), kind)
            for start_s, members, arrivals, kind in head["calls"]
        ]
        start_s, end_s, heard_to_s = head["span"]
        by_hydrophone = [list(islice(contours, count)) for count in head["contours"]]
        return cls(start_s, end_s, heard_to_s, by_hydrophone, calls, head["effort"], dict(head["problems"]))
