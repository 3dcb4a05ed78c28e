"""From what some spans found to their rows of calls.csv, whistles.csv, contours.csv and delays.csv."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from stenella.recordings.timeline import Recording
from stenella.records import Arrival, Call, Contour
from stenella.results.calls import calls_table
from stenella.results.file_tables import TimedPiece
from stenella.results.findings import Findings
from stenella.results.schema import COLUMNS
from stenella.settings.tracing import Scale
from stenella.times import clock_times
from stenella.whistles import MEASUREMENTS, measure

if TYPE_CHECKING:
    from stenella.site.geometry import Site

ECHO_COLUMNS = ("echo_z_m", "echo_sigma_m")
CALL_TABLES = {
    "calls": COLUMNS["calls"],
    "whistles": (*COLUMNS["whistles"], *MEASUREMENTS, "part_of", "level_db", "db_re", "label"),
    "contours": COLUMNS["contours"],
    "delays": (*COLUMNS["delays"], "bearing_deg", "kind", "clock_s", *ECHO_COLUMNS),
}
ARRIVAL_COLUMNS = ("call", "kind", *ECHO_COLUMNS, *Arrival._fields)


class RecordingContext(NamedTuple):
    """What turns a recording's findings into rows."""

    recording: Recording
    pieces: list[list[TimedPiece]]
    site: "Site | None"
    full_scale_db: Mapping[str, float]  # of the hydrophones that are calibrated


class _Row(NamedTuple):
    """A contour with the numbers that users see."""

    whistle: int
    hydrophone: int
    call: float
    harmonic_of: float
    part_of: float
    contour: Contour


class CallRows:
    """Gathers the rows of some spans, of one recording or several. Calls and whistles are numbered from 1."""

    def __init__(self, scale: Scale) -> None:
        self.whistles = self.calls = 0
        self.arrivals: dict[str, pd.DataFrame] = {}  # by recording, for the solver
        self._scale = scale
        self._parts: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)

    def add(self, context: RecordingContext, spans: Iterable[Findings]) -> None:
        rows, calls, numbers = list[_Row](), list[Call](), list[float]()
        for findings in spans:
            own = list(map(self._number, findings.calls))
            rows += self._rows(findings, own)
            calls += findings.calls
            numbers += own
        if rows:
            self._parts["whistles"].append(_whistle_columns(rows, context))
            self._parts["contours"].append(_point_columns(rows, self._scale))
        if context.site and (delays := delay_columns(calls, numbers, context.site)):
            self._parts["delays"].append(delays | {"recording": [context.recording.name] * len(delays["call"])})
            self.arrivals[context.recording.name] = arrival_table(calls, numbers)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Those of `CALL_TABLES` that have rows."""
        tables = {
            name: pd.DataFrame({column: np.concatenate([part[column] for part in parts]) for column in parts[0]})
            for name, parts in self._parts.items()
        }
        self._parts.clear()
        if tables:
            whistles, points = tables["whistles"], tables["contours"]
            for name in ("recording", "hydrophone"):
                points[name] = pd.Categorical(whistles[name]).take(points["whistle"].to_numpy() - 1)
            tables["calls"] = calls_table(whistles, tables.get("delays", pd.DataFrame()))
        return tables

    def _number(self, call: Call) -> float:
        """A machine's sound is no call, and has a number only to tie its delays together."""
        if call.kind == "machine" and not call.arrivals:
            return np.nan
        self.calls += 1
        return self.calls

    def _rows(self, findings: Findings, numbers: list[float]) -> list[_Row]:
        """Number a span's contours in order of their starts. A link to a contour of another call is dropped."""
        owners = {member: at for at, call in enumerate(findings.calls) for member in call.contours}
        members = sorted(owners, key=lambda member: (findings.contours[member[0]][member[1]].start_s, member))
        whistles = {member: number for number, member in enumerate(members, self.whistles + 1)}
        self.whistles += len(members)
        rows = []
        for (hydrophone, index), whistle in whistles.items():
            contour, owner = findings.contours[hydrophone][index], owners[hydrophone, index]
            harmonic_of, part_of = (
                whistles[hydrophone, link] if link is not None and owners.get((hydrophone, link)) == owner else np.nan
                for link in (contour.harmonic_of, contour.part_of)
            )
            rows.append(_Row(whistle, hydrophone, numbers[owner], harmonic_of, part_of, contour))
        return rows


def renumber(table: pd.DataFrame, calls_before: int, whistles_before: int) -> None:
    """Make the numbers in a table of `CallRows` run on from those of earlier spans."""
    for name in table.columns.intersection(["call", "whistle", "harmonic_of", "part_of"]):
        table[name] += calls_before if name == "call" else whistles_before


def _whistle_columns(rows: list[_Row], context: RecordingContext) -> dict[str, Any]:
    recording, pieces, _, calibrations_db = context
    whistle, hydrophone, call, harmonic_of, part_of, contours = zip(*rows, strict=True)
    start_s = np.array([contour.start_s for contour in contours])
    found = [
        pieces[at][max(bisect_right(pieces[at], time_s, key=lambda piece: piece.start_s) - 1, 0)]
        for at, time_s in zip(hydrophone, start_s.tolist(), strict=True)
    ]
    names = np.array(recording.hydrophones, object)[list(hydrophone)]
    full_scale_db = np.array([calibrations_db.get(name) for name in names], float)
    sizes = np.array([len(contour.time_s) for contour in contours])
    power = np.exp(np.concatenate([contour.snr_db for contour in contours]) * np.float32(np.log(10) / 10))
    return {
        "recording": [recording.name] * len(rows),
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
        "level_db": np.array([contour.level_db for contour in contours], float) + np.nan_to_num(full_scale_db),
        "db_re": np.where(np.isnan(full_scale_db), "full scale", "1 uPa"),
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


def _point_columns(rows: list[_Row], scale: Scale) -> dict[str, Any]:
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
    return {
        "whistle": np.array([row.whistle for row in rows])[owner[kept]],
        "time_s": time_s[kept],
        "freq_hz": freq_hz[kept].astype(float).round(round(np.log10(100 * scale.frame_s))),
        "snr_db": snr_db[kept].round(),
    }


def arrival_table(calls: list[Call], numbers: Iterable[float]) -> pd.DataFrame:
    """A row for each arrival of each call, in the columns `ARRIVAL_COLUMNS`."""
    rows = [
        (number, call.kind, call.echo_z_m, call.echo_sigma_m, *each)
        for call, number in zip(calls, numbers, strict=True)
        for each in call.arrivals
    ]
    types = dict.fromkeys(ARRIVAL_COLUMNS[2:], float) | {"call": int, "hydrophone": int}
    return pd.DataFrame(rows, columns=ARRIVAL_COLUMNS).astype(types)


def delay_columns(calls: list[Call], numbers: Iterable[float], site: "Site") -> dict[str, Any]:
    """The columns of delays.csv. `clock_s` is the correction for the clocks that each delay has already had."""
    rows = [
        (number, call.kind, (call.echo_z_m, call.echo_sigma_m), (*first, *second))
        for call, number in zip(calls, numbers, strict=True)
        for first, second in combinations(call.arrivals, 2)
    ]
    if not rows:
        return {}
    call_numbers, kinds, depths, pairs = zip(*rows, strict=True)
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
        **dict(zip(ECHO_COLUMNS, np.array(depths, float).T, strict=True)),
    }
