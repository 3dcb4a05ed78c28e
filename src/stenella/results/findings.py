"""What one span found, and the bytes that hold it between a worker and the tables."""

import zlib
from dataclasses import dataclass, field, fields, replace
from itertools import islice
from typing import Any

import numpy as np
import orjson

from stenella.recordings.health import AudioFault
from stenella.records import Arrival, Call, Contour

_POINTS = ("time_s", "freq_hz", "snr_db")
_ROWS = ("effort", "wiring_faults", "noise", "probes")
_FACTS = tuple(each.name for each in fields(Contour) if each.name not in _POINTS)
# The steps in which points are stored: microseconds, 4 parts in 100,000 of the frequency, and half decibels.
_TICKS_A_SECOND, _STEPS_AN_OCTAVE, _STEPS_A_DB = 1e6, 2**14, 2
_LOWEST_HZ, _UNKNOWN_DB = 1e-3, -1000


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
    faults: list[AudioFault] = field(default_factory=list)
    wiring_faults: list[str] = field(default_factory=list)  # sentences, which are the same in every span
    noise: list[tuple] = field(default_factory=list)  # a hydrophone, and then a row of `ecology.levels.noise_rows`
    probes: list[tuple] = field(default_factory=list)  # a hydrophone, and then a row of `pipeline.recall.probe_rows`

    def confident(self, min_confidence: float) -> "Findings":
        """Without the candidates whose main contours are all less sure than this."""

        def confidence(call: Call) -> float:
            heard = [self.contours[hydrophone][index] for hydrophone, index in call.contours]
            mains = [each for each in heard if each.harmonic_of is None and each.part_of is None]
            return max(each.confidence for each in mains or heard)

        return replace(self, calls=[call for call in self.calls if confidence(call) >= min_confidence])

    def packed(self) -> bytes:
        """A line of JSON and then the points, compressed to about two bytes each."""
        contours = [contour for each in self.contours for contour in each]
        head = {
            "span": (self.start_s, self.end_s, self.heard_to_s),
            "faults": list(map(tuple, self.faults)),
            "rows": {name: getattr(self, name) for name in _ROWS},
            "problems": list(self.problems.items()),
            "contours": [len(each) for each in self.contours],
            "points": [len(contour.time_s) for contour in contours],
            "facts": {name: [getattr(contour, name) for contour in contours] for name in _FACTS},
            "calls": [
                (
                    call.start_s,
                    call.contours,
                    list(map(tuple, call.arrivals)),
                    call.kind,
                    call.echo_z_m,
                    call.echo_sigma_m,
                )
                for call in self.calls
            ],
        }
        snr_db = [np.full(len(each.time_s), np.nan) if each.snr_db is None else each.snr_db for each in contours]
        columns = [each.time_s for each in contours], [each.freq_hz for each in contours], snr_db
        points = _packed_points(*(np.concatenate([[], *parts]) for parts in columns))
        return zlib.compress(orjson.dumps(head, default=lambda value: value.tolist()) + b"\n" + points, 3)

    @classmethod
    def unpacked(cls, packed: bytes) -> "Findings":
        line, _, points = zlib.decompress(packed).partition(b"\n")
        head = orjson.loads(line)
        ends = np.cumsum([0, *head["points"]]).tolist()
        time_s, freq_hz, snr_db = _unpacked_points(points)
        head["facts"]["band_hz"] = [band_hz and tuple(band_hz) for band_hz in head["facts"]["band_hz"]]
        names = list(head["facts"])
        contours = (
            Contour(time_s[first:last], freq_hz[first:last], snr_db[first:last], **dict(zip(names, facts, strict=True)))
            for first, last, *facts in zip(ends[:-1], ends[1:], *head["facts"].values(), strict=True)
        )
        calls = [
            Call(start_s, tuple(map(tuple, members)), tuple(map(Arrival._make, arrivals)), *rest)
            for start_s, members, arrivals, *rest in head["calls"]
        ]
        start_s, end_s, heard_to_s = head["span"]
        by_hydrophone = [list(islice(contours, count)) for count in head["contours"]]
        troubles: dict[str, Any] = {
            "problems": dict(head["problems"]),
            "faults": list(map(AudioFault._make, head["faults"])),
        }
        return cls(start_s, end_s, heard_to_s, by_hydrophone, calls, **troubles, **head["rows"])


def _packed_points(time_s: np.ndarray, freq_hz: np.ndarray, snr_db: np.ndarray) -> bytes:
    """Small integers, with their bytes shuffled so that the high ones, which are nearly all zero, lie together."""
    smooth = np.rint([time_s * _TICKS_A_SECOND, np.log2(freq_hz.clip(_LOWEST_HZ)) * _STEPS_AN_OCTAVE]).astype("<i8")
    levels = np.rint(np.nan_to_num(snr_db, nan=_UNKNOWN_DB).clip(_UNKNOWN_DB, -_UNKNOWN_DB) * _STEPS_A_DB)
    signed = np.vstack([np.diff(smooth, 2, prepend=np.zeros((2, 2), "<i8")), levels.astype("<i8")])
    zigzag = (signed << 1) ^ (signed >> 63)
    return zigzag[..., None].view(np.uint8).transpose(0, 2, 1).tobytes()


def _unpacked_points(packed: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shuffled = np.frombuffer(packed, np.uint8).reshape(3, 8, len(packed) // 24)
    zigzag = shuffled.transpose(0, 2, 1).copy().view("<i8")[..., 0]
    signed = (zigzag >> 1) ^ -(zigzag & 1)
    ticks, steps = signed[:2].cumsum(axis=1).cumsum(axis=1)
    snr_db = (signed[2] / _STEPS_A_DB).astype(np.float32)
    snr_db[snr_db == _UNKNOWN_DB] = np.nan
    return ticks / _TICKS_A_SECOND, np.exp2(steps / _STEPS_AN_OCTAVE), snr_db
