"""From the journal to calls.csv, whistles.csv, contours.csv, delays.csv and effort.csv, a batch of spans at a time."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd

from stenella.recordings.health import AudioFault
from stenella.recordings.timeline import Recording
from stenella.records import Arrival, Call, Contour
from stenella.results import csvtext
from stenella.results.calls import calls_table
from stenella.results.file_tables import TimedPiece, placed_pieces
from stenella.results.findings import Findings
from stenella.results.folder import replacing
from stenella.results.schema import COLUMNS
from stenella.settings.tracing import Scale
from stenella.times import clock_times
from stenella.whistles import MEASUREMENTS, measure

if TYPE_CHECKING:
    from stenella.site.geometry import Site

_COLUMNS = {
    "calls": COLUMNS["calls"],
    "whistles": (*COLUMNS["whistles"], *MEASUREMENTS, "part_of", "level_db", "db_re", "label"),
    "contours": COLUMNS["contours"],
    "delays": (*COLUMNS["delays"], "bearing_deg", "kind", "clock_s"),
    "effort": COLUMNS["effort"],
}
_BATCH_CONTOURS = 2000  # about 10 MB of points
ARRIVAL_COLUMNS = ("call", "kind", *Arrival._fields)


class _Row(NamedTuple):
    """A contour with the numbers that users see."""

    whistle: int
    hydrophone: int
    call: float
    harmonic_of: float
    part_of: float
    contour: Contour


class CallTables(ExitStack):
    """Tables that replace any earlier ones only once they are whole. Numbers run on through the recordings.

    `arrivals` gathers each recording's times of arrival for the solver, in the columns `ARRIVAL_COLUMNS`.
    """

    def __init__(self, folder: Path, scale: Scale) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()
        self.problems: dict[str, str] = {}
        self.faults: dict[str, list[AudioFault]] = {}
        self.arrivals: dict[str, pd.DataFrame] = {}
        self._scale = scale
        self._whistle = self._call = 0
        self._files: dict[str, BinaryIO] = {}
        for name, columns in _COLUMNS.items():
            self._files[name] = self.enter_context(replacing(folder / f"{name}.csv"))
            csvtext.write_header(self._files[name], columns)

    def add(
        self, recording: Recording, site: "Site | None", full_scale_db: Mapping[str, float], spans: Iterable[Findings]
    ) -> None:
        """`full_scale_db` names the hydrophones that are calibrated."""
        effort: list[list[list[float]]] = [[] for _ in recording.hydrophones]
        pieces, arrivals = placed_pieces(recording), []
        faults = self.faults[recording.name] = []
        for rows, calls, numbers in self._batches(spans, effort, faults):
            whistles = pd.DataFrame(_whistle_columns(rows, recording, pieces, full_scale_db))
            delays = pd.DataFrame(delay_columns(calls, numbers, site) if site else {}).assign(recording=recording.name)
            self._write("whistles", whistles)
            self._write("contours", _point_columns(rows, recording, self._scale))
            self._write("delays", delays)
            self._write("calls", calls_table(whistles, delays))
            self.counts["delays"] += len(delays)
            self.counts.update("machine_sounds" if row.contour.kind == "machine" else "whistles" for row in rows)
            arrivals += [arrival_table(calls, numbers)] if len(delays) else []
        if site:
            self.arrivals[recording.name] = pd.concat(arrivals or [arrival_table([], [])], ignore_index=True)
        stretches = [
            (recording.name, name, *each)
            for name, own in zip(recording.hydrophones, effort, strict=True)
            for each in own
        ]
        self._write("effort", dict(zip(COLUMNS["effort"], zip(*stretches, strict=True), strict=False)))
        self.counts["effort_s"] += round(sum(end_s - start_s for own in effort for start_s, end_s in own))

    def _batches(
        self, spans: Iterable[Findings], effort: list[list[list[float]]], faults: list[AudioFault]
    ) -> Iterator[tuple[list[_Row], list[Call], list[float]]]:
        """Yield contours, their calls and the calls' numbers. `effort` and `faults` are filled on the way."""
        rows, calls, numbers = list[_Row](), list[Call](), list[float]()
        for findings in spans:
            self.problems |= findings.problems
            faults += findings.faults
            for hydrophone, start_s, end_s in findings.effort:
                if effort[hydrophone] and start_s - effort[hydrophone][-1][1] < 1e-7:
                    effort[hydrophone][-1][1] = end_s
                else:
                    effort[hydrophone].append([start_s, end_s])
            own = list(map(self._number, findings.calls))
            rows, calls, numbers = rows + self._rows(findings, own), calls + findings.calls, numbers + own
            if len(rows) >= _BATCH_CONTOURS:
                yield rows, calls, numbers
                rows, calls, numbers = [], [], []
        if rows:
            yield rows, calls, numbers

    def _number(self, call: Call) -> float:
        """A machine's sound is no call, and has a number only to tie its delays together."""
        if call.kind == "machine" and not call.arrivals:
            return np.nan
        self._call += 1
        return self._call

    def _rows(self, findings: Findings, numbers: list[float]) -> list[_Row]:
        """Number a span's contours in order of their starts. A link to a contour of another call is dropped."""
        owners = {member: at for at, call in enumerate(findings.calls) for member in call.contours}
        members = sorted(owners, key=lambda member: (findings.contours[member[0]][member[1]].start_s, member))
        whistles = {member: number for number, member in enumerate(members, self._whistle + 1)}
        self._whistle += len(members)
        rows = []
        for (hydrophone, index), whistle in whistles.items():
            contour, owner = findings.contours[hydrophone][index], owners[hydrophone, index]
            harmonic_of, part_of = (
                whistles[hydrophone, link] if link is not None and owners.get((hydrophone, link)) == owner else np.nan
                for link in (contour.harmonic_of, contour.part_of)
            )
            rows.append(_Row(whistle, hydrophone, numbers[owner], harmonic_of, part_of, contour))
        return rows

    def _write(self, name: str, table: csvtext.Columns) -> None:
        csvtext.write_rows(self._files[name], table, _COLUMNS[name])


def _whistle_columns(
    rows: list[_Row], recording: Recording, pieces: list[list[TimedPiece]], calibrations_db: Mapping[str, float]
) -> dict[str, Any]:
    whistle, hydrophone, call, harmonic_of, part_of, contours = zip(*rows, strict=True)
    start_s = np.array([contour.start_s for contour in contours])
    found = [
        pieces[at][max(bisect_right(pieces[at], time_s, key=lambda piece: piece.start_s) - 1, 0)]
        for at, time_s in zip(hydrophone, start_s.tolist(), strict=True)
    ]
    names = np.array(recording.hydrophones, object)[list(hydrophone)]
    full_scale_db = pd.Series([calibrations_db.get(name) for name in names], dtype=float)
    sizes = np.array([len(contour.time_s) for contour in contours])
    power = np.exp(np.concatenate([contour.snr_db for contour in contours]) * np.float32(np.log(10) / 10))
    return {
        "recording": recording.name,
        "whistle": whistle,
        "hydrophone": names,
        "call": call,
        "kind": [contour.kind for contour in contours],
        "harmonic_of": harmonic_of,
        "part_of": part_of,
        "start_s": start_s,
        "end_s": [contour.end_s for contour in contours],
        "start_time": clock_times(recording.origin, start_s + [piece.slip_s for piece in found]),
        "file": [piece.file.shown for piece in found],
        "file_offset_s": [piece.file_offset_s(time_s) for piece, time_s in zip(found, start_s.tolist(), strict=True)],
        "snr_db": 10 * np.log10(np.add.reduceat(power, np.cumsum(sizes) - sizes) / sizes + 1e-30),
        "confidence": np.round([contour.confidence for contour in contours], 4),
        "label": [contour.label or None for contour in contours],
        "level_db": np.array([contour.level_db for contour in contours], float) + full_scale_db.fillna(0).to_numpy(),
        "db_re": np.where(full_scale_db.isna(), "full scale", "1 uPa"),
        **_shape_columns(contours),
    }


def _shape_columns(contours: Sequence[Contour]) -> dict[str, np.ndarray]:
    """A box with no contour in it has a band and a duration, and no shape."""
    columns = {name: column.astype(float) for name, column in measure(contours).items()}
    for row, contour in enumerate(contours):
        if contour.kind == "other":
            for name in columns.keys() - {"duration_s"}:
                columns[name][row] = np.nan
            columns["low_hz"][row], columns["high_hz"][row] = contour.band_hz or (np.nan, np.nan)
    return columns


def _point_columns(rows: list[_Row], recording: Recording, scale: Scale) -> dict[str, Any]:
    """Each contour's ends and every second frame, which is as often as the tracer measures the frequency.

    Frequencies are rounded to about a hundredth of a bin, and the SNR of a single cell to whole decibels.
    """
    counts = np.array([len(row.contour.time_s) for row in rows])
    time_s, freq_hz, snr_db = (
        np.concatenate([getattr(row.contour, name) for row in rows]) for name in COLUMNS["contours"][3:]
    )
    owner = np.repeat(np.arange(len(rows)), counts)
    within = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
    kept = (within % 2 == 0) | (within == counts[owner] - 1) | (np.diff(time_s, prepend=0) > 1.5 * scale.hop_s)
    hydrophones = np.array([row.hydrophone for row in rows])[owner[kept]]
    return {
        "recording": pd.Categorical.from_codes(np.zeros_like(hydrophones), pd.Index([recording.name])),
        "whistle": np.array([row.whistle for row in rows])[owner[kept]],
        "hydrophone": pd.Categorical.from_codes(hydrophones, pd.Index(recording.hydrophones)),
        "time_s": time_s[kept],
        "freq_hz": freq_hz[kept].astype(float).round(round(np.log10(100 * scale.frame_s))),
        "snr_db": snr_db[kept].round(),
    }


def arrival_table(calls: list[Call], numbers: Iterable[float]) -> pd.DataFrame:
    """A row for each arrival of each call, in the columns `ARRIVAL_COLUMNS`."""
    rows = [(number, call.kind, *each) for call, number in zip(calls, numbers, strict=True) for each in call.arrivals]
    types = {"call": int, "hydrophone": int, "time_s": float, "sigma_s": float, "probability": float}
    return pd.DataFrame(rows, columns=ARRIVAL_COLUMNS).astype(types)


def delay_columns(calls: list[Call], numbers: Iterable[float], site: "Site") -> dict[str, Any]:
    """The columns of delays.csv. `clock_s` is the correction for the clocks that each delay has already had."""
    rows = [
        (number, call.kind, (*first, *second))
        for call, number in zip(calls, numbers, strict=True)
        for first, second in combinations(call.arrivals, 2)
    ]
    if not rows:
        return {}
    call_numbers, kinds, pairs = zip(*rows, strict=True)
    ends, times_s, sigmas_s, probabilities = np.array(pairs).reshape(-1, 2, len(Arrival._fields)).T[:4]
    (reference, hydrophone), delay_s = ends.astype(int), times_s[1] - times_s[0]
    names = np.array(site.names, object)
    return {
        "call": np.array(call_numbers),
        "time_s": times_s[0],
        "reference": names[reference],
        "hydrophone": names[hydrophone],
        "delay_s": delay_s,
        "sigma_s": np.hypot(*sigmas_s),
        "confidence": probabilities.prod(axis=0).round(4),
        "bearing_deg": site.bearing_deg(reference, hydrophone, delay_s, times_s[0]).round(3),
        "kind": np.array(kinds, object),
        "clock_s": site.clock_error_s(hydrophone, times_s[1]) - site.clock_error_s(reference, times_s[0]),
    }
