"""From the journal to whistles.csv, contours.csv, delays.csv and effort.csv, a span at a time."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from stenella.recordings.timeline import Recording
from stenella.records import Call, Contour
from stenella.results import csvtext
from stenella.results.file_tables import placed_pieces
from stenella.results.findings import Findings
from stenella.results.folder import replacing
from stenella.results.schema import COLUMNS
from stenella.times import clock_times
from stenella.whistles import MEASUREMENTS, measure

if TYPE_CHECKING:
    from stenella.site.geometry import Site

_COLUMNS = {
    "whistles": (*COLUMNS["whistles"], *MEASUREMENTS),
    "contours": COLUMNS["contours"],
    "delays": (*COLUMNS["delays"], "bearing_deg", "kind", "clock_s"),
    "effort": COLUMNS["effort"],
}


class Tables(ExitStack):
    """The four tables, which replace any earlier ones only once they are whole. Numbers run on through recordings."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()
        self.problems: dict[str, str] = {}
        self._whistle = self._call = 0
        self._files: dict[str, BinaryIO] = {}
        for name, columns in _COLUMNS.items():
            self._files[name] = self.enter_context(replacing(folder / f"{name}.csv"))
            self._files[name].write(csvtext.header(columns))

    def add(self, recording: Recording, site: "Site | None", spans: Iterable[Findings]) -> None:
        self._recording, self._pieces = recording, placed_pieces(recording)
        self._starts_s = [[piece.start_s for piece in pieces] for pieces in self._pieces]
        effort: list[list[list[float]]] = [[] for _ in recording.hydrophones]
        for findings in spans:
            self.problems |= findings.problems
            numbers = [self._number(call) for call in findings.calls]
            self._add_whistles(findings, numbers)
            if site:
                self._write("delays", delay_columns(findings.calls, numbers, site))
            for hydrophone, start_s, end_s in findings.effort:
                if effort[hydrophone] and start_s - effort[hydrophone][-1][1] < 1e-7:
                    effort[hydrophone][-1][1] = end_s
                else:
                    effort[hydrophone].append([start_s, end_s])
        rows: list[tuple] = [
            (name, *each) for name, stretches in zip(recording.hydrophones, effort, strict=True) for each in stretches
        ]
        self._write("effort", dict(zip(COLUMNS["effort"][1:], zip(*rows, strict=True), strict=False)))
        self.counts["effort_s"] += round(sum(end_s - start_s for _, start_s, end_s in rows))

    def _number(self, call: Call) -> float:
        """A machine's sound is no call, and has a number only to tie its delays together."""
        if call.kind == "machine" and not call.delays:
            return np.nan
        self._call += 1
        self.counts["calls"] += call.kind != "machine"
        self.counts["delays"] += len(call.delays)
        return self._call

    def _add_whistles(self, findings: Findings, call_numbers: list[float]) -> None:
        calls = {
            member: number
            for call, number in zip(findings.calls, call_numbers, strict=True)
            for member in call.contours
        }
        if not calls:
            return
        starts = sorted(
            (findings.contours[hydrophone][place].start_s, hydrophone, place) for hydrophone, place in calls
        )
        numbers = {member[1:]: number for number, member in enumerate(starts, self._whistle + 1)}
        self._whistle += len(numbers)
        contours = [findings.contours[hydrophone][place] for hydrophone, place in numbers]
        names = [self._recording.hydrophones[hydrophone] for hydrophone, _ in numbers]
        pieces = [self._pieces[at][max(bisect_right(self._starts_s[at], start_s) - 1, 0)] for start_s, at, _ in starts]
        start_s = np.array([start[0] for start in starts])
        kinds = [contour.kind for contour in contours]
        self.counts.update("machine_sounds" if kind == "machine" else "whistles" for kind in kinds)
        whistles = {
            "whistle": list(numbers.values()),
            "hydrophone": names,
            "call": [calls[member] for member in numbers],
            "kind": kinds,
            "harmonic_of": [
                numbers.get((hydrophone, contour.harmonic_of), np.nan)  # type: ignore[arg-type]
                for (hydrophone, _), contour in zip(numbers, contours, strict=True)
            ],
            "start_s": start_s,
            "end_s": [contour.end_s for contour in contours],
            "start_time": clock_times(self._recording.origin, start_s + [piece.slip_s for piece in pieces]),
            "file": np.array([piece.file.shown for piece in pieces], object),
            "file_offset_s": [piece.file_offset_s(start[0]) for piece, start in zip(pieces, starts, strict=True)],
            "snr_db": self._add_points(contours, numbers.values(), names),
            "confidence": np.round([contour.confidence for contour in contours], 4),
        }
        self._write("whistles", whistles | measure(contours))

    def _add_points(self, contours: list[Contour], numbers: Iterable[int], names: list[str]) -> np.ndarray:
        """Write the contours, and return each one's SNR: that of its points' mean power."""
        recording, counts = csvtext.text_cell(self._recording.name), [len(contour.time_s) for contour in contours]
        prefixes = [
            b"%s,%d,%s," % (recording, number, csvtext.text_cell(name))
            for number, name in zip(numbers, names, strict=True)
        ]
        points = {name: np.concatenate([getattr(each, name) for each in contours]) for name in COLUMNS["contours"][3:]}
        self._files["contours"].write(csvtext.prefixed_rows(prefixes, counts, points))
        power = np.add.reduceat(np.exp(points["snr_db"] * np.float32(np.log(10) / 10)), np.cumsum([0, *counts[:-1]]))
        return 10 * np.log10(power / counts + 1e-30)

    def _write(self, name: str, table: dict[str, Any]) -> None:
        if count := len(next(iter(table.values()), ())):
            self._files[name].writelines(
                csvtext.rows({"recording": [self._recording.name] * count, **table}, _COLUMNS[name])
            )


def delay_columns(calls: list[Call], numbers: Iterable[float], site: "Site") -> dict[str, Any]:
    """The columns of delays.csv. `clock_s` is the correction for the clocks that each delay has already had."""
    rows = [(number, call.kind, pair) for call, number in zip(calls, numbers, strict=True) for pair in call.delays]
    if not rows:
        return {}
    call_numbers, kinds, pairs = zip(*rows, strict=True)
    reference, hydrophone, time_s = (
        np.array([getattr(pair, name) for pair in pairs]) for name in ("reference", "hydrophone", "time_s")
    )
    delay_s, sigma_s, confidence = (
        np.array([getattr(pair.delay, name) for pair in pairs]) for name in ("delay_s", "sigma_s", "confidence")
    )
    names = np.array(site.names, object)
    return {
        "call": np.array(call_numbers),
        "time_s": time_s,
        "reference": names[reference],
        "hydrophone": names[hydrophone],
        "delay_s": delay_s,
        "sigma_s": sigma_s,
        "confidence": confidence.round(4),
        "bearing_deg": site.bearing_deg(reference, hydrophone, delay_s, time_s).round(3),
        "kind": np.array(kinds, object),
        "clock_s": site.clock_error_s(hydrophone, time_s + delay_s) - site.clock_error_s(reference, time_s),
    }
