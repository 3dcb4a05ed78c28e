"""The tables of a results folder, as DataFrames."""

import csv
import tempfile
import threading
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.records import Contour
from stenella.results import calls, csvtext, edits, review_tables
from stenella.results.folder import check_finished, read_run, write_csv
from stenella.results.lookup import read_numbered, rows_by
from stenella.results.schema import COLUMNS, COUNT_COLUMNS, REPORT, TEXT_COLUMNS
from stenella.results.verdicts import log_bytes
from stenella.settings.tracing import Scale, Tracing

if TYPE_CHECKING:
    from stenella.results.audio import RunAudio

_RESTORING = threading.Lock()  # the viewer answers on several threads


class _Table:
    """An attribute that reads the table of its name on first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, results: "StoredResults", owner: type) -> pd.DataFrame:
        if results is None:
            return self
        return results.__dict__.setdefault(self._name, results.read(self._name))


class StoredResults:
    """The tables of a results folder, each read when first used. `run` holds run.json."""

    files = _Table()
    timeline = _Table()
    effort = _Table()
    health = _Table()
    noise = _Table()
    recall = _Table()
    calls = _Table()
    whistles = _Table()
    contours = _Table()
    delays = _Table()
    positions = _Table()
    tracks = _Table()
    groups = _Table()
    hydrophones = _Table()
    bearings = _Table()
    unplaced = _Table()
    species = _Table()
    encounters = _Table()
    presence = _Table()
    diel = _Table()
    bands = _Table()
    distances = _Table()
    types = _Table()

    def __init__(self, folder: str | Path, *, being_written: bool = False, as_traced: bool = False) -> None:
        """The tables hold the review's verdicts and edits, unless they are wanted `as_traced`."""
        self.folder, self._as_traced = Path(folder).absolute(), as_traced
        self._reviewed: dict[int, dict[str, Path]] = {}
        self.run: dict[str, Any] = read_run(Path(folder))
        if not being_written:
            check_finished(Path(folder), self.run)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.folder)!r})"

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    @cached_property
    def scale(self) -> Scale:
        """The band and frame length of the analysis."""
        return Tracing(**{name: self.run["settings"].get(name) for name in ("preset", "band")}).scale

    @cached_property
    def audio(self) -> "RunAudio":
        """The analysed sound: `audio.read(recording, hydrophone, start_s, end_s)` gives samples and their rate."""
        from stenella.results.audio import RunAudio

        return RunAudio(self.folder, self.timeline)

    def origin(self, recording: str) -> datetime | None:
        """The clock time of the recording's `time_s` 0. It has a zone only where that is known."""
        start = self.run["recordings"].get(recording, {}).get("start_time")
        return datetime.fromisoformat(start) if start else None

    def highest_hz(self, recording: str) -> float:
        """The top of the band that was analysed, which a slow sample rate lowers."""
        return min(self.scale.high_hz, self._rates_hz.get(recording, np.inf) / 2)

    @cached_property
    def _rates_hz(self) -> dict[str, float]:
        rates_hz = self.timeline["rate_hz"].to_numpy(float)
        return {name: float(rates_hz[rows].max()) for name, rows in rows_by(self.timeline, "recording").items()}

    def path(self, name: str) -> Path:
        """A table's file or, if that has been edited, a temporary copy of it in stenella's own form and order."""
        if self._as_traced:
            if (traced := review_tables.traced_copy(self.folder, name)).exists():
                return traced
        elif name in review_tables.REVIEWED_TABLES and review_tables.is_behind(self.folder, self.run):
            return self._reviewed_copies()[name]
        path, written = self.folder / f"{name}.csv", self.run.get("tables", {}).get(name)
        if name == "calls" and not path.exists():
            return self._derived_calls
        if not (written and path.exists()) or (now := edits.digest(path)) == written:
            return path
        copy = Path(self._scratch.name, f"{name}-{now}.csv")
        with _RESTORING:
            if not copy.exists():
                write_csv(copy, edits.as_written(path))
        return copy

    def _reviewed_copies(self) -> dict[str, Path]:
        """The folder's tables lack the review's latest steps. It may be read-only, so they are corrected elsewhere."""
        if (size := log_bytes(self.folder)) not in self._reviewed:
            into = Path(tempfile.mkdtemp(dir=self._scratch.name))
            traced = StoredResults(self.folder, being_written=True, as_traced=True)
            self._reviewed[size] = review_tables.reviewed_copies(traced, into)
        return self._reviewed[size]

    @cached_property
    def _derived_calls(self) -> Path:
        """A folder in format 1 has no calls.csv. It may be read-only, so the table is made elsewhere."""
        path = Path(self._scratch.name, "calls.csv")
        table = calls.calls_table(self.read("whistles", calls.OF_WHISTLES), self.read("delays", calls.OF_DELAYS))
        with _RESTORING:
            write_csv(path, table)
        return path

    def counts(self) -> dict[str, int]:
        """The totals that the terminal, run.json, the report and the viewer all give."""
        located = calls.count_located(self.read("positions", ("call", "x_m")), self.read("tracks", ("track",)))
        return calls.count_calls(self.chunks("calls", ("kind", "verdict"))) | located

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="stenella-")

    def read(self, name: str, columns: Iterable[str] | None = None) -> pd.DataFrame:
        """Read a table afresh, or those of `columns` that it has. A table that the folder lacks is empty."""
        path = self.path(name)
        wanted = columns and set(columns).__contains__
        header, has_rows = _peek(path)
        if has_rows:
            return csvtext.read_csv(path, usecols=wanted)
        kinds = dict.fromkeys(TEXT_COLUMNS, object) | dict.fromkeys(COUNT_COLUMNS, int)  # far quicker than parsing
        names = [each for each in header or COLUMNS.get(name, ()) if not wanted or wanted(each)]
        return pd.DataFrame({each: np.empty(0, kinds.get(each, float)) for each in names})

    def chunks(self, name: str, columns: Iterable[str] | None = None) -> Iterator[pd.DataFrame]:
        """Read a table a part at a time, as a season's contours do not fit in memory."""
        if _peek(path := self.path(name))[1]:
            yield from csvtext.read_chunks(path, 50_000, usecols=columns and set(columns).__contains__)

    def contours_of(self, whistles: Iterable[int]) -> dict[int, Contour]:
        """Return the points of these whistles, without reading the others. An imported box has none."""
        columns = ["whistle", "time_s", "freq_hz", "snr_db"]
        points = read_numbered(self.path("contours"), "whistle", whistles, usecols=columns)
        numbers, starts = np.unique(points["whistle"].to_numpy(), return_index=True)
        parts = np.split(points[columns[1:]].to_numpy(float).T, starts[1:], axis=1)
        return {
            number: Contour(time_s, freq_hz, None if np.isnan(snr_db).all() else snr_db)
            for number, (time_s, freq_hz, snr_db) in zip(numbers.tolist(), parts, strict=False)
        }

    def choose(self, recording: str | None = None, hydrophone: str | int | None = None) -> tuple[str, str]:
        """Check a recording's and a hydrophone's names; by default, give the first of each."""
        recording = _one_of(list(self.run["recordings"]), recording, "recording")
        return recording, _one_of(self.run["recordings"][recording]["hydrophones"], hydrophone, "hydrophone")


def _peek(path: Path) -> tuple[list[str], bool]:
    """A table's header, and whether it has rows."""
    if not path.exists():
        return [], False
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        return next(csv.reader([file.readline()]), []), bool(file.read(1))


def _one_of(names: list[str], wanted: str | int | None, what: str) -> str:
    if wanted is None and names:
        return names[0]
    if str(wanted) not in names:
        listed = ", ".join(names[:12]) + (", …" if len(names) > 12 else "")
        raise StenellaError(f"These results have no {what} named {str(wanted)!r}. They have: {listed or 'none'}.")
    return str(wanted)
